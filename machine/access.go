package machine

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A Completer learns the end of operations that did not finish at once. Like a
// [Sink], it runs in some port's poll, and must not call the layer or a port.
type Completer interface {
	// SourceFree says that the source of a write may be changed. It precedes Complete.
	SourceFree(id uint64)
	// Complete says that the operation has taken effect, or has failed. old is what
	// an atomic operation found.
	Complete(id, old uint64, err error)
}

// Notify says whom to tell of an operation. To may be nil.
type Notify struct {
	To Completer
	ID uint64
}

// A Note is a message that a write delivers to a [Sink] of the region's owner,
// never before its data, and not if it fails. Data is copied during the call.
type Note struct {
	Lane int
	Data []byte
}

// An AtomicOp is an operation on a 64-bit word, in the processor's byte order.
type AtomicOp uint8

// The operations. Each yields the word's old value.
const (
	FetchAdd AtomicOp = iota
	CompareSwap
	Swap
)

// access is the part of a job that reaches into a region.
type access struct {
	kind             kind // kindPut, kindGet or kindAtomic
	to               *attachment
	from             *Region // holds the local memory, whose registration is in use
	size, offset     uint64  // the handle's size, and where in the region
	user             []byte  // the caller's memory
	note             *mempool.Buffer
	atomic           AtomicOp
	operand, compare uint64
	old              uint64
	moved            uint64 // bytes that the owner has confirmed or sent
	sourceFree       bool
	done             Notify
}

type outcome struct {
	Notify
	job        uint64
	sourceOnly bool
	old        uint64
	err        error
}

// unlockedCopy is the size from which a direct copy lets other ports work meanwhile.
const unlockedCopy = 16 << 10

// Write stores src at offset in a region, then delivers note unless that is nil.
// Accesses are not ordered among themselves, and never wait: see [Port.Throttle].
//
// If finished is true, the write has taken effect or failed, and done hears nothing.
// Otherwise src must not change until done hears that it may. A source that lies
// in a region of this process is never copied to be registered.
func (p *Port) Write(h Handle, offset int, src []byte, note *Note, done Notify) (finished bool, err error) {
	l := p.l
	a, err := l.reach(h, offset, len(src), true)
	if err != nil {
		return true, err
	}
	if a.direct {
		l.copyDirect(a, a.mem[offset:], src)
		if note != nil && !l.sendSmall(h.Owner(), note.Lane, note.Data) {
			l.sendLater(h.Owner(), note.Lane, clone(p.cache, note.Data))
			l.settle()
		}
		l.unlock()
		return true, nil
	}
	j := a.newAccess(kindPut, h, offset, src, done)
	if note != nil {
		j.lane, j.access.note = uint16(note.Lane), clone(p.cache, note.Data)
	}
	_, finished, err = l.launch(j)
	return finished, err
}

// Read fills dst from offset in a region. Unless finished is true, dst belongs to
// the layer until done hears of completion.
func (p *Port) Read(h Handle, offset int, dst []byte, done Notify) (finished bool, err error) {
	l := p.l
	a, err := l.reach(h, offset, len(dst), false)
	if err != nil {
		return true, err
	}
	if a.direct {
		l.copyDirect(a, dst, a.mem[offset:][:len(dst)])
		l.unlock()
		return true, nil
	}
	_, finished, err = l.launch(a.newAccess(kindGet, h, offset, dst, done))
	return finished, err
}

// Atomic applies op to the word at offset in a region. It is atomic against every
// other process's, over any transport, and against the owner's use of sync/atomic.
// Only CompareSwap uses compare. Unless finished is true, old goes to done instead.
func (p *Port) Atomic(h Handle, offset int, op AtomicOp, operand, compare uint64, done Notify) (old uint64, finished bool, err error) {
	l := p.l
	if op > Swap {
		panic("machine: no such atomic operation")
	}
	if (h.id+uint64(offset))%8 != 0 {
		return 0, true, ErrAlignment
	}
	a, err := l.reach(h, offset, 8, true)
	if err != nil {
		return 0, true, err
	}
	if a.direct {
		old = op.Apply(ring.Word(a.mem, offset), operand, compare)
		l.count.direct++
		l.unlock()
		return old, true, nil
	}
	j := a.newAccess(kindAtomic, h, offset, nil, done)
	j.access.atomic, j.access.operand, j.access.compare = op, operand, compare
	return l.launch(j)
}

// Apply carries op out on a word of this process, such as one of a [View].
func (op AtomicOp) Apply(word *atomic.Uint64, operand, compare uint64) (old uint64) {
	switch op {
	case FetchAdd:
		return word.Add(operand) - operand
	case Swap:
		return word.Swap(operand)
	}
	for {
		if old = word.Load(); old != compare || word.CompareAndSwap(old, operand) {
			return old
		}
	}
}

// reach checks an access, and takes the lock unless it fails.
func (l *Layer) reach(h Handle, offset, size int, writing bool) (*attachment, error) {
	if writing && h.id&readOnly != 0 {
		return nil, ErrReadOnly
	}
	if h.id != 0 && !within(uint64(offset), uint64(size), h.size) {
		return nil, ErrBounds
	}
	l.lock()
	a := l.attach(h)
	if a == nil || a.ready && a.size != h.size {
		l.unlock()
		return nil, ErrStale
	}
	return a, nil
}

func (l *Layer) copyDirect(a *attachment, dst, src []byte) {
	l.count.direct++
	if len(src) < unlockedCopy {
		copy(dst, src)
		return
	}
	a.users++
	l.unlock()
	bulk.Copy(dst, src)
	l.lock()
	if l.release(a); a.revoked {
		l.settle()
	}
}

