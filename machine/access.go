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

// access is the part of a task that reads, writes or atomically changes a region.
type access struct {
	kind             kind // kindPut, kindGet or kindAtomic
	to               *attachment
	from             *Region         // the local region in which user lies, if its registration is being used
	size, offset     uint64          // the region's size according to the handle, and the place in it
	user             []byte          // the caller's memory: a put's source or a get's destination
	note             *mempool.Buffer // to be sent once a put has landed; may be nil
	atomic           AtomicOp
	operand, compare uint64
	old              uint64 // what an atomic operation found
	moved            uint64 // bytes that the owner has confirmed or sent
	sourceFree       bool   // Completer.SourceFree has been queued, or is not needed
	done             Notify
}

// An outcome is a call of a Completer that the next poll is to make.
type outcome struct {
	Notify
	task       uint64 // the id of the access's task; 0 for a withdrawal or a revoked view
	sourceOnly bool   // the call is SourceFree, not Complete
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
	a, err := l.lockAndAttach(h, offset, len(src), true)
	if err != nil {
		return true, err
	}
	if a.direct {
		l.copyDirect(a, a.mem[offset:], src)
		if note != nil && !l.sendSmall(h.Owner(), note.Lane, note.Data) {
			l.sendLater(h.Owner(), note.Lane, clone(p.cache, note.Data))
			l.runDeferred()
		}
		l.unlock()
		return true, nil
	}
	t := a.newAccess(kindPut, h, offset, src, done)
	if note != nil {
		t.lane = uint16(note.Lane)
		t.access.note = clone(p.cache, note.Data)
	}
	_, finished, err = l.startAndUnlock(t)
	return finished, err
}

// Read fills dst from offset in a region. Unless finished is true, dst belongs to
// the layer until done hears of completion.
func (p *Port) Read(h Handle, offset int, dst []byte, done Notify) (finished bool, err error) {
	l := p.l
	a, err := l.lockAndAttach(h, offset, len(dst), false)
	if err != nil {
		return true, err
	}
	if a.direct {
		l.copyDirect(a, dst, a.mem[offset:][:len(dst)])
		l.unlock()
		return true, nil
	}
	_, finished, err = l.startAndUnlock(a.newAccess(kindGet, h, offset, dst, done))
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
	a, err := l.lockAndAttach(h, offset, 8, true)
	if err != nil {
		return 0, true, err
	}
	if a.direct {
		old = op.Apply(ring.Word(a.mem, offset), operand, compare)
		l.count.direct++
		l.unlock()
		return old, true, nil
	}
	t := a.newAccess(kindAtomic, h, offset, nil, done)
	t.access.atomic = op
	t.access.operand = operand
	t.access.compare = compare
	return l.startAndUnlock(t)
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
		old = word.Load()
		if old != compare || word.CompareAndSwap(old, operand) {
			return old
		}
	}
}

// lockAndAttach checks an access, and returns the attachment to its region with the
// lock held. After an error the lock is not held.
func (l *Layer) lockAndAttach(h Handle, offset, size int, writing bool) (*attachment, error) {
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

// copyDirect copies to or from a region that loads and stores reach. It releases
// the lock during a long copy, and holds off a withdrawal meanwhile.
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
	l.releaseAndDetach(a)
}

func (a *attachment) newAccess(k kind, h Handle, offset int, user []byte, done Notify) *task {
	a.users++
	t := a.conn.newTask(stepAccess)
	t.access = access{kind: k, to: a, size: h.size, offset: uint64(offset), user: user, done: done, sourceFree: k != kindPut}
	a.conn.addUnsent(t, len(user))
	return t
}

// startAndUnlock starts an access and releases the lock. If the access finishes at
// once, it returns the result, and the Completer hears nothing.
func (l *Layer) startAndUnlock(t *task) (old uint64, finished bool, err error) {
	defer l.unlock()
	id, m := t.id, &l.memory
	if a := t.access.to; a.ready {
		a.conn.push(t)
	} else {
		a.waiting.pushBack(t)
	}
	before := len(m.finished)
	l.runDeferred()
	if l.tasks.find(id) != nil {
		return 0, false, nil
	}
	// The task is gone, so take its outcomes back out of the queue.
	others := m.finished[:before]
	for _, o := range m.finished[before:] {
		if o.task == id {
			old, err = o.old, o.err
		} else {
			others = append(others, o)
		}
	}
	m.finished = others
	return old, true, err
}

