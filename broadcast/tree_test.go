package broadcast_test

import (
	"fmt"
	"math"
	"math/bits"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
)

var trees = map[string]broadcast.Tree{
	"chain":     broadcast.KAry(1),
	"binary":    broadcast.KAry(2),
	"4-ary":     broadcast.KAry(4),
	"flat":      broadcast.KAry(math.MaxInt),
	"hypercube": broadcast.Hypercube(),
}

// span walks a tree from its root, checks that it reaches each of n members
// once and that parents agree with children, and returns its depth.
func span(t *testing.T, root, n int, parent func(int) int, children func(int) []int) int {
	t.Helper()
	if p := parent(root); p != -1 {
		t.Fatalf("root %d of %d has parent %d", root, n, p)
	}
	depth := map[int]int{root: 0}
	deepest := 0
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		self := queue[0]
		for _, child := range children(self) {
			if _, again := depth[child]; again || child < 0 || child >= n || parent(child) != self {
				t.Fatalf("root %d of %d: %d has the bad child %d", root, n, self, child)
			}
			depth[child] = depth[self] + 1
			deepest = max(deepest, depth[child])
			queue = append(queue, child)
		}
	}
	if len(depth) != n {
		t.Fatalf("root %d reaches %d of %d", root, len(depth), n)
	}
	return deepest
}

func TestEveryRootSpansAllMembers(t *testing.T) {
	for name, tree := range trees {
		for n := 1; n <= 40; n++ {
			for root := range n {
				widest := 0
				depth := span(t, root, n,
					func(i int) int { return tree.Parent(i, root, n) },
					func(i int) []int {
						children := tree.AppendChildren(nil, i, root, n)
						widest = max(widest, len(children))
						return children
					})
				if widest != tree.FanOut(n) {
					t.Fatalf("%s of %d: the most children is %d, FanOut says %d", name, n, widest, tree.FanOut(n))
				}
				if name != "chain" && depth >= bits.Len(uint(n)) {
					t.Fatalf("%s of %d is %d deep", name, n, depth)
				}
			}
		}
	}
}

func TestNoProcessSendsMoreThanItsFanOut(t *testing.T) {
	for name, tree := range trees {
		for _, size := range [][2]int{{1, 1}, {1, 9}, {9, 1}, {3, 4}, {17, 6}} {
			l := broadcast.Layout{Nodes: size[0], PEsPerNode: size[1]}
			pes := l.Nodes * l.PEsPerNode
			for root := range pes {
				sent, total := make([]int, l.Nodes), 0
				span(t, root, pes,
					func(pe int) int { return tree.PEParent(l, pe, root) },
					func(pe int) []int {
						children := tree.AppendPEChildren([]int{-7}, l, pe, root)
						if children[0] != -7 {
							t.Fatal("AppendPEChildren changed what dst held")
						}
						for _, child := range children[1:] {
							if child/l.PEsPerNode != pe/l.PEsPerNode {
								sent[pe/l.PEsPerNode]++
								total++
							}
						}
						return children[1:]
					})
				for node, n := range sent {
					if n > tree.FanOut(l.Nodes) {
						t.Fatalf("%s %v root %d: process %d sends %d", name, l, root, node, n)
					}
				}
				if total != l.Nodes-1 {
					t.Fatalf("%s %v root %d: %d messages between processes", name, l, root, total)
				}
			}
		}
	}
}

func TestKAryRefusesNoChildren(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("KAry(0) did not panic")
		}
	}()
	broadcast.KAry(0)
}

func ExampleTree_AppendChildren() {
	fmt.Println(broadcast.KAry(2).AppendChildren(nil, 5, 5, 8))
	fmt.Println(broadcast.Hypercube().AppendChildren(nil, 0, 0, 8))
	// Output:
	// [6 7]
	// [4 2 1]
}
