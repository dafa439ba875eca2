// Package spans finds, among ranges of addresses that may overlap, one that contains another.
// Every operation takes logarithmic time.
package spans

import (
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// Span is the addresses from Start up to End.
type Span struct{ Start, End uint64 }

// Of returns the addresses of mem, which must not be on a stack.
func Of(mem []byte) Span {
	start := uint64(raw.Address(mem))
	return Span{start, start + uint64(len(mem))}
}

// Index has a value for each of its spans. It is empty when zero.
//
// It is a treap, ordered by start and then by ID. Its shape is random, and its answers are not.
type Index[V any] struct{ root *node[V] }

type node[V any] struct {
	Span
	id          uint64
	value       V
	rank        uint64 // no child has a higher one
	reach       uint64 // the highest End in the subtree
	left, right *node[V]
}

// Add adds a span. id tells it from the others with that start.
func (x *Index[V]) Add(s Span, id uint64, v V) {
	before, after := x.root.split(s.Start, id)
	x.root = before.join(&node[V]{Span: s, id: id, value: v, rank: rand.Uint64(), reach: s.End}).join(after)
}

// Remove removes what Add was given, if it is there.
func (x *Index[V]) Remove(s Span, id uint64) { x.root = x.root.without(s.Start, id) }

// Containing returns the value of the first span that has all of s, or zero.
func (x *Index[V]) Containing(s Span) (v V) {
	for n := x.root; n != nil; {
		switch {
		case n.Start > s.Start, n.left != nil && n.left.reach >= s.End:
			n = n.left
		case n.End >= s.End:
			return n.value
		default:
			n = n.right
		}
	}
	return v
}

func (n *node[V]) before(start, id uint64) bool {
	return n.Start < start || n.Start == start && n.id < id
}

// with gives n new children.
func (n *node[V]) with(left, right *node[V]) *node[V] {
	n.left, n.right, n.reach = left, right, n.End
	if left != nil {
		n.reach = max(n.reach, left.reach)
	}
	if right != nil {
		n.reach = max(n.reach, right.reach)
	}
	return n
}

func (n *node[V]) split(start, id uint64) (before, rest *node[V]) {
	switch {
	case n == nil:
		return nil, nil
	case n.before(start, id):
		before, rest = n.right.split(start, id)
		return n.with(n.left, before), rest
	}
	before, rest = n.left.split(start, id)
	return before, n.with(rest, n.right)
}

// join returns one tree of n and of later, whose spans all come after n's.
func (n *node[V]) join(later *node[V]) *node[V] {
	switch {
	case n == nil:
		return later
	case later == nil:
		return n
	case n.rank > later.rank:
		return n.with(n.left, n.right.join(later))
	}
	return later.with(n.join(later.left), later.right)
}

func (n *node[V]) without(start, id uint64) *node[V] {
	switch {
	case n == nil:
		return nil
	case n.Start == start && n.id == id:
		return n.left.join(n.right)
	case n.before(start, id):
		return n.with(n.left, n.right.without(start, id))
	}
	return n.with(n.left.without(start, id), n.right)
}
