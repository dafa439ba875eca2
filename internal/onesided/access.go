package onesided

import (
	"bytes"
	"sync"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
)

// Kind is what an access does.
type Kind uint8

// The kinds. The atomic ones have the machine layer's numbers.
const (
	FetchAdd    = Kind(machine.FetchAdd)
	CompareSwap = Kind(machine.CompareSwap)
	Swap        = Kind(machine.Swap)
	Put         = Swap + 1
	Get         = Swap + 2
)

func (k Kind) String() string {
	return [...]string{FetchAdd: "fetch-and-add", CompareSwap: "compare-and-swap", Swap: "swap", Put: "put", Get: "get"}[k]
}

// Apply does an atomic access to the word that is mem, unless it is misaligned.
func (k Kind) Apply(mem []byte, operand, compare uint64) (old uint64, aligned bool) {
	if ring.Address(mem)%wordBytes != 0 {
		return 0, false
	}
	return machine.AtomicOp(k).Apply(ring.Word(mem, 0), operand, compare), true
}

// Access describes one operation on a region.
type Access struct {
	Kind             Kind
	To               Handle
	Offset           int    // in bytes
	Data             []byte // the source of a put, or the destination of a get
	Operand, Compare uint64
	Note             Note
}

// Note is a message for the PE of the region. It is sent once the access has
// taken effect, and not if it fails. The zero Note is none.
type Note struct {
	Head     sched.Header
	Priority int64
	Payload  []byte // copied by Start
}

func (a *Access) size() int {
	if a.Kind < Put {
		return wordBytes
	}
	return len(a.Data)
}

// Op is an operation that did not complete at once.
type Op struct {
	Freed bool // the source of a put may be changed
	Done  bool
	Old   uint64 // what an atomic access found
	Err   error
	// Then, if set, is called on completion, outside any other handler.
	Then func()

	engine    *Engine
	access    Access // its Note is zero, unless the engine must send it at completion
	layerNote bool   // the machine layer sends the note, and the scheduler counts it as held
}

// Start begins an access. If that completes at once, it returns the outcome and
// no Op. It waits only while too much is queued for the region's process, and
// runs no handler.
func (e *Engine) Start(a *Access) (op *Op, old uint64, err error) {
	layerNote, finished := false, true
	switch to := &a.To; {
	case to.ID == 0 || uint64(to.PE) >= uint64(e.s.Node().NumPEs()):
		err = ErrStale
	case a.Offset < 0 || int64(a.size()) > to.Bytes-int64(a.Offset):
		err = ErrBounds
	case e.layer == nil:
		return e.startEmulated(a), 0, nil
	case a.Kind == Get:
		finished, err = e.port.Read(*to.machine(), a.Offset, a.Data, e.notifySpare())
	case a.Kind != Put:
		old, finished, err = e.port.Atomic(*to.machine(), a.Offset, machine.AtomicOp(a.Kind), a.Operand, a.Compare, e.notifySpare())
	case a.Note.Head != 0 && to.machine().Owner() != e.s.Node().Config().Rank:
		var note machine.Note
		note.Data, note.Lane = e.s.Record(e.record, int(to.PE), a.Note.Head, a.Note.Payload, a.Note.Priority)
		e.record = note.Data
		layerNote = true
		e.s.Hold() // counts the note for quiescence, as a send would
		finished, err = e.port.Write(*to.machine(), a.Offset, a.Data, &note, e.notifySpare())
	default:
		finished, err = e.port.Write(*to.machine(), a.Offset, a.Data, nil, e.notifySpare())
	}
	if finished && e.views != nil {
		e.updateView(&a.To, err)
	}
	switch {
	case !finished:
		op = e.takeSpare()
		op.access = *a
		op.layerNote = layerNote
		if layerNote {
			op.access.Note = Note{}
		} else {
			op.access.Note.Payload = bytes.Clone(a.Note.Payload)
		}
	case err != nil || a.Note.Head != 0:
		err = e.finishNote(a, layerNote, err)
		if err != nil || !layerNote {
			return nil, old, err
		}
	default:
		return nil, old, nil
	}
	e.s.Throttle(int(a.To.PE))
	return op, old, nil
}

// finishNote deals with the note of an access that has ended with err. After a
// success it sends the note, unless the machine layer does. After a failure there
// is none to count, and it returns err with what was tried.
func (e *Engine) finishNote(a *Access, layerNote bool, err error) error {
	switch {
	case err != nil:
		if layerNote {
			e.s.Release()
		}
		return a.explain(err)
	case !layerNote:
		e.sendNote(int(a.To.PE), a.Note)
	}
	return nil
}

func (e *Engine) sendNote(to int, n Note) {
	if n.Head != 0 {
		copy(e.s.ReserveAt(to, n.Head, len(n.Payload), n.Priority), n.Payload)
		e.s.Commit()
	}
}

// notifySpare directs the completion of the next operation to e.spare. If that
// operation does not finish at once, the caller must call takeSpare.
func (e *Engine) notifySpare() machine.Notify {
	if e.spare == nil {
		e.spare = &Op{engine: e}
	}
	return machine.Notify{To: (*completer)(e.spare)}
}

// takeSpare returns the Op that notifySpare named. It is pending, and holds off
// quiescence, until complete.
func (e *Engine) takeSpare() *Op {
	op := e.spare
	e.spare = nil
	e.pending++
	e.s.Hold()
	return op
}

func (e *Engine) complete(op *Op, old uint64, err error) {
	err = e.finishNote(&op.access, op.layerNote, err)
	op.Old = old
	op.Err = err
	op.Freed = true
	op.Done = true
	op.access = Access{}
	e.pending--
	e.s.Release()
	if op.Then != nil {
		op.Then()
	}
}

func (e *Engine) progress() {
	if e.Progress != nil {
		e.Progress()
	}
}

// eventQueue carries completions to the PE from whichever goroutine polled. It
// holds at most two for each pending operation.
type eventQueue struct {
	mu     sync.Mutex
	queued []event
	taken  []event // those that drain is handling; only the PE touches it
	drain  func()  // Engine.drain, bound once so that post does not allocate
}

type event struct {
	op   *Op
	done bool // false if only the source of a put is free
	old  uint64
	err  error
}

// completer is an Op as the machine layer sees it.
type completer Op

func (c *completer) SourceFree(uint64) { c.engine.post(event{op: (*Op)(c)}) }

func (c *completer) Complete(_, old uint64, err error) {
	c.engine.post(event{(*Op)(c), true, old, err})
}

func (e *Engine) post(ev event) {
	q := &e.events
	q.mu.Lock()
	q.queued = append(q.queued, ev)
	first := len(q.queued) == 1
	q.mu.Unlock()
	if first {
		e.s.Post(q.drain)
	}
}

func (e *Engine) drain() {
	q := &e.events
	q.mu.Lock()
	q.queued, q.taken = q.taken[:0], q.queued
	q.mu.Unlock()
	for _, ev := range q.taken {
		ev.op.Freed = true
		if ev.done {
			e.complete(ev.op, ev.old, ev.err)
		}
	}
	clear(q.taken)
	e.progress()
}
