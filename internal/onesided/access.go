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

	engine *Engine
	access Access // its Note is the one that is left to send
	noted  bool   // the machine layer has the note
}

// Start begins an access. If that completes at once, it returns the outcome and
// no Op. It waits only while too much is queued for the region's process, and
// runs no handler.
func (e *Engine) Start(a *Access) (op *Op, old uint64, err error) {
	noted, finished := false, true
	switch to := &a.To; {
	case to.ID == 0 || uint64(to.PE) >= uint64(e.s.Node().NumPEs()):
		err = ErrStale
	case a.Offset < 0 || int64(a.size()) > to.Bytes-int64(a.Offset):
		err = ErrBounds
	case e.layer == nil:
		return e.ask(a), 0, nil
	case a.Kind == Get:
		finished, err = e.port.Read(*to.machine(), a.Offset, a.Data, e.notify())
	case a.Kind != Put:
		old, finished, err = e.port.Atomic(*to.machine(), a.Offset, machine.AtomicOp(a.Kind), a.Operand, a.Compare, e.notify())
	case a.Note.Head != 0 && to.machine().Owner() != e.s.Node().Config().Rank:
		var note machine.Note
		note.Data, note.Lane = e.s.Record(e.record, int(to.PE), a.Note.Head, a.Note.Payload, a.Note.Priority)
		e.record, noted = note.Data, true
		e.s.Hold() // as a send would
		finished, err = e.port.Write(*to.machine(), a.Offset, a.Data, &note, e.notify())
	default:
		finished, err = e.port.Write(*to.machine(), a.Offset, a.Data, nil, e.notify())
	}
	if finished && e.views != nil {
		e.review(&a.To, err)
	}
	switch {
	case !finished:
		op = e.begin()
		op.access, op.noted = *a, noted
		if op.access.Note = (Note{}); !noted {
			op.access.Note = Note{a.Note.Head, a.Note.Priority, bytes.Clone(a.Note.Payload)}
		}
	case err != nil || a.Note.Head != 0:
		if err = e.conclude(a, noted, err); err != nil || !noted {
			return nil, old, err
		}
	default:
		return nil, old, nil
	}
	e.s.Throttle(int(a.To.PE))
	return op, old, nil
}

// conclude settles the note of an access that has ended with err.
func (e *Engine) conclude(a *Access, noted bool, err error) error {
	switch {
	case err != nil:
		if noted {
			e.s.Release()
		}
		return a.explain(err)
	case !noted:
		e.send(int(a.To.PE), a.Note)
	}
	return nil
}

func (e *Engine) send(to int, n Note) {
	if n.Head != 0 {
		copy(e.s.ReserveAt(to, n.Head, len(n.Payload), n.Priority), n.Payload)
		e.s.Commit()
	}
}

func (e *Engine) notify() machine.Notify {
	if e.spare == nil {
		e.spare = &Op{engine: e}
	}
	return machine.Notify{To: (*completer)(e.spare)}
}

// begin returns the Op that the last notify named.
func (e *Engine) begin() *Op {
	op := e.spare
	e.spare = nil
	e.pending++
	e.s.Hold()
	return op
}

func (e *Engine) complete(op *Op, old uint64, err error) {
	op.Old, op.Err = old, e.conclude(&op.access, op.noted, err)
	op.Freed, op.Done, op.access = true, true, Access{}
	e.pending--
	if e.s.Release(); op.Then != nil {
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
	taken  []event // the PE's own
	drain  func()
}

type event struct {
	op   *Op
	done bool // or only its source is free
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
		if ev.op.Freed = true; ev.done {
			e.complete(ev.op, ev.old, ev.err)
		}
	}
	clear(q.taken)
	e.progress()
}
