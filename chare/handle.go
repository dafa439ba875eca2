package chare

import (
	"errors"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Shape is the size of an array: 1 to 6 extents whose product fits in 63 bits.
type Shape []int

// Index is the position of an element. Unused dimensions are 0.
type Index [6]int

// Proxy names one chare, wherever it is. It is comparable.
type Proxy[T any] struct {
	ref   ident.Ref
	shape ident.Shape
}

// Index returns the index of an element, or the PE or node of a group's member.
func (p Proxy[T]) Index() Index { return p.shape.Index(p.ref) }

// Local returns the chare if it is on the caller's PE and its init has run, and
// otherwise nil. The pointer is valid until the caller returns or waits.
func (p Proxy[T]) Local(c *Ctx) *T { return raw.As[T](c.core().Local(p.ref)) }

// Self returns the proxy of the running chare, which must be a T.
func Self[T any](c *Ctx) Proxy[T] {
	ref, shape := object.Self[T](c.core())
	return Proxy[T]{ref, shape}
}

// Collection is an [Array], a [Group] or a [Section] of chares of type T.
type Collection[T any] interface {
	members(*T) (to ident.Section, isSection bool)
}

// Array names a set of elements with indices.
type Array[T any] struct {
	id    ident.ID
	shape ident.Shape
}

func (a Array[T]) members(*T) (ident.Section, bool) { return ident.Section{Array: a.id}, false }

// ArrayOf returns the array of the running element, which must be a T.
func ArrayOf[T any](c *Ctx) Array[T] {
	ref, shape := object.Self[T](c.core())
	if !ref.InArray() {
		c.Abort(errors.New("the running chare is not an element of an array, so ArrayOf does not apply"))
	}
	return Array[T]{ref.ID, shape}
}

// At returns the proxy of an index, given as one number for each extent. An
// index out of range aborts. A message to an absent index waits for its next
// element.
func (a Array[T]) At(index ...int) Proxy[T] {
	return Proxy[T]{ident.Ref{ID: a.id, Key: a.shape.Key(index)}, a.shape}
}

// AtIndex is [Array.At] for an Index.
func (a Array[T]) AtIndex(i Index) Proxy[T] {
	return Proxy[T]{ident.Ref{ID: a.id, Key: a.shape.KeyOf(i)}, a.shape}
}

// Shape returns the array's extents.
func (a Array[T]) Shape() Shape { return a.shape.AppendExtents(make([]int, 0, len(Index{}))) }

// DoneInserting returns when every [Insert] that happened before it has run.
// Elements inserted from outside become members: they join at the next
// broadcast, and at each tag's oldest unfinished reduction. The caller must be
// threaded.
func (a Array[T]) DoneInserting(c *Ctx) { c.core().DoneInserting(a.id) }

// Destroy ends the array and its sections, and does not wait. It follows the
// caller's earlier broadcasts to the array, and each element then ends as if it
// had called [Ctx.Destroy]. Arrays that are bound to it stay.
//
// A reduction that all have contributed to is still delivered, and any other
// aborts. Destroy does not follow sends or the broadcasts of sections: a message
// that is left or comes later aborts, and so does a second Destroy.
func (a Array[T]) Destroy(c *Ctx) {
	if a.id == 0 {
		c.Abort(ident.ErrZero("Array"))
	}
	c.Span("Destroy", func() { c.core().DestroyCollection(a.id) })
}

// Section returns a fixed set of the array's indices, in the order given, for
// broadcasts and, with [Over], reductions. No index may be named twice.
func (a Array[T]) Section(c *Ctx, members []Index) Section[T] {
	refs := make([]ident.Ref, len(members))
	for i, index := range members {
		refs[i] = ident.Ref{ID: a.id, Key: a.shape.KeyOf(index)}
	}
	return Section[T]{c.services().Sections.Make(a.id, refs)}
}

// NewSection is [Array.Section] for the elements of any arrays and the members
// of any groups. The section ends with the first of those collections that is
// destroyed.
func NewSection[T any](c *Ctx, members []Proxy[T]) Section[T] {
	refs := make([]ident.Ref, len(members))
	for i, member := range members {
		refs[i] = member.ref
	}
	return Section[T]{c.services().Sections.MakeOfAny(refs)}
}

// Section names some indices of arrays or groups. Its broadcasts are not ordered.
type Section[T any] struct{ raw ident.Section }

func (s Section[T]) members(*T) (ident.Section, bool) { return s.raw, true }

// Free releases the section. Broadcasts that this PE has sent still arrive.
// Those of other PEs must have arrived, and its reductions must have finished.
func (s Section[T]) Free(c *Ctx) { c.services().Sections.Free(c.core(), s.raw) }

// Group names the chares that [NewGroup] or [NewNodeGroup] made.
type Group[T any] struct{ id ident.ID }

func (g Group[T]) members(*T) (ident.Section, bool) { return ident.Section{Array: g.id}, false }

// GroupOf returns the group of the running member, which must be a T.
func GroupOf[T any](c *Ctx) Group[T] {
	ref, _ := object.Self[T](c.core())
	if !ref.InGroup() {
		c.Abort(errors.New("the running chare is not a member of a group, so GroupOf does not apply"))
	}
	return Group[T]{ref.ID}
}

// At returns the proxy of the member on PE i or, for a node group, in node i.
func (g Group[T]) At(i int) Proxy[T] { return Proxy[T]{ref: ident.Ref{ID: g.id, Key: uint64(i)}} }

// Destroy ends the group, as [Array.Destroy] ends an array.
func (g Group[T]) Destroy(c *Ctx) {
	if g.id == 0 {
		c.Abort(ident.ErrZero("Group"))
	}
	c.Span("Destroy", func() { c.core().DestroyCollection(g.id) })
}

// Local returns the member on the caller's PE or node. It is never nil, and its
// init has run. On a node group it takes no lock, so the member's entries may
// be running on another PE.
//
// If that init is threaded and still waiting, a threaded caller waits for it and
// any other aborts.
func (g Group[T]) Local(c *Ctx) *T { return raw.As[T](c.core().LocalMember(g.id)) }
