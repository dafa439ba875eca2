package chare

import (
	"errors"
	"fmt"
	"math"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Option adjusts a call. One that does not apply to its call aborts.
type Option struct {
	kind    optionKind
	n       int64
	section ident.Section
	shape   ident.Shape
}

type optionKind uint8

const (
	onPE optionKind = 1 << iota
	priority
	placed
	boundTo
	balanced
	tagged
	over
	onDemand
)

var optionNames = map[optionKind]string{
	0: "a zero Option", onPE: "OnPE", priority: "Priority", placed: "Placed",
	boundTo: "BoundTo", balanced: "Balanced", tagged: "Tag", over: "Over", onDemand: "OnDemand",
}

// OnPE makes a chare on that PE. It applies to [New] and [Insert].
func OnPE(pe int) Option { return Option{kind: onPE, n: int64(pe)} }

// Priority orders a message among those that wait on its PE. Lower runs first,
// and the default is 0. It applies to sends, callbacks, [New] and [Insert].
func Priority(p int64) Option { return Option{kind: priority, n: p} }

// Placed says where an array's elements start.
func Placed(p Placement) Option { return Option{kind: placed, n: int64(p.number)} }

// BoundTo makes an array's elements live and move with those of equal index in
// another array of the same shape.
func BoundTo[U any](other Array[U]) Option {
	return Option{kind: boundTo, section: ident.Section{Array: other.id}, shape: other.shape}
}

// Balanced makes an array take part in load balancing. If it is also given a
// [Tag], a step of [AtSync] waits only for the arrays with the same tag, and to
// that step the others are background load.
func Balanced() Option { return Option{kind: balanced} }

// OnDemand has a sparse array make an element, with init, when a send, a call, a
// callback, a channel's value or a section's broadcast finds none at its index.
// That happens once however many race, and again after the element is destroyed.
// The element counts as inserted from outside, so it is a member from the next
// [Array.DoneInserting]. [Insert] into such an array aborts.
//
// init must be a registered entry of the array's type.
func OnDemand[T any](init func(*T, *Ctx, None)) Option {
	e := object.Registered(registry.KeyOf(init))
	if e == nil {
		panic(unregistered[T, None](init))
	}
	return Option{kind: onDemand, n: int64(e.Hash())}
}

// Tag names a stream of reductions. A tag whose reductions have finished costs
// nothing, so a step number can be one.
func Tag(n int) Option { return Option{kind: tagged, n: int64(n)} }

// Over makes a reduction one of a section's members only.
func Over[T any](s Section[T]) Option { return Option{kind: over, section: s.raw} }

// settings is what a call's options add up to.
type settings struct {
	given         optionKind
	pe            int
	priority, tag int64
	placement     ident.Placement
	initHash      uint64
	section       ident.Section
	shape         ident.Shape
}

func gather(call string, allowed optionKind, opts []Option) (s settings, err error) {
	s.pe = object.AnyPE
	for _, o := range opts {
		if o.kind&allowed == 0 {
			return s, fmt.Errorf("%s does not apply to %s", optionNames[o.kind], call)
		}
		s.given |= o.kind
		switch o.kind {
		case onPE:
			s.pe = int(o.n)
		case priority:
			s.priority = o.n
		case tagged:
			s.tag = o.n
			if o.n == math.MinInt64 {
				return s, fmt.Errorf("tag %d is reserved", o.n)
			}
		case onDemand:
			s.initHash = uint64(o.n)
		case placed:
			s.placement = ident.Placement(o.n - 1)
			if o.n == 0 {
				return s, errors.New("Placed was given a zero Placement")
			}
		case boundTo, over:
			s.section, s.shape = o.section, o.shape
			if o.section.Array == 0 {
				return s, fmt.Errorf("%s was given a zero handle", optionNames[o.kind])
			}
		}
	}
	return s, nil
}

func (c *Ctx) settings(call string, allowed optionKind, opts []Option) settings {
	s, err := gather(call, allowed, opts)
	if err != nil {
		c.Abort(err)
	}
	if s.given&onPE != 0 {
		c.core().CheckPE(s.pe)
	}
	return s
}

func (c *Ctx) priority(call string, opts []Option) int64 {
	var p int64
	for i := range opts {
		if opts[i].kind != priority {
			c.refuseOptions(call, opts)
		}
		p = opts[i].n
	}
	return p
}

//go:noinline
func (c *Ctx) refuseOptions(call string, opts []Option) { c.settings(call, priority, opts) }

// Placement maps each index of an array to a PE.
type Placement struct{ number ident.Placement } // one more than the core's, so that the zero Placement is none

// Blocks gives each PE one run of indices, in row-major order. It is the
// default for a dense array; a sparse one is hashed.
func Blocks() Placement { return Placement{ident.Blocks + 1} }

// RoundRobin deals the indices out to the PEs in turn, in row-major order.
func RoundRobin() Placement { return Placement{ident.RoundRobin + 1} }

// NewPlacement registers a placement. Call it before [Main]. pe must give the
// same answer on every PE, and not change shape.
func NewPlacement(pe func(i Index, shape Shape, pes int) int) Placement {
	home := func(i ident.Index, shape []int, pes int) int { return pe(i, shape, pes) }
	return Placement{1 + object.RegisterPlacement(home, pe)}
}
