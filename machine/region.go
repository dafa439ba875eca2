package machine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spans"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A process attaches to a region before its first access, and the owner withdraws
// a region only when all who attached have finished their accesses and detached.
// So the origin can refuse every bad access, and none reaches a device.

// The errors of remote memory. An access that fails has touched nothing.
var (
	ErrBounds    = errors.New("the access is outside the region")
	ErrAlignment = errors.New("an atomic word must be aligned to 8 bytes")
	ErrReadOnly  = errors.New("the region may only be read")
	ErrStale     = errors.New("the region has been withdrawn, or the handle is not from this job")
)

// A Handle names a region to any process of the job. It holds no pointer, and may
// be copied as bytes. The zero Handle names nothing.
type Handle struct {
	id    uint64 // never used twice
	size  uint64
	owner uint64
}

// A region's id lets any process check an access without asking the owner:
//
//	bits 0-2 those of the region's address    bit 3 readOnly    bits 4-63 a serial number
const (
	readOnly    = 1 << 3
	serialShift = 4

	_ = uint(readOnly - 8)                // it is above the bits that show an atomic word's alignment
	_ = uint(1<<serialShift - 2*readOnly) // and below the serial number
)

// Owner returns the rank of the process that has the memory.
func (h Handle) Owner() int { return int(h.owner) }

// Size returns the region's length in bytes.
func (h Handle) Size() int { return int(h.size) }

// A Region is memory that the job's processes may read and write.
type Region struct {
	attachment // through which the owner accesses its own region
	handle     Handle
	buf        *mempool.Buffer // holds the memory of a region from Allocate; otherwise nil
	pinner     runtime.Pinner
	registered map[*link]mempool.Registration
	refused    bool    // a registration of it has failed
	peers      []*conn // those that are attached
	withdrawn  Notify  // hears when a withdrawal is complete
}

// Handle returns the region's name.
func (r *Region) Handle() Handle { return r.handle }

// Bytes returns the region's memory.
func (r *Region) Bytes() []byte { return r.mem }

// Buffer returns what holds a region from [Layer.Allocate], or nil. A count of it
// keeps the memory beyond the withdrawal.
func (r *Region) Buffer() *mempool.Buffer { return r.buf }

// An attachment is one process's right to access a region.
type attachment struct {
	id, size uint64
	ready    bool   // the owner has answered
	direct   bool   // loads and stores reach the region, at mem
	revoked  bool   // no more accesses may start
	users    int    // unfinished accesses and open views
	mem      []byte // the region, if direct
	addr     uint64 // the region's address for the device; 0 if the owner could not register it
	key      []byte // the remote key that goes with addr
	views    []*View
	waiting  queue // accesses that began before it was ready

	// Exactly one of these is set.
	conn   *conn   // the connection to the owner
	region *Region // the region, if this process is the owner
}

// remoteMemory is a layer's state for regions and accesses.
type remoteMemory struct {
	regions  map[uint64]*Region    // this process's, by id, until they are freed
	byAddr   *spans.Index[*Region] // those not withdrawn; nil until a device that registers memory asks
	last     *attachment           // the one that attach last returned, to save a lookup
	lastPeer uint64                // the owner of last
	nextID   uint64                // the latest serial number
	finished []outcome             // for the next poll to report
	unused   []*Region             // withdrawn and out of use, for runDeferred to free
}

// Expose opens mem to the job until [Port.Withdraw]. It may be any memory that
// holds no pointers; Go memory is pinned.
func (l *Layer) Expose(mem []byte) *Region { return l.expose(mem, nil, 0) }

// ExposeSource is like Expose, but writes and atomics fail with [ErrReadOnly], and
// no device is given the right to them.
func (l *Layer) ExposeSource(mem []byte) *Region { return l.expose(mem, nil, readOnly) }

// Allocate returns a new region of zeros, aligned to 64. Peers that share this
// process's pool reach it by plain loads and stores. [Port.Withdraw] frees it.
func (l *Layer) Allocate(size int) (*Region, error) {
	b, err := l.cfg.Pool.Dedicated(size)
	if err != nil {
		return nil, err
	}
	return l.expose(b.Bytes(), b, 0), nil
}

