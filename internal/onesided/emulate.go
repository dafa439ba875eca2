package onesided

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
)

// Without a machine layer, an access is a request to the region's PE and a reply,
// both messages of the scheduler. A put's data follows its request, and a get's
// data follows the reply.
const (
	labelRequest uint16 = iota
	labelReply
	labelDetach // see detach.go
	labelDetached
)

type request struct {
	Ticket, Region   uint64
	From, Kind       int64
	Offset, Size     int64
	Operand, Compare uint64
}

type reply struct{ Ticket, Old, Refusal uint64 }

// refusals holds the error for each value of reply.Refusal.
var refusals = [...]error{refusedStale: ErrStale, refusedBounds: ErrBounds, refusedAlignment: machine.ErrAlignment}

// The values of reply.Refusal, which is 0 for success.
const (
	refusedStale = iota + 1
	refusedBounds
	refusedAlignment
)

// startEmulated sends the request for an access.
func (e *Engine) startEmulated(a *Access) *Op {
	e.notifySpare()
	op, ticket := e.takeSpare(), e.NewID()
	op.access = *a
	op.access.Note.Payload = bytes.Clone(a.Note.Payload)
	if e.emulated == nil {
		e.emulated = map[uint64]*Op{}
	}
	e.emulated[ticket] = op
	var data []byte
	if a.Kind == Put {
		data = a.Data
	}
	q := request{ticket, a.To.ID, int64(e.s.ID()), int64(a.Kind), int64(a.Offset), int64(a.size()), a.Operand, a.Compare}
	e.sendEmulated(int(a.To.PE), labelRequest, raw.BytesOf(&q), data)
	return op
}

func (e *Engine) sendEmulated(to int, label uint16, header, data []byte) {
	b := e.s.Reserve(to, sched.Head(kindEmulated, label), len(header)+len(data))
	copy(b[copy(b, header):], data)
	e.s.Commit()
}

func (e *Engine) onEmulated(label uint16, body []byte) {
	switch label {
	case labelRequest:
		q, data := raw.Open[request](body)
		a, data := e.serve(q, data)
		e.sendEmulated(int(q.From), labelReply, raw.BytesOf(&a), data)
	case labelReply:
		e.onReply(raw.Open[reply](body))
	case labelDetach:
		e.onDetach(raw.Load[detachment](body))
	case labelDetached:
		e.onDetached(raw.Load[detachment](body))
	}
}

func (e *Engine) onReply(a reply, data []byte) {
	op := e.emulated[a.Ticket]
	delete(e.emulated, a.Ticket)
	copy(op.access.Data, data)
	e.complete(op, a.Old, refusals[a.Refusal])
	e.progress()
}

// serve carries out a request on a region of this PE, and returns the reply and
// its data.
func (e *Engine) serve(q request, data []byte) (a reply, _ []byte) {
	a.Ticket = q.Ticket
	r := e.attach(q)
	if r == nil {
		a.Refusal = refusedStale
		return a, nil
	}
	if q.Size > r.Bytes-q.Offset {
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
		a.Old, aligned = kind.Apply(mem, q.Operand, q.Compare)
		if !aligned {
			a.Refusal = refusedAlignment
		}
	}
	return a, nil
}
