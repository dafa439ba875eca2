package object

import (
	"fmt"
	"reflect"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// To read a future that another PE keeps, a PE makes a stand-in of its own, and asks the keeper to
// pass the value on to that. Only the keeper consumes the future, so of two readers one aborts.
//
// A wait that may end without the value first watches the future (futurewatch.go).

// request starts a labelFutureRequest.
type request struct {
	Op       requestOp
	Future   ident.Ref
	Asker    ident.Ref // a stand-in or a watch; its ID names the PE
	Priority int64     // of an opTake
	Index    int       // of the future, in its watch
	Sibling  bool      // an opTake is by a node group's member, which may have made the future on the keeper
}

type requestOp uint64

const (
	// To the keeper:
	opTake requestOp = iota
	opDrop
	opWatch
	opUnwatch

	// To the asker:
	opOpaque // the answer to an opTake, if it is no wire form
	opEmpty  // the first answer to an opWatch, if an opFilled may follow
	opFilled
)

func (all *futures) ask(q request) {
	to := control(all.pe.Keeper(q.Future), labelFutureRequest)
	to.Priority = message.Toward(q.Priority)
	message.Send(&all.pe.port, to, q)
}

func (pe *PE) answer(q request, op requestOp, parts ...[]byte) {
	q.Op = op
	to := control(q.Asker.ID.Creator(), labelFutureRequest)
	to.Priority = message.Toward(q.Priority)
	message.Send(&pe.port, to, q, parts...)
}

func (all *futures) onRequest(m message.Message) {
	switch q, rest := raw.Open[request](m.Body); q.Op {
	case opTake:
		all.onTake(q)
	case opDrop:
		all.drop(q.Future)
	case opWatch:
		all.onWatch(q)
	case opUnwatch:
		all.watches.forget(q)
	case opOpaque:
		all.complete(q.Asker, nil, new(message.Unpack[opaque](&all.pe.port, rest)))
	case opEmpty, opFilled:
		all.onNews(q)
	}
}

// fetch consumes a future of another PE, and returns its stand-in.
func (c *Context) fetch(r ident.Ref, typ reflect.Type, priority int64) *future {
	all, standIn := &c.pe.futures, c.NewFutureOf(typ)
	sibling := typ == nil && c.pe.inSharedMember() && !c.s.Remote(c.pe.Keeper(r))
	all.ask(request{Op: opTake, Future: r, Asker: standIn, Priority: priority, Sibling: sibling})
	return all.find(standIn)
}

// beginGetAfar is BeginGet for a future of another PE.
func (c *Context) beginGetAfar(r ident.Ref, limit time.Duration) (filled bool) {
	if limit != Forever && c.watch(func(int) ident.Ref { return r }, 1, limit, "a Future").filled == noneFilled {
		c.thread.timedOut = true
		return true
	}
	c.fetch(r, nil, c.thread.priority).waiter = c
	c.WillWait("a Future")
	return false
}

func (all *futures) onTake(q request) {
	f := all.find(q.Future)
	if f == nil || f.hasReader() {
		all.refuse(q, readTwice)
		return
	}
	if !f.filled {
		f.then = ident.Callback{Target: q.Asker, Entry: ident.ModeFuture, Priority: q.Priority}
		f.sibling = q.Sibling
		return
	}
	typ, wire, result := f.typ, f.wire, f.result
	all.remove(q.Future)
	if v, ok := result.(*opaque); ok {
		all.pe.answer(q, opOpaque, message.Pack(&all.pe.port, nil, v))
		return
	}
	if result != nil && q.Sibling {
		all.handOver(q.Asker, result)
		return
	}
	if result != nil {
		var err error
		wire, err = result.Encode(codec.Of(typ))
		if err != nil {
			all.refuse(q, err.Error())
			return
		}
	}
	all.send(q.Asker, wire, q.Priority)
}

// handOver gives a stand-in in this process the very result of a Go function, and not a copy.
func (all *futures) handOver(standIn ident.Ref, result Result) {
	pes := all.pe.process.pes
	other := pes[standIn.ID.Creator()-pes[0].id]
	all.pe.s.Hold()
	other.s.Post(func() {
		other.s.Release()
		other.FillWith(standIn, result)
	})
}

// refuse has the reader abort, since it can name its method.
func (all *futures) refuse(q request, why string) {
	all.pe.answer(q, opOpaque, message.Pack(&all.pe.port, nil, &opaque{Refusal: why}))
}

// EncodeResult is [Result.Encode] for the result of a Go function.
func EncodeResult[V any](plan *codec.Plan, v *V) ([]byte, error) {
	wire, err := codec.Append(plan, nil, v)
	if err != nil {
		return nil, fmt.Errorf("the result of Go cannot be copied, so only Get on its own PE can read it, and not after a restart: %w", err)
	}
	return wire, nil
}
