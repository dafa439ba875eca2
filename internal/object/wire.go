package object

import (
	"bytes"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

type kind = sched.Kind

// The label of the kinds up to kindCast is an entry.
const (
	kindSend kind = sched.FirstObjectKind + iota
	kindCall
	kindInsert
	kindForward
	kindAfter
	kindFound
	kindCreate
	kindSeed
	kindNumber
	kindMulticast
	kindCast

	kindHint
	kindSeen
	kindDied
	kindMove
	kindSprout
	kindHunger
	kindSettled
	kindShared
	kindRollCall
	kindTrim
	kindPartial
	kindLeave
	kindAllreduced
	kindInserted
	kindCloseEpoch
	kindSection
	kindSectionShare
	kindFreeSection
	kindFuture
	kindReadonly
	kindBalance    // the label says which step
	kindCheckpoint // likewise
	kindTransfer   // likewise
	kindEnd
)

// handlers is filled by the file that sends each kind.
var handlers [kindEnd]func(pe *PE, label uint16, body []byte)

func (p *Program) name(k kind, label uint16) string {
	if k <= kindCast && int(label) < len(p.entries) {
		return p.entries[label].Name()
	}
	return "the runtime"
}

const (
	wordBytes = 8
	everyPE   = -1
)

// envelope says where a message goes and what handles it.
type envelope struct {
	to       int // or everyPE
	kind     kind
	label    uint16
	priority int64
}

// reserve starts a message of n bytes. The caller fills it and commits.
func (pe *PE) reserve(to int, k kind, label uint16, n int, priority int64) []byte {
	switch h := sched.Head(k, label); {
	case len(pe.unsettled) > 0 && to != pe.id && k != kindAfter:
		return pe.reserveAfterGroups(envelope{to, k, label, priority}, n)
	case to == everyPE:
		return pe.s.ReserveAll(h, n, priority)
	case priority != 0:
		return pe.s.ReserveAt(to, h, n, priority)
	default:
		return pe.s.Reserve(to, h, n)
	}
}

// send sends a header and then some parts. All but the last are padded to
// whole words. H must hold no pointer, and its size must be whole words.
func send[H any](pe *PE, to envelope, header H, parts ...[]byte) {
	n := int(unsafe.Sizeof(header))
	for _, part := range parts {
		n = padded(n) + len(part)
	}
	b := pe.reserve(to.to, to.kind, to.label, n, to.priority)
	at := copy(b, bytesOf(&header))
	for _, part := range parts {
		at = padded(at)
		at += copy(b[at:], part)
	}
	pe.s.Commit()
}

func padded(n int) int { return (n + wordBytes - 1) &^ (wordBytes - 1) }

// bytesOf returns the memory of *v, which must hold no pointer.
func bytesOf[H any](v *H) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// open returns a copy of the header of a body, and the rest.
func open[H any](body []byte) (header H, rest []byte) {
	n := unsafe.Sizeof(header)
	copy(bytesOf(&header), body[:n])
	return header, body[n:]
}

// view is open without the copy, for a body that is aligned to 8.
func view[H any](body []byte) (header *H, rest []byte) {
	rest = body[unsafe.Sizeof(*header):]
	return (*H)(unsafe.Pointer(unsafe.SliceData(body))), rest
}

// cutPart returns a part of n bytes, and those after it.
func cutPart(parts []byte, n int) (part, rest []byte) {
	return parts[:n:n], parts[min(padded(n), len(parts)):]
}

// appendPart is the inverse of open and cutPart.
func appendPart(dst, part []byte) []byte { return pad(append(dst, part...)) }

func pad(b []byte) []byte { return append(b, make([]byte, padded(len(b))-len(b))...) }

// maxScratch is the most that a PE keeps for encoding.
const maxScratch = 8 << 20

// Encode returns the wire form of *v, valid until the PE next encodes.
func Encode[V any](c *Context, plan *codec.Plan, v *V) []byte {
	pe := c.Check()
	wire, err := codec.Append(plan, pe.scratch[:0], v)
	if err != nil {
		pe.s.Abortf("a %v cannot be sent: %w", plan.Type, err)
	}
	pe.keepScratch(wire)
	return wire
}

func (pe *PE) keepScratch(b []byte) {
	if cap(b) > cap(pe.scratch) && cap(b) <= maxScratch {
		pe.scratch = b
	}
}

// Decode sets *v from its wire form.
func Decode[V any](c *Context, plan *codec.Plan, wire []byte, v *V, borrow bool) {
	if plan.Flat && len(wire) == int(unsafe.Sizeof(*v)) {
		copy(bytesOf(v), wire)
	} else if err := codec.Decode(plan, wire, v, borrow); err != nil {
		c.pe.s.Abortf("a %v cannot be received: %w", plan.Type, err)
	}
}

// pack returns the wire form of one of this package's own values.
func pack[V any](pe *PE, v *V) []byte {
	wire, err := codec.Append(codec.For[V](), nil, v)
	pe.must(err)
	return wire
}

// unpack is the inverse of pack. No bytes give the zero value.
func unpack[V any](pe *PE, wire []byte) (v V) {
	if len(wire) > 0 {
		pe.must(codec.Decode(codec.For[V](), wire, &v, false))
	}
	return v
}

func (pe *PE) must(err error) {
	if err != nil {
		pe.s.Abort(err)
	}
}

// known returns the collection of id, with its elements made. If news of it has
// not come yet, known returns nil, and the message is handled again when it has.
func (pe *PE) known(id ID, k kind, label uint16, body []byte) *collection {
	c := pe.collection(id)
	if c == nil {
		pe.retryWhenKnown(id, k, label, body)
	} else if c.unbuilt != nil || c.BoundTo != 0 {
		c.build()
	}
	return c
}

func (pe *PE) retryWhenKnown(id ID, k kind, label uint16, body []byte) {
	again, kept := envelope{pe.id, k, label, pe.s.Priority()}, bytes.Clone(body)
	pe.whenKnown(id, func() { send(pe, again, struct{}{}, kept) })
}

func (pe *PE) whenKnown(id ID, f func()) { put(&pe.awaited, id, append(pe.awaited[id], f)) }

// withCollection calls f with a collection and arg, now or once it is known.
func (pe *PE) withCollection(id ID, arg []byte, f func(c *collection, arg []byte)) {
	if c := pe.collection(id); c != nil {
		f(c, arg)
		return
	}
	kept := bytes.Clone(arg)
	pe.whenKnown(id, func() { f(pe.collection(id), kept) })
}