func (l *Layer) expose(mem []byte, b *mempool.Buffer, flags uint64) *Region {
	l.lock()
	defer l.unlock()
	m := &l.memory
	if m.regions == nil {
		m.regions = map[uint64]*Region{}
		m.nextID = rand.Uint64() >> (serialShift + 1) // so that an earlier job's handles are stale
	}
	m.nextID++
	r := &Region{buf: b}
	r.handle = Handle{id: m.nextID<<serialShift | flags | ring.Address(mem)%8, size: uint64(len(mem)), owner: uint64(l.cfg.Rank)}
	r.attachment = attachment{id: r.handle.id, size: r.handle.size, ready: true, direct: true, mem: slices.Clip(mem), region: r}
	if len(mem) > 0 && len(l.links) > 0 && !l.closed {
		r.pinner.Pin(&mem[0])
	}
	m.regions[r.id] = r
	if m.byAddr != nil {
		m.byAddr.Add(spans.Of(mem), r.id, r)
	}
	return r
}

// containing returns a region in which data lies, or nil.
func (m *remoteMemory) containing(data []byte) *Region {
	if m.byAddr == nil {
		m.byAddr = new(spans.Index[*Region])
		for _, r := range m.regions {
			if !r.revoked {
				m.byAddr.Add(spans.Of(r.mem), r.id, r)
			}
		}
	}
	return m.byAddr.Containing(spans.Of(data))
}

// Withdraw closes a region. Accesses that peers have begun are completed first.
// Once it is finished, at the return or else through done, no access touches the
// memory and every one fails with [ErrStale], as does a second Withdraw.
func (p *Port) Withdraw(r *Region, done Notify) (finished bool, err error) {
	l := p.l
	l.lock()
	defer l.unlock()
	if r.revoked || l.memory.regions[r.id] != r {
		return true, ErrStale
	}
	l.revoke(&r.attachment)
	if l.memory.byAddr != nil {
		l.memory.byAddr.Remove(spans.Of(r.mem), r.id)
	}
	if l.closed || len(r.peers) == 0 && r.users == 0 {
		l.freeRegion(r)
		return true, nil
	}
	r.withdrawn = done
	for _, c := range r.peers {
		c.queueControl(kindDetach, 0, nil, r.id)
	}
	l.runDeferred()
	return false, nil
}

// freeRegion completes the withdrawal of a region that nobody uses.
func (l *Layer) freeRegion(r *Region) {
	delete(l.memory.regions, r.id)
	for _, reg := range r.registered {
		reg.Release()
	}
	r.pinner.Unpin()
	if r.buf != nil && !l.closed {
		l.cache.Put(r.buf)
	}
	l.queueOutcome(outcome{Notify: r.withdrawn})
}

func (m *remoteMemory) unpinAll() {
	for _, r := range m.regions {
		r.pinner.Unpin()
	}
	m.last = nil
}

// release ends one use of an attachment.
func (l *Layer) release(a *attachment) {
	a.users--
	l.detachIfUnused(a)
}

// releaseAndDetach is release for a caller that is not in a poll. If the owner is
// withdrawing the region, it hears now, and not at the next poll.
func (l *Layer) releaseAndDetach(a *attachment) {
	l.release(a)
	if a.revoked {
		l.runDeferred()
	}
}

// detachIfUnused gives up a revoked attachment once it is out of use.
func (l *Layer) detachIfUnused(a *attachment) {
	switch {
	case !a.revoked || !a.ready || a.users > 0:
	case a.conn != nil:
		delete(a.conn.attached, a.id)
		a.conn.queueControl(kindDetached, 0, nil, a.id)
	case len(a.region.peers) == 0: // this may be inside a device's poll, so runDeferred frees it
		l.memory.unused = append(l.memory.unused, a.region)
	}
}

// registration registers the region with a device, once.
func (r *Region) registration(k *link) (mempool.Registration, bool) {
	reg, ok := r.registered[k]
	if ok || r.size == 0 {
		return reg, ok
	}
	rights := mempool.RemoteRead
	if r.id&readOnly == 0 {
		rights |= mempool.RemoteWrite | mempool.RemoteAtomic
	}
	// Each access tries again, and must not free the buffers that it is about to need.
	reg, err := k.register(r.mem, rights, !r.refused)
	if err != nil {
		r.refused = true
		k.noteRefusal(err)
		return reg, false
	}
	if r.registered == nil {
		r.registered = map[*link]mempool.Registration{}
	}
	r.registered[k] = reg
	return reg, true
}

