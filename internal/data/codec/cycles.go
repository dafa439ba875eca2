package codec

import (
	"errors"
	"slices"
	"sync"
)

var errCyclic = errors.New("an argument cannot be cyclic, though chare state can: send what it holds in a slice, or give its type a marshaler or a codec")

// A trail is what the encoder knows of the way to the current value.
type trail struct {
	owner  int      // the nearest object that is not a slice
	slices int      // entered since the owner
	mark   identity // one of them; meeting it again proves a cycle (Brent's method)
	count  int      // of the mark's elements
}

// pass notes a pointer or a map, and returns what must be restored after its contents.
func (t *trail) pass(object int) (owner, slices int) {
	owner, slices = t.owner, t.slices
	t.owner, t.slices = object, 0
	return owner, slices
}

// enter notes a slice, and reports false if the trail has been there before.
func (t *trail) enter(slice identity, count int) bool {
	if t.slices > 0 && slice == t.mark && count == t.count {
		return false
	}
	t.slices++
	if t.slices&(t.slices-1) == 0 {
		t.mark, t.count = slice, count
	}
	return true
}

// references has the objects that an encoder has met, and for an argument which refer to which.
type references struct {
	seen   ledger // their numbers
	edges  []edge
	shared bool // whether any object has been met twice; if not, there is no cycle

	nodes []vertex // scratch
	free  []int
}

type edge struct {
	from, to int
	sibling  int // the last edge before it from the same object, counted from 1
}

type vertex struct{ lastEdge, referrers int }

var idleReferences = sync.Pool{New: func() any { return new(references) }}

func (r *references) release() {
	if cap(r.edges) > maxKeptEntries || cap(r.nodes) > maxKeptEntries {
		return
	}
	r.seen.reset()
	r.edges, r.shared = r.edges[:0], false
	idleReferences.Put(r)
}

// hasCycle removes objects that nothing refers to, until none or only cycles are left.
func (r *references) hasCycle(objects int) bool {
	if !r.shared {
		return false
	}
	r.nodes = slices.Grow(r.nodes[:0], objects)[:objects]
	clear(r.nodes)
	for i := range r.edges {
		e := &r.edges[i]
		e.sibling = r.nodes[e.from].lastEdge
		r.nodes[e.from].lastEdge = i + 1
		r.nodes[e.to].referrers++
	}
	left := len(r.edges)
	r.free = append(r.free[:0], 0) // the root, to which an argument cannot refer
	for i := 0; i < len(r.free); i++ {
		for next := r.nodes[r.free[i]].lastEdge; next > 0; next = r.edges[next-1].sibling {
			to := r.edges[next-1].to
			left--
			r.nodes[to].referrers--
			if r.nodes[to].referrers == 0 {
				r.free = append(r.free, to)
			}
		}
	}
	return left > 0
}
