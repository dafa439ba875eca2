package spans

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexAgreesWithAList(t *testing.T) {
	type entry struct {
		Span
		id uint64
	}
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() Span {
		start := random.Uint64N(200)
		return Span{start, start + random.Uint64N(30)}
	}
	var index Index[uint64]
	var list []entry // oldest first
	for id := uint64(1); id < 5000; id++ {
		if i := random.IntN(80); i < len(list) {
			index.Remove(list[i].Span, list[i].id)
			list = slices.Delete(list, i, i+1)
		} else {
			e := entry{draw(), id}
			index.Add(e.Span, e.id, e.id)
			list = append(list, e)
		}
		s, want := draw(), entry{}
		for _, e := range list {
			if e.Start <= s.Start && s.End <= e.End && (want.id == 0 || e.Start < want.Start) {
				want = e
			}
		}
		if got := index.Containing(s); got != want.id {
			t.Fatalf("%v is in span %d, want %d of %v", s, got, want.id, list)
		}
	}
}

func depth(n *node[int]) int {
	if n == nil {
		return 0
	}
	return 1 + max(depth(n.left), depth(n.right))
}

func TestSpansInOrderMakeAShallowTree(t *testing.T) {
	var index Index[int]
	for i := range uint64(1 << 13) {
		index.Add(Span{i / 2, i}, i, 0)
	}
	if got := depth(index.root); got > 80 { // about 30
		t.Errorf("the depth is %d", got)
	}
}
