// Package crew has the set of PEs on which a collection has members, and the spanning tree of only those.
package crew

import (
	"math/bits"
	"slices"

	"github.com/charmgo-hpc/charmgo/broadcast"
)

// Set is some of a job's PEs, with a bit for each. Nil is all of them.
type Set []uint64

const wordBits = 64

// None returns the empty Set for a job of so many PEs.
func None(pes int) Set { return make(Set, (pes+wordBits-1)/wordBits) }

// Has reports whether pe is in the set.
func (s Set) Has(pe int) bool { return s == nil || s[pe/wordBits]>>(pe%wordBits)&1 != 0 }

// Flip adds a PE that is not in the set, or removes one that is. Flips commute, so news of them may
// come in any order.
func (s *Set) Flip(pe, pes int) {
	if *s == nil {
		*s = None(pes)
		for each := range pes {
			s.flip(each)
		}
	}
	s.flip(pe)
	n := 0
	for _, word := range *s {
		n += bits.OnesCount64(word)
	}
	if n == pes {
		*s = nil
	}
}

func (s Set) flip(pe int) { s[pe/wordBits] ^= 1 << (pe % wordBits) }

// Of returns the set of the homes of n keys. It asks for no more once it has every PE.
func Of(pes int, n uint64, home func(key uint64) int) Set {
	s, missing := None(pes), pes
	for key := uint64(0); key < n && missing > 0; key++ {
		if pe := home(key); !s.Has(pe) {
			s.flip(pe)
			missing--
		}
	}
	if missing == 0 {
		return nil
	}
	return s
}

// After returns the next PE of the set after pe, going round. It reports false if there is no other.
func (s Set) After(pe, pes int) (next int, ok bool) {
	for step := 1; step < pes; step++ {
		if next := (pe + step) % pes; s.Has(next) {
			return next, true
		}
	}
	return 0, false
}

// Tree spans a Set and a root: first their processes, and then the PEs of each. For every PE it is
// the job's own tree.
type Tree struct {
	shape  broadcast.Tree
	layout broadcast.Layout
	root   int

	processes        [][]int // the PEs of each that has some, in order; nil for every PE
	rootProcess, top int     // the root's place in processes, and in its own
}

// NewTree returns the tree of a set. It takes time and memory for each PE of a set that is not nil.
func NewTree(shape broadcast.Tree, layout broadcast.Layout, s Set, root int) Tree {
	t := Tree{shape: shape, layout: layout, root: root}
	if s == nil {
		return t
	}
	var all []int
	for i, word := range s {
		if i == root/wordBits {
			word |= 1 << (root % wordBits)
		}
		for ; word != 0; word &= word - 1 {
			all = append(all, i*wordBits+bits.TrailingZeros64(word))
		}
	}
	for len(all) > 0 {
		n, _ := slices.BinarySearch(all, (all[0]/layout.PEsPerNode+1)*layout.PEsPerNode)
		t.processes = append(t.processes, all[:n])
		all = all[n:]
	}
	t.rootProcess, t.top, _ = t.find(root)
	return t
}

func (t *Tree) find(pe int) (process, place int, ok bool) {
	ppn := t.layout.PEsPerNode
	process, ok = slices.BinarySearchFunc(t.processes, pe/ppn, func(pes []int, node int) int { return pes[0]/ppn - node })
	if ok {
		place, ok = slices.BinarySearch(t.processes[process], pe)
	}
	return process, place, ok
}

// head returns the place of the PE that talks to the other processes.
func (t *Tree) head(process int) int { return t.top % len(t.processes[process]) }

// Parent returns the parent of pe, or -1 for the root. That of a PE outside the set is the root.
func (t *Tree) Parent(pe int) int {
	if t.processes == nil {
		return t.shape.PEParent(t.layout, pe, t.root)
	}
	process, place, ok := t.find(pe)
	switch {
	case !ok:
		return t.root
	case pe == t.root:
		return -1
	case place != t.head(process):
		pes := t.processes[process]
		return pes[t.shape.Parent(place, t.head(process), len(pes))]
	}
	parent := t.shape.Parent(process, t.rootProcess, len(t.processes))
	return t.processes[parent][t.head(parent)]
}

// Children returns the children of pe.
func (t *Tree) Children(pe int) (children []int) {
	if t.processes == nil {
		return t.shape.AppendPEChildren(nil, t.layout, pe, t.root)
	}
	process, place, ok := t.find(pe)
	if !ok {
		return nil
	}
	if place == t.head(process) {
		for _, child := range t.shape.AppendChildren(nil, process, t.rootProcess, len(t.processes)) {
			children = append(children, t.processes[child][t.head(child)])
		}
	}
	pes := t.processes[process]
	for _, child := range t.shape.AppendChildren(nil, place, t.head(process), len(pes)) {
		children = append(children, pes[child])
	}
	return children
}
