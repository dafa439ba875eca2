package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/service/collective"
)

// Reducer combines values of type V. The built-in ones reduce slices, arrays
// and structs leaf by leaf.
type Reducer[V any] struct {
	custom  *reducer.Op
	builtin reducer.Kind // one more than the kind, so that 0 is none; naming one looks nothing up
}

// builtins saves the two map lookups of finding a type's reducers.
var builtins registry.TypeCache[builtinSet]

type builtinSet struct {
	plan *codec.Plan
	ops  [reducer.ExactSum + 1]*reducer.Op
}

// resolve returns nil for the zero Reducer.
func (r Reducer[V]) resolve() (*reducer.Op, *codec.Plan) {
	set := builtins.Get(registry.TypeKey[V]())
	if set == nil {
		set = &builtinSet{plan: codec.For[V]()}
		for k := range set.ops {
			set.ops[k] = reducer.Builtin(reducer.Kind(k), set.plan)
		}
		builtins.Put(registry.TypeKey[V](), *set)
	}
	if r.builtin == 0 {
		return r.custom, set.plan
	}
	return set.ops[r.builtin-1], set.plan
}

// Sum adds numbers. A sum of floats depends on the order of arrival; see
// [ExactSum].
func Sum[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.Sum + 1} }

// Min keeps the least number.
func Min[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.Min + 1} }

// Max keeps the greatest number.
func Max[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.Max + 1} }

// And is logical on booleans and bitwise on integers.
func And[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.And + 1} }

// Or is logical on booleans and bitwise on integers.
func Or[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.Or + 1} }

// ExactSum adds floats with one rounding, at the end. It gives the same bits
// for any PE count, placement and order of arrival.
func ExactSum[V any]() Reducer[V] { return Reducer[V]{builtin: reducer.ExactSum + 1} }

// NewReducer registers a reducer. Call it before [Main]. combine must be
// associative and commutative, and may modify a.
func NewReducer[V any](combine func(a, b V) V) Reducer[V] {
	return Reducer[V]{custom: reducer.Custom(combine)}
}

// Contribute adds v to a reduction over the running chare's array or group, and
// does not wait. Each member's nth contribution belongs to the same reduction,
// whose result goes to the callback. Many can be under way at once.
//
// Contributions are counted apart for each [Tag] and each section named by
// [Over]. A destroyed element leaves every array reduction that it has not
// contributed to. Members that disagree on the reducer, the callback or a
// slice's length abort.
func Contribute[V any](c *Ctx, v V, op Reducer[V], to Callback[V], opts ...Option) {
	if raw.SizeOf[V]() == 8 && op == Sum[V]() && len(opts) == 0 && c.core().AddWord(raw.Load[uint64](raw.BytesOf(&v)), to.raw) {
		return
	}
	contribute(c, v, op, to.raw, opts)
}

//go:noinline
func contribute[V any](c *Ctx, v V, r Reducer[V], to ident.Callback, opts []Option) {
	op, plan := r.resolve()
	c.contribute("Contribute", reduction.Spec{Op: op, To: to}, object.Encode(c.core(), plan, &v), opts)
}

// Arrive is a reduction with no data.
func Arrive(c *Ctx, to Callback[None], opts ...Option) {
	c.contribute("Arrive", reduction.Spec{Op: reducer.Nothing(), To: to.raw}, nil, opts)
}

// Gather is a reduction that collects the values, in index order or in the
// order of the section.
func Gather[V any](c *Ctx, v V, to Callback[[]V], opts ...Option) {
	op := reducer.Gather(codec.For[V](), codec.For[[]V]())
	c.contribute("Gather", reduction.Spec{Op: op, To: to.raw}, encode(c, &v), opts)
}

// Allreduce is [Contribute] for members that all wait for the result. See
// [Barrier] for the rules of collectives.
func Allreduce[V any](c *Ctx, v V, op Reducer[V], opts ...Option) V {
	resolved, plan := op.resolve()
	collective.Allreduce(c.services().Collectives, c.core(), c.scope("Allreduce", opts), reduction.Allreduce, resolved, plan, &v)
	return v
}

// contribute adds an encoded value to the reduction that the options name.
func (c *Ctx) contribute(call string, spec reduction.Spec, value []byte, opts []Option) {
	if len(opts) == 0 {
		c.core().Contribute(spec, 0, value)
		return
	}
	if s := c.settings(call, tagged|over, opts); s.given&over != 0 {
		c.services().Sections.Contribute(c.core(), s.section, spec, s.tag, value)
	} else {
		c.core().Contribute(spec, s.tag, value)
	}
}