// attach returns this process's attachment to a region, which may not be ready, or
// nil if the handle is known to be stale.
func (l *Layer) attach(h Handle) *attachment {
	m := &l.memory
	if a := m.last; a != nil && a.id == h.id && m.lastPeer == h.owner && !a.revoked {
		return a
	}
	var a *attachment
	switch {
	case h.id == 0 || h.owner >= uint64(l.cfg.Size) || l.closed:
	case h.Owner() == l.cfg.Rank:
		if r := m.regions[h.id]; r != nil {
			a = &r.attachment
		}
	default:
		c := l.connect(h.Owner())
		a = c.attached[h.id]
		if a == nil {
			if c.attached == nil {
				c.attached = map[uint64]*attachment{}
			}
			a = &attachment{id: h.id, conn: c}
			c.attached[h.id] = a
			c.queueControl(kindAttach, 0, nil, h.id)
		}
	}
	if a == nil || a.revoked {
		return nil
	}
	m.last = a
	m.lastPeer = h.owner
	return a
}

func (c *conn) onAttach(_ int, f fields, _ []byte) error {
	t := c.newTask(stepAttach)
	t.peerID = f[0]
	c.pushControl(t)
	return nil
}

// answerAttach attaches the peer to the region t.peerID, or refuses.
func (c *conn) answerAttach(t *task) bool {
	r := c.l.memory.regions[t.peerID]
	if r == nil || r.revoked || slices.Contains(r.peers, c) {
		c.queueControl(kindRefused, 0, nil, t.peerID)
		c.finishStep(t)
		return true
	}
	r.peers = append(r.peers, c)
	var offset, addr uint64
	if r.buf != nil {
		if at, ok := r.buf.Offset(); ok {
			offset = at + 1
		}
	}
	reg, ok := r.registration(c.link)
	if ok {
		addr = ring.Address(r.mem)
	}
	c.queueControl(kindAttached, 0, slices.Clone(reg.Remote), r.id, r.size, offset, addr)
	c.finishStep(t)
	return true
}

func (c *conn) onAttached(_ int, f fields, key []byte) error {
	region, size, offsetPlusOne, addr := f[0], f[1], f[2], f[3]
	a := c.attached[region]
	if a == nil || a.ready {
		return errUnsolicited
	}
	a.ready = true
	a.size = size
	a.addr = addr
	a.key = slices.Clone(key)
	if offsetPlusOne != 0 && c.can&CanMap != 0 {
		mem, err := c.link.mapper.Map(c.peer, offsetPlusOne-1, a.size, true)
		if err != nil || ring.Address(mem)%8 != a.id%8 {
			return fmt.Errorf("a region that cannot be mapped: %w", errors.Join(errMalformed, err))
		}
		a.mem = mem
		a.direct = true
	}
	a.users++ // so that a failed access does not detach before the rest are queued
	a.drainWaiting(func(t *task) {
		if t.access.size == a.size {
			c.push(t)
		} else {
			c.complete(t, ErrStale)
		}
	})
	c.l.release(a)
	return nil
}

// drainWaiting takes each access out of a.waiting, and passes it to do.
func (a *attachment) drainWaiting(do func(*task)) {
	for a.waiting.head != nil {
		t := a.waiting.head
		a.waiting.head = t.next
		do(t)
	}
}

func (c *conn) onRefused(_ int, f fields, _ []byte) error {
	a := c.attached[f[0]]
	if a == nil || a.ready {
		return errUnsolicited
	}
	a.revoked = true
	delete(c.attached, a.id)
	a.drainWaiting(func(t *task) { c.complete(t, ErrStale) })
	return nil
}

func (c *conn) onDetach(_ int, f fields, _ []byte) error {
	a := c.attached[f[0]]
	if a == nil || a.revoked {
		return errUnsolicited
	}
	c.l.revoke(a)
	c.l.detachIfUnused(a)
	return nil
}

func (c *conn) onDetached(_ int, f fields, _ []byte) error {
	r := c.l.memory.regions[f[0]]
	if r == nil || !r.revoked || !slices.Contains(r.peers, c) {
		return errUnsolicited
	}
	r.peers = slices.DeleteFunc(r.peers, func(other *conn) bool { return other == c })
	c.l.detachIfUnused(&r.attachment)
	return nil
}
