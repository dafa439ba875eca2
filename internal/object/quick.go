package object

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// This file has the short ways for the commonest work: a small send, a flat
// contribution and a new chare. Each does the same as the general way, and leaves
// to it whatever is unusual.
//
// Typed access to a message is safe because records are 8-byte aligned, lengths
// are checked first, and only types without pointers are read or written so.

// sendRecord is the start of a kindSend, as it lies in a batch.
type sendRecord struct {
	header  sched.Header
	id, key uint64
}

func (r *sendRecord) target() ID { return ID(r.id & (1<<idBits - 1)) }

const sendRecordBytes = int(unsafe.Sizeof(sendRecord{}))

// A plain send is made of the steps below, each small enough for the compiler to
// inline, because a call costs a tenth of it.

// Quick returns the entry of a send with no options, or nil if the send must go
// the general way.
func (c *Context) Quick(method registry.Key) *Entry {
	if c.live && c.quick {
		return c.pe.entries.Get(method)
	}
	return nil
}

// Batches reports whether e's argument is flat, and small enough for a batch.
func (e *Entry) Batches() bool { return e.flatHeader != 0 }

// IsHot reports whether to is an element on this PE, of the array that last got a message.
func (c *Context) IsHot(to Ref) bool { return to.ID == c.pe.hot.id && c.pe.hot.find(to.Key) != nil }

// IsOwn reports whether to is a single chare that was made on this PE, and is here.
func (c *Context) IsOwn(to Ref) bool { return c.pe.singles.holds(to) }

// Shortcut returns the PE that to was last sent to, or -1.
func (c *Context) Shortcut(to Ref) int {
	if s := c.pe.shortcuts.of(to); s.leadsTo(to) {
		return s.to
	}
	return -1
}

// PEID returns the number of the PE.
func (c *Context) PEID() int { return c.s.ID() }

// PayloadBytes returns the size of a message whose argument is flat.
func PayloadBytes(arg uintptr) int { return refBytes + int(arg) }

// Header returns the header of e's messages.
func (e *Entry) Header() sched.Header { return e.header }

// Fill writes a message whose argument is flat.
func Fill[A any](c *Context, payload []byte, to Ref, arg A) {
	*(*[2]uint64)(unsafe.Pointer(&payload[0])) = [2]uint64{uint64(to.ID) | c.pe.sender, to.Key}
	if unsafe.Sizeof(arg) > 0 {
		*(*A)(unsafe.Pointer(&payload[refBytes])) = arg
	}
}

// See chare/inline.go.
var _ = Fill[int]

// SendSmall sends the argument at arg, for an entry that Quick gave. It
// reports false, and does nothing, unless the argument is small and simple.
func (c *Context) SendSmall(to Ref, e *Entry, arg unsafe.Pointer) bool {
	n := e.flatBytes
	if e.short != nil {
		if n = e.short.Measure(arg); n > sched.StreamBytes {
			return false
		}
	} else if !e.Batches() {
		return false
	}
	s, dest := c.pe.s, c.pe.destination(to)
	b := s.Reserve(dest, e.header, refBytes+n)
	c.pe.address(b, to)
	e.put(b[refBytes:], arg)
	s.Commit()
	return true
}

func (e *Entry) put(wire []byte, arg unsafe.Pointer) {
	if e.short != nil {
		e.short.Put(wire, arg)
	} else {
		copy(wire, unsafe.Slice((*byte)(arg), len(wire)))
	}
}

// Borrow is DecodeArg for a short argument of a Borrowed entry. It reports false,
// and does nothing, for any other.
func (e *Entry) Borrow(wire []byte, arg unsafe.Pointer) bool {
	return e.lent != nil && e.lent.Borrow(wire, arg)
}

// DecodeArg sets the zero *arg from the wire form of an entry's argument.
func DecodeArg[A any](c *Context, e *Entry, wire []byte, arg *A) {
	if e.short == nil || !e.short.Decode(wire, unsafe.Pointer(arg), e.Borrowed) {
		Decode(c, e.Arg, wire, arg, e.Borrowed)
	}
}

// Flat returns the value whose wire form is its own bytes.
func Flat[A any](wire []byte) (arg A) {
	if n := unsafe.Sizeof(arg); n > 0 {
		_ = wire[n-1]
		return *(*A)(unsafe.Pointer(unsafe.SliceData(wire)))
	}
	return arg
}

// ContributePlain adds v to the untagged reduction that the last contribution on
// this PE went to. It reports false, and does nothing, if that is not the one.
func ContributePlain[V any](c *Context, v V, plan *codec.Plan, op *reducer.Op, to Callback) bool {
	pe, ch := c.Check(), c.chare
	o := &ch.coll.circle
	p := o.last
	if !p.isNext(ch, to) || p.op != op || ch.guest() != nil || unsafe.Sizeof(v) > unsafe.Sizeof(pe.small) || !plan.Flat {
		return false
	}
	ch.Count++
	*(*V)(unsafe.Pointer(&pe.small)) = v
	acc, err := op.Add(p.acc, ch.Key, bytesOf(&pe.small)[:unsafe.Sizeof(v)])
	o.store(p, acc, err)
	if p.count(ch.Weight, 1); o.whole(p) {
		o.pass(p)
	}
	return true
}

// AddWord is ContributePlain for the sum of a value of 8 bytes. The callback's type
// shows that the other contributions have the same.
func (c *Context) AddWord(bits uint64, to Callback) bool {
	if !c.live {
		return false
	}
	ch := c.chare
	o := &ch.coll.circle
	p := o.last
	if !p.isNext(ch, to) || ch.guest() != nil {
		return false
	}
	switch sum := unsafe.Pointer(unsafe.SliceData(p.acc)); p.op.Adds { // a partial is never empty
	case reflect.Float64:
		*(*float64)(sum) += math.Float64frombits(bits)
	case reflect.Int64:
		*(*uint64)(sum) += bits
	default:
		return false
	}
	ch.Count++
	if p.count(ch.Weight, 1); o.whole(p) {
		o.pass(p)
	}
	return true
}

// isNext reports whether p, which may be nil, is of ch's next untagged reduction.
func (p *partial) isNext(ch *Chare, to Callback) bool {
	return p != nil && p.to == to && p.round.N == ch.Count && p.round.Stream == stream{}
}

// NewPlain is New with no options. It reports false, and does nothing, unless init
// is registered and its argument is small and flat.
func NewPlain[A any](c *Context, init registry.Key, arg A) (Ref, bool) {
	pe := c.Check()
	e := pe.entries.Get(init)
	if e == nil || !e.flat || unsafe.Sizeof(arg) > seedBytes {
		return Ref{}, false
	}
	s := pe.seeds.get()
	s.entry, s.arg = e, s.arg[:unsafe.Sizeof(arg)]
	*(*A)(unsafe.Pointer(unsafe.SliceData(s.arg))) = arg
	return pe.plant(s, AnyPE, 0), true
}
