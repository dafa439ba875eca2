package minheap

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHeapMatchesAStableSort(t *testing.T) {
	type pair struct {
		key   int64
		value int
	}
	r := rand.New(rand.NewPCG(1, 2))
	var h Heap[int]
	var model []pair
	for i := range 5000 {
		if len(model) == 0 || r.IntN(5) < 2+i/500%2 {
			p := pair{r.Int64N(9) - 4, i}
			h.Push(p.key, p.value)
			model = append(model, p)
			continue
		}
		slices.SortStableFunc(model, func(a, b pair) int { return cmp.Compare(a.key, b.key) })
		least := h.Min()
		if key, value := h.Pop(); (pair{key, value}) != model[0] || least != key || h.Len() != len(model)-1 {
			t.Fatalf("step %d: popped %d with key %d, want %v", i, value, key, model[0])
		}
		model = model[1:]
	}
}

func TestAValueThatIsReturnedKeepsItsTurn(t *testing.T) {
	var h Heap[string]
	place := h.Push(1, "second")
	turn := h.Take()
	h.Push(1, "third")
	h.PushFirst(1, "first")
	*h.Ref(place) += " again"
	h.Return(turn)
	var got []string
	for h.Len() > 0 {
		_, v := h.Pop()
		got = append(got, v)
	}
	if want := []string{"first", "second again", "third"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
