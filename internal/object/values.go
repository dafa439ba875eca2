package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// This file turns the program's values into their wire forms and back.

// maxScratch is the most that a PE keeps for encoding.
const maxScratch = 8 << 20

// Encode returns the wire form of *v, valid until the PE next encodes or runs out of work.
func Encode[V any](c *Context, plan *codec.Plan, v *V) []byte {
	pe := c.Check()
	if n, measured := codec.Measure(plan, v); measured {
		wire := pe.roomToEncode(n)
		codec.Put(plan, wire, v)
		return wire
	}
	wire, err := codec.Append(plan, pe.scratch[:0], v)
	if err != nil {
		c.s.Abortf("a %v cannot be sent: %w", plan.Type, err)
	}
	pe.keepScratch(wire)
	return wire
}

// EncodeToKeep is Encode into memory from a list, which is then the caller's.
func EncodeToKeep[V any](c *Context, plan *codec.Plan, v *V, memory *freelist.Bytes) []byte {
	if short := plan.Short(); short != nil {
		wire := memory.Take(short.Measure(raw.PointerTo(v).At))
		short.Put(wire, raw.PointerTo(v).At)
		return wire
	}
	if n, measured := codec.Measure(plan, v); measured {
		wire := memory.Take(n)
		codec.Put(plan, wire, v)
		return wire
	}
	var pieces codec.Pieces
	split(c, plan, v, &pieces)
	wire := memory.Take(pieces.Len())
	pieces.Put(wire)
	return wire
}

// roomToEncode returns n bytes. A large value is put on offer, since most are then sent or reduced.
func (pe *PE) roomToEncode(n int) []byte {
	if pe.s.Large(n) {
		pe.port.Drop(&pe.draft)
		pe.draft = pe.s.NewParcel(n)
		pe.port.Offer(pe.draft)
		return pe.draft.Data
	}
	if n > cap(pe.scratch) {
		pe.scratch = make([]byte, max(2*n, 64))
	}
	return pe.scratch[:n]
}

// split is Encode without the copy of large blocks. It fills the zero *to, since Pieces are dear to return.
func split[V any](c *Context, plan *codec.Plan, v *V, to *codec.Pieces) {
	pe := c.Check()
	to.Head = pe.scratch[:0]
	if err := codec.Split(plan, to, v); err != nil {
		c.s.Abortf("a %v cannot be sent: %w", plan.Type, err)
	}
	pe.keepScratch(to.Head)
}

func (pe *PE) keepScratch(b []byte) {
	if cap(b) > cap(pe.scratch) && cap(b) <= maxScratch {
		pe.scratch = b
	}
}

// Decode sets the zero *v from its wire form. With borrow, its slices may point into wire.
func Decode[V any](c *Context, plan *codec.Plan, wire []byte, v *V, borrow bool) {
	if plan.Flat && len(wire) == raw.SizeOf[V]() {
		copy(raw.BytesOf(v), wire)
		return
	}
	if short, at := plan.Short(), raw.PointerTo(v).At; short != nil && (borrow && short.Borrow(wire, at) || short.Decode(wire, at, borrow)) {
		return
	}
	if err := codec.Decode(plan, wire, v, borrow); err != nil {
		c.s.Abortf("a %v cannot be received: %w", plan.Type, err)
	}
}

// DecodeArg sets the zero *arg from the wire form of the running method's argument.
func DecodeArg[A any](c *Context, wire []byte, arg *A) {
	e, peeked := c.entry, &c.pe.peeked
	if short := e.Arg.Short(); short != nil && short.Decode(wire, raw.PointerTo(arg).At, e.Borrowed) {
		return
	}
	if peeked.box == nil {
		Decode(c, e.Arg, wire, arg, e.Borrowed)
		return
	}
	*arg = peeked.box.(*box[A]).arg
	peeked.drop()
}

// BorrowArg is the part of DecodeArg that inlines: it serves a Borrowed entry whose argument
// ends in a short slice. For any other it reports false, and does nothing.
func (c *Context) BorrowArg(wire []byte, arg raw.Pointer) bool {
	lent := c.entry.lent
	return lent != nil && lent.Borrow(wire, arg.At)
}
