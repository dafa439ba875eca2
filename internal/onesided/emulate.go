package onesided

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
)

// Without a machine layer, an access is a question to the region's PE and its
// answer. A get's data follows the answer, and a put's the question.
const (
	labelQuestion uint16 = iota
	labelAnswer
)

type question struct {
	Ticket, Region   uint64
	From, Kind       int64
	Offset, Size     int64
	Operand, Compare uint64
}

type answer struct{ Ticket, Old, Refusal uint64 }

var refusals = [...]error{nil, ErrStale, ErrBounds, machine.ErrAlignment}

// The values of answer.Refusal.
const (
	refusedStale = iota + 1
	refusedBounds
	refusedAlignment
)

func (e *Engine) ask(a *Access) *Op {
	e.notify()
	op, ticket := e.begin(), e.NewID()
	op.access = *a
	op.access.Note.Payload = bytes.Clone(a.Note.Payload)
	if e.asked == nil {
		e.asked = map[uint64]*Op{}
	}
	e.asked[ticket] = op
	var data []byte
	if a.Kind == Put {
		data = a.Data
	}
	q := question{ticket, a.To.ID, int64(e.s.ID()), int64(a.Kind), int64(a.Offset), int64(a.size()), a.Operand, a.Compare}
	e.tell(int(a.To.PE), labelQuestion, BytesOf(&q), data)
	return op
}

func (e *Engine) tell(to int, label uint16, header, data []byte) {
	b := e.s.Reserve(to, sched.Head(kindEmulated, label), len(header)+len(data))
	copy(b[copy(b, header):], data)
	e.s.Commit()
}

func (e *Engine) onEmulated(label uint16, body []byte) {
	if label == labelQuestion {
		q, data := Open[question](body)
		a, data := e.serve(q, data)
		e.tell(int(q.From), labelAnswer, BytesOf(&a), data)
		return
	}
	a, data := Open[answer](body)
	op := e.asked[a.Ticket]
	delete(e.asked, a.Ticket)
	copy(op.access.Data, data)
	e.complete(op, a.Old, refusals[a.Refusal])
	e.progress()
}

func (e *Engine) serve(q question, data []byte) (a answer, _ []byte) {
	a.Ticket = q.Ticket
	r := e.regions[q.Region]
	if r == nil {
		a.Refusal = refusedStale
		return a, nil
	} else if q.Size > r.Bytes-q.Offset {
		a.Refusal = refusedBounds
		return a, nil
	}
	switch mem, kind := r.Mem[q.Offset:][:q.Size], Kind(q.Kind); kind {
	case Get:
		return a, mem
	case Put:
		copy(mem, data)
	default:
		var aligned bool
		if a.Old, aligned = kind.Apply(mem, q.Operand, q.Compare); !aligned {
			a.Refusal = refusedAlignment
		}
	}
	return a, nil
}
