package deque

import (
	"math/rand/v2"
	"testing"
)

func TestDequeMatchesASliceAndShrinks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var d Deque[int]
	var model []int
	for i := 0; i < 20000 || len(model) > 0; i++ {
		var got, want int
		switch pick := r.IntN(6); {
		case i < 20000 && (pick > 1 || len(model) == 0):
			d.PushBack(i)
			model = append(model, i)
			got, want = d.At(len(model)/2), model[len(model)/2]
		case pick%2 == 0:
			got, want, model = d.PopFront(), model[0], model[1:]
		default:
			got, want, model = d.PopBack(), model[len(model)-1], model[:len(model)-1]
		}
		if got != want || d.Len() != len(model) {
			t.Fatalf("step %d: got %d with %d left, want %d with %d", i, got, d.Len(), want, len(model))
		}
	}
	if len(d.ring) > keep {
		t.Errorf("an empty deque keeps %d places", len(d.ring))
	}
}
