// Package broadcast computes the spanning trees that broadcasts travel down
// and reductions travel up.
//
// A tree is pure arithmetic: any member finds its parent and children, for
// any root, without a table or a message. A tree over PEs spans the processes
// first and then the PEs of each, so a message enters every process once.
package broadcast

import (
	"fmt"
	"math/bits"
)

// Tree is a shape of spanning tree. The zero Tree is the hypercube.
type Tree struct {
	k int // 0 for the hypercube
}

// KAry returns the tree in which a member has at most k children.
// It panics if k is less than 1.
func KAry(k int) Tree {
	if k < 1 {
		panic(fmt.Sprintf("broadcast: a fan-out of %d is less than 1", k))
	}
	return Tree{k}
}

// Hypercube returns the binomial tree: n members are reached in log2(n)
// rounds, and the root sends in each of them.
func Hypercube() Tree { return Tree{} }

// FanOut returns the most children that any of n members has.
func (t Tree) FanOut(n int) int {
	switch {
	case n <= 1:
		return 0
	case t.k == 0:
		return bits.Len(uint(n - 1))
	}
	return min(t.k, n-1)
}

// Parent returns the parent of self among members 0 to n-1, or -1 at the root.
func (t Tree) Parent(self, root, n int) int {
	d := distance(self, root, n)
	switch {
	case d == 0:
		return -1
	case t.k == 0:
		return member(d&(d-1), root, n)
	}
	return member((d-1)/t.k, root, n)
}

// AppendChildren appends the children of self among members 0 to n-1 to dst,
// in the order to send to them: the deepest subtree first.
func (t Tree) AppendChildren(dst []int, self, root, n int) []int {
	d := distance(self, root, n)
	if t.k == 0 {
		dimensions := bits.TrailingZeros(uint(d))
		for i := min(dimensions, t.FanOut(n)) - 1; i >= 0; i-- {
			if child := d + 1<<i; child < n {
				dst = append(dst, member(child, root, n))
			}
		}
		return dst
	}
	k := min(t.k, n)
	for child := d*k + 1; child <= d*k+k && child < n; child++ {
		dst = append(dst, member(child, root, n))
	}
	return dst
}

// distance renumbers the members so that the root is 0.
func distance(self, root, n int) int {
	if self < root {
		return self - root + n
	}
	return self - root
}

// member undoes distance.
func member(d, root, n int) int {
	if d >= n-root {
		return d - (n - root)
	}
	return d + root
}

// Layout says where PEs live: PE p is in process p/PEsPerNode.
type Layout struct{ Nodes, PEsPerNode int }

// PEParent returns the parent of pe in the tree over all PEs, or -1 at rootPE.
//
// In each process, the PE in the same position as rootPE talks to the other
// processes, so trees with different roots share that work among the PEs.
func (t Tree) PEParent(l Layout, pe, rootPE int) int {
	n := l.PEsPerNode
	node, lane, head := pe/n, pe%n, rootPE%n
	if lane != head {
		return node*n + t.Parent(lane, head, n)
	}
	if parent := t.Parent(node, rootPE/n, l.Nodes); parent >= 0 {
		return parent*n + head
	}
	return -1
}

// AppendPEChildren appends the children of pe in the tree over all PEs to
// dst: first those in other processes, then those in its own.
func (t Tree) AppendPEChildren(dst []int, l Layout, pe, rootPE int) []int {
	n := l.PEsPerNode
	node, lane, head := pe/n, pe%n, rootPE%n
	i := len(dst)
	if lane == head {
		for dst = t.AppendChildren(dst, node, rootPE/n, l.Nodes); i < len(dst); i++ {
			dst[i] = dst[i]*n + head
		}
	}
	for dst = t.AppendChildren(dst, lane, head, n); i < len(dst); i++ {
		dst[i] += node * n
	}
	return dst
}
