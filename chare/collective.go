package chare

import (
	"errors"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/service/collective"
)

// Rank returns the running chare's number among the members of its array or
// group, and how many they are. That is its row-major position in a dense array,
// its number in a group, or with [Over] its position in the section. The elements
// of a sparse array have ranks only in a section.
//
// Rank is no collective. It waits only with Over, and the caller must then be
// threaded. It takes [Tag] too, so that it can be given a collective's options.
func Rank(c *Ctx, opts ...Option) (rank, size int) {
	return c.services().Collectives.Rank(c.core(), c.scope("Rank", opts).Over)
}

// Barrier returns when all members have called it.
//
// It is a collective, as are [Share], [Allreduce], [AllreduceInto], [Allgather],
// [Alltoall], [ReduceScatter], [Scan], [Exscan] and [Split]. A collective runs over
// the caller's array or group, and the caller must be threaded. It takes [Over] and
// [Tag]. Within a section and tag, members make their calls in one order, counting
// [Contribute], [Arrive] and [Gather] too. Members that disagree abort.
//
// All but Barrier, Allreduce and AllreduceInto need a [Rank] for each member, so
// they abort over a sparse array, or a dense one that has lost an element.
//
// The chare's other methods may run while a collective waits. They must leave
// alone the memory that it was given, except that Allreduce has taken a copy.
func Barrier(c *Ctx, opts ...Option) {
	c.services().Collectives.Barrier(c.core(), c.scope("Barrier", opts))
}

// Share is the collective that sets each member's *v to a copy of that of the
// member whose rank is root. It reuses the memory of *v's slices as
// [Channel.RecvInto] does. See [Barrier] for the rules of collectives.
func Share[V any](c *Ctx, root int, v *V, opts ...Option) {
	if v == nil {
		c.Abort(errors.New("Share was given a nil pointer"))
	}
	collective.Share(c.services().Collectives, c.core(), c.scope("Share", opts), root, v)
}

// AllreduceInto is [Allreduce] that replaces *v with the result, and reuses the
// memory of its slices as [Channel.RecvInto] does. With a built-in reducer it
// allocates nothing in steady state.
func AllreduceInto[V any](c *Ctx, v *V, op Reducer[V], opts ...Option) {
	if v == nil {
		c.Abort(errors.New("AllreduceInto was given a nil pointer"))
	}
	resolved, plan := op.resolve()
	collective.Allreduce(c.services().Collectives, c.core(), c.scope("AllreduceInto", opts), reduction.AllreduceInto, resolved, plan, v)
}

// Allgather is the collective that returns every member's v, by rank. The values
// may have any sizes. See [Barrier] for the rules of collectives.
func Allgather[V any](c *Ctx, v V, opts ...Option) []V {
	return collective.Allgather(c.services().Collectives, c.core(), c.scope("Allgather", opts), v)
}

// Alltoall is the collective that sends parts[r] to the member whose rank is r,
// and returns the parts that were sent to the caller, by rank. There must be one
// for each member, and they may have any sizes. See [Barrier] for the rules of
// collectives.
func Alltoall[V any](c *Ctx, parts []V, opts ...Option) []V {
	return collective.Alltoall(c.services().Collectives, c.core(), c.scope("Alltoall", opts), parts)
}

// ReduceScatter is the collective that reduces all members' parts[r], and returns
// that to the member whose rank is r. There must be a part for each member. See
// [Barrier] for the rules of collectives.
func ReduceScatter[V any](c *Ctx, parts []V, op Reducer[V], opts ...Option) V {
	resolved, plan := op.resolve()
	return collective.ReduceScatter(c.services().Collectives, c.core(), c.scope("ReduceScatter", opts), resolved, plan, parts)
}

// Scan is the collective that reduces the values of the ranks up to the caller's,
// its own included. See [Barrier] for the rules of collectives.
func Scan[V any](c *Ctx, v V, op Reducer[V], opts ...Option) V {
	resolved, plan := op.resolve()
	return collective.Scan(c.services().Collectives, c.core(), c.scope("Scan", opts), reduction.Scan, resolved, plan, v)
}

// Exscan is [Scan] without the caller's own value. Rank 0 gets the zero V.
func Exscan[V any](c *Ctx, v V, op Reducer[V], opts ...Option) V {
	resolved, plan := op.resolve()
	return collective.Scan(c.services().Collectives, c.core(), c.scope("Exscan", opts), reduction.Exscan, resolved, plan, v)
}

// Split is the collective that gives each member the section of those with its
// color, ordered by key and then by rank. A negative color gives the zero Section.
// The members must be of type T, and one of each section calls [Section.Free]. See
// [Barrier] for the rules of collectives.
func Split[T any](c *Ctx, color, key int, opts ...Option) Section[T] {
	object.Self[T](c.core())
	return Section[T]{c.services().Collectives.Split(c.core(), c.scope("Split", opts), color, key)}
}

func (c *Ctx) scope(call string, opts []Option) collective.Scope {
	if len(opts) == 0 {
		return collective.Scope{}
	}
	s := c.settings(call, tagged|over, opts)
	return collective.Scope{Over: s.section, Tag: s.tag}
}
