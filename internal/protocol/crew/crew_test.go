package crew

import (
	"math/rand/v2"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
)

func TestATreeSpansItsSetAndNoOtherPE(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		layout := broadcast.Layout{Nodes: 1 + random.IntN(40), PEsPerNode: 1 + random.IntN(6)}
		shape := []broadcast.Tree{broadcast.Hypercube(), broadcast.KAry(1), broadcast.KAry(3)}[random.IntN(3)]
		pes := layout.Nodes * layout.PEsPerNode
		set, root := Of(pes, random.Uint64N(uint64(4*pes)), func(uint64) int { return random.IntN(pes) }), random.IntN(pes)
		tree, reached, entered := NewTree(shape, layout, set, root), map[int]int{}, map[int]int{}
		var walk func(pe, parent int)
		walk = func(pe, parent int) {
			reached[pe]++
			if parent < 0 || parent/layout.PEsPerNode != pe/layout.PEsPerNode {
				entered[pe/layout.PEsPerNode]++
			}
			children := tree.Children(pe)
			if tree.Parent(pe) != parent || entered[pe/layout.PEsPerNode] != 1 || len(children) > shape.FanOut(layout.Nodes)+shape.FanOut(layout.PEsPerNode) {
				t.Fatalf("%+v: PE %d is a child of %d, and has the parent %d and the children %v", tree, pe, parent, tree.Parent(pe), children)
			}
			for _, child := range children {
				walk(child, pe)
			}
		}
		walk(root, -1)
		for pe := range pes {
			if in := set.Has(pe) || pe == root; in && reached[pe] != 1 || !in && (reached[pe] != 0 || tree.Parent(pe) != root) {
				t.Fatalf("%+v: PE %d was reached %d times", tree, pe, reached[pe])
			}
		}
	}
}

func TestFlipsLeadFromEveryPEAndBack(t *testing.T) {
	const pes = 70
	var s Set
	s.Flip(69, pes)
	s.Flip(0, pes)
	if next, ok := s.After(68, pes); s.Has(69) || !s.Has(64) || next != 1 || !ok {
		t.Errorf("%b has %d after 68", s, next)
	}
	s.Flip(69, pes)
	s.Flip(0, pes)
	if _, ok := None(pes).After(3, pes); s != nil || ok {
		t.Errorf("every PE is %b, and the empty set has a PE: %v", s, ok)
	}
}