// startAccess picks the way to a region whose attachment is ready.
func (c *conn) startAccess(t *task) bool {
	x := &t.access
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
		c.complete(t, nil)
		return true
	case x.note != nil && len(x.note.Bytes())+len(x.user) <= c.dataRoom(putNoteFields):
		return c.startPacked(t)
	case x.kind != kindAtomic && len(x.user) == 0:
		c.complete(t, nil)
		return true
	case c.prepareNative(t):
		c.l.count.native++
		return c.advance(t, false)
	}
	return c.startEmulated(t)
}

// prepareNative sets t up as a read, write or atomic of the device, and reports
// whether it could. It cannot with +checksum, which the owner's processor verifies.
func (c *conn) prepareNative(t *task) bool {
	x := &t.access
	need := CanAtomics
	t.step = stepTransfer
	switch {
	case x.kind == kindPut:
		t.op = OpWrite
		need = CanWrite
	case x.kind == kindGet:
		t.op = OpRead
		need = CanRead
	case x.atomic == FetchAdd:
		t.op = OpFetchAdd
		t.step = stepAtomic
	case x.atomic == CompareSwap:
		t.op = OpCompareSwap
		t.step = stepAtomic
	default:
		return false
	}
	if c.can&need == 0 || x.to.addr == 0 || c.sumBytes != 0 || !c.prepareLocal(t) {
		return false
	}
	t.setRemote(x.to.addr+x.offset, x.to.key)
	t.onDone = func(c *conn, t *task) {
		if x := &t.access; x.kind == kindAtomic {
			x.old = binary.NativeEndian.Uint64(t.data)
		} else if x.kind == kindGet && t.buf != nil {
			copy(x.user, t.data)
		}
		c.complete(t, nil)
	}
	return true
}

// prepareLocal finds memory that the device can use: the caller's, or else a copy.
func (c *conn) prepareLocal(t *task) bool {
	x, k := &t.access, c.link
	size := 8
	if x.kind != kindAtomic {
		t.data = x.user
		size = len(x.user)
		if !k.info.Registers {
			return true
		}
		if r := c.l.memory.containing(x.user); r != nil {
			if reg, ok := r.registration(k); ok {
				r.users++
				t.local = reg.Local
				x.from = r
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
	t.setBuffer(b)
	t.local = reg.Local
	if x.kind == kindPut {
		copy(t.data, x.user)
		c.freeSource(t)
	}
	return true
}

func (c *conn) postAtomic(t *task) bool {
	if !c.hasToken(false) {
		return false
	}
	c.link.work = Work{Op: t.op, Data: t.data, Local: t.local, Addr: t.addr, Key: t.key, Operand: t.access.operand, Compare: t.access.compare}
	if c.post(postedWork{task: t}) == Busy {
		return false
	}
	c.finishStep(t)
	return true
}

// freeSource tells the caller of a put, once, that it may change the source.
func (c *conn) freeSource(t *task) {
	if x := &t.access; !x.sourceFree {
		x.sourceFree = true
		c.l.queueOutcome(outcome{Notify: x.done, task: t.id, sourceOnly: true})
	}
}

// complete ends an access: it sends its note, queues its outcome and frees its task.
func (c *conn) complete(t *task, err error) {
	l, x := c.l, &t.access
	if x.note != nil && err == nil {
		l.sendLater(c.peer, int(t.lane), x.note)
	} else if x.note != nil {
		l.cache.Put(x.note)
	}
	c.freeSource(t)
	l.queueOutcome(outcome{Notify: x.done, task: t.id, old: x.old, err: err})
	l.release(x.to)
	if x.from != nil {
		l.release(&x.from.attachment)
	}
	c.freeTask(t)
}

// queueOutcome keeps o for the next poll. The result of an access is kept even if
// it has no Completer, because startAndUnlock may return it.
func (l *Layer) queueOutcome(o outcome) {
	if o.To != nil || o.task != 0 && !o.sourceOnly {
		l.memory.finished = append(l.memory.finished, o)
	}
}

// report makes the queued calls of Completers.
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