func (a *attachment) newAccess(k kind, h Handle, offset int, user []byte, done Notify) *job {
	a.users++
	j := a.conn.newJob(stepAccess)
	j.access = access{kind: k, to: a, size: h.size, offset: uint64(offset), user: user, done: done, sourceFree: k != kindPut}
	a.conn.charge(j, len(user))
	return j
}

// launch starts an access and releases the lock.
func (l *Layer) launch(j *job) (old uint64, finished bool, err error) {
	defer l.unlock()
	id, m := j.id, &l.memory
	if a := j.access.to; a.ready {
		a.conn.push(j)
	} else {
		a.waiting.pushBack(j)
	}
	before := len(m.finished)
	if l.settle(); l.jobs.find(id) != nil {
		return 0, false, nil
	}
	others := m.finished[:before]
	for _, o := range m.finished[before:] {
		if o.job == id {
			old, err = o.old, o.err
		} else {
			others = append(others, o)
		}
	}
	m.finished = others
	return old, true, err
}

// startAccess picks the way to a region whose attachment is ready.
func (c *conn) startAccess(j *job) bool {
	x := &j.access
	switch {
	case x.to.direct:
		c.l.count.direct++
		switch at := int(x.offset); x.kind {
		case kindPut:
			copy(x.to.mem[at:], x.user)
		case kindGet:
			copy(x.user, x.to.mem[at:])
		default:
			x.old = x.atomic.Apply(ring.Word(x.to.mem, at), x.operand, x.compare)
		}
		c.complete(j, nil)
		return true
	case x.note != nil && len(x.note.Bytes())+len(x.user) <= c.room(4):
		return c.startPacked(j)
	case x.kind != kindAtomic && len(x.user) == 0:
		c.complete(j, nil)
		return true
	case c.prepareNative(j):
		c.l.count.native++
		return c.advance(j, false)
	}
	return c.startEmulated(j)
}

// prepareNative sets j up for the device, if that can do it. A checksum needs the
// owner's processor.
func (c *conn) prepareNative(j *job) bool {
	x := &j.access
	need := CanAtomics
	switch j.step = stepTransfer; {
	case x.kind == kindPut:
		j.op, need = OpWrite, CanWrite
	case x.kind == kindGet:
		j.op, need = OpRead, CanRead
	case x.atomic == FetchAdd:
		j.op, j.step = OpFetchAdd, stepAtomic
	case x.atomic == CompareSwap:
		j.op, j.step = OpCompareSwap, stepAtomic
	default:
		return false
	}
	if c.can&need == 0 || x.to.addr == 0 || c.sumBytes != 0 || !c.prepareLocal(j) {
		return false
	}
	j.addr, j.key = x.to.addr+x.offset, append(j.key, x.to.key...)
	j.then = func(c *conn, j *job) {
		if x := &j.access; x.kind == kindAtomic {
			x.old = binary.NativeEndian.Uint64(j.data)
		} else if x.kind == kindGet && j.buf != nil {
			copy(x.user, j.data)
		}
		c.complete(j, nil)
	}
	return true
}

// prepareLocal finds memory that the device can use: the caller's, or else a copy.
func (c *conn) prepareLocal(j *job) bool {
	x, k := &j.access, c.link
	size := 8
	if x.kind != kindAtomic {
		if j.data, size = x.user, len(x.user); !k.info.Registers {
			return true
		}
		if r := c.l.memory.holding(x.user); r != nil {
			if reg, ok := r.registration(k); ok {
				r.users++
				j.local, x.from = reg.Local, r
				return true
			}
		}
	}
	b := c.l.cache.Get(size)
	reg := k.registerOrTrim(b, mempool.RemoteRead)
	if reg == nil {
		c.l.cache.Put(b)
		return false
	}
	if j.buf, j.data, j.local = b, b.Bytes(), reg.Local; x.kind == kindPut {
		copy(j.data, x.user)
		c.freeSource(j)
	}
	return true
}

func (c *conn) postAtomic(j *job) bool {
	if !c.hasToken(false) {
		return false
	}
	c.link.work = Work{Op: j.op, Data: j.data, Local: j.local, Addr: j.addr, Key: j.key, Operand: j.access.operand, Compare: j.access.compare}
	return c.post(flight{job: j}) != Busy && c.done(j)
}

func (c *conn) freeSource(j *job) {
	if x := &j.access; !x.sourceFree {
		x.sourceFree = true
		c.l.finish(outcome{Notify: x.done, job: j.id, sourceOnly: true})
	}
}

// complete ends an access.
func (c *conn) complete(j *job, err error) {
	l, x := c.l, &j.access
	if x.note != nil && err == nil {
		l.sendLater(c.peer, int(j.lane), x.note)
	} else if x.note != nil {
		l.cache.Put(x.note)
	}
	c.freeSource(j)
	l.finish(outcome{Notify: x.done, job: j.id, old: x.old, err: err})
	if l.release(x.to); x.from != nil {
		l.release(&x.from.attachment)
	}
	c.end(j)
}

func (l *Layer) finish(o outcome) {
	if o.To != nil || o.job != 0 && !o.sourceOnly { // launch may want the result
		l.memory.finished = append(l.memory.finished, o)
	}
}

func (m *remoteMemory) report() {
	for _, o := range m.finished {
		switch {
		case o.To == nil:
		case o.sourceOnly:
			o.To.SourceFree(o.ID)
		default:
			o.To.Complete(o.ID, o.old, o.err)
		}
	}
	clear(m.finished)
	m.finished = m.finished[:0]
}
