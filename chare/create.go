package chare

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/service/seed"
)

// New makes a single chare, on a PE that the runtime picks: idle PEs steal
// chares that have not started. init is a registered entry, and runs on a zero
// T before any other message. Creation never waits, and the result is usable at
// once. It takes [OnPE] and [Priority].
func New[T, A any](c *Ctx, init func(*T, *Ctx, A), arg A, opts ...Option) Proxy[T] {
	e := c.core().Lookup(registry.KeyOf(init))
	if e == nil {
		refuseEntry[T, A](c, init)
	}
	on, rank := object.AnyPE, int64(0)
	if len(opts) > 0 {
		s := c.settings("New", onPE|priority, opts)
		on, rank = s.pe, s.priority
	}
	return Proxy[T]{ref: seed.Make(c.services().Seeds, c.core(), e, &arg, on, rank)}
}

// NewArray makes an element at every index of shape, and runs init on each. It
// takes [Placed], [BoundTo] and [Balanced], and with the last one [Tag].
func NewArray[T, A any](c *Ctx, shape Shape, init func(*T, *Ctx, A), arg A, opts ...Option) Array[T] {
	e, spec := entryOf[T, A](c, init), c.arraySpec(shape, ident.Blocks, c.settings("NewArray", arrayOptions, opts))
	return Array[T]{c.core().NewArray(spec, e, object.Encode(c.core(), e.Arg, &arg)), spec.Shape}
}

// NewSparseArray makes an array that starts empty; see [Insert]. Its memory
// follows its elements, not its shape. It takes the options of [NewArray], and
// [OnDemand].
func NewSparseArray[T any](c *Ctx, shape Shape, opts ...Option) Array[T] {
	s := c.settings("NewSparseArray", arrayOptions|onDemand, opts)
	spec := c.arraySpec(shape, ident.Hashed, s)
	spec.Sparse, spec.TypeIndex = true, c.core().TypeOf(reflect.TypeFor[T]())
	if s.given&onDemand != 0 {
		spec.OnDemand = c.core().DemandInit(s.initHash, spec.TypeIndex)
	}
	return Array[T]{c.core().NewArray(spec, nil, nil), spec.Shape}
}

const arrayOptions = placed | boundTo | balanced | tagged

func (c *Ctx) arraySpec(shape Shape, placement ident.Placement, s settings) object.Spec {
	packed, err := ident.PackShape(shape)
	switch {
	case err != nil:
		c.Abort(err)
	case s.given&boundTo != 0 && s.given&placed != 0:
		c.Abort(errors.New("an array that is BoundTo another is placed with it, so Placed does not apply"))
	case s.given&boundTo != 0 && s.shape != packed:
		c.Abort(fmt.Errorf("an array of shape %v cannot be BoundTo one of shape %v", packed.Extents(), s.shape.Extents()))
	case s.given&tagged != 0 && s.given&balanced == 0:
		c.Abort(errors.New("Tag does not apply to an array that is not Balanced"))
	case s.given&placed != 0:
		placement = s.placement
	}
	return object.Spec{Shape: packed, BoundTo: s.section.Array, Placement: placement, Balanced: s.given&balanced != 0, BalanceTag: s.tag}
}

// Insert makes the element at an index that has none. It takes [OnPE] and
// [Priority]; an element that is bound to an existing one joins it instead.
//
// An insert may overtake the Destroy that frees its index, and then waits. If it
// still waits when the job is quiescent, it is a duplicate and aborts.
//
// An element inserted by an element of the same array joins the broadcasts and
// reductions exactly where its parent stands. One inserted from outside runs at
// once, and becomes a member at the next [Array.DoneInserting]; its
// contributions wait until then.
func Insert[T, A any](c *Ctx, at Proxy[T], init func(*T, *Ctx, A), arg A, opts ...Option) {
	e, s := entryOf[T, A](c, init), c.settings("Insert", onPE|priority, opts)
	c.core().Insert(at.ref, e, object.Encode(c.core(), e.Arg, &arg), s.pe, s.priority)
}

// NewGroup makes one chare on each PE.
func NewGroup[T, A any](c *Ctx, init func(*T, *Ctx, A), arg A) Group[T] {
	e := entryOf[T, A](c, init)
	return Group[T]{c.core().NewGroup(false, e, object.Encode(c.core(), e.Arg, &arg))}
}

// NewNodeGroup makes one chare in each process. Its entries run one at a time,
// on whichever PE of the process is free.
func NewNodeGroup[T, A any](c *Ctx, init func(*T, *Ctx, A), arg A) Group[T] {
	e := entryOf[T, A](c, init)
	return Group[T]{c.core().NewGroup(true, e, object.Encode(c.core(), e.Arg, &arg))}
}
