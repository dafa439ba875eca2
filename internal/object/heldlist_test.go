package object

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAHeldListIsInStableOrderOfPriority(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var list heldList
	var want []*heldMessage
	for range 300 {
		for range random.IntN(6) {
			m := &heldMessage{Priority: random.Int64N(9) - 4}
			list.add(m)
			want = append(want, m)
		}
		slices.SortStableFunc(want, func(a, b *heldMessage) int { return cmp.Compare(a.Priority, b.Priority) })
		if !slices.Equal(list.inOrder(), want) {
			t.Fatalf("the order is wrong with %d messages", len(want))
		}
		for range min(random.IntN(5), len(want)) {
			i := random.IntN(len(want))
			list.remove(want[i])
			want = slices.Delete(want, i, i+1)
		}
	}
}

func TestRemovingAHeldMessageMovesNoLaterOne(t *testing.T) {
	var list heldList
	for range 100 {
		list.add(new(heldMessage))
	}
	last := &list.messages[99]
	list.remove(list.messages[2])
	if &list.messages[98] != last {
		t.Error("the last message has moved")
	}
}
