package wave

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// Each wave of a random tree ends once, with every answer in it, and only after the last.
func TestTheRootHearsEveryAnswerOnce(t *testing.T) {
	type answer struct {
		to     int
		values []int
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		counts := make([]Count[[]int], 1+random.IntN(20))
		var inTransit []answer
		var results [][]int
		for pe := range counts {
			counts[pe] = Count[[]int]{
				Parent: -1,
				Merge:  func(sum *[]int, part []int) { *sum = append(*sum, part...) },
				Up:     func(parent int, sum []int) { inTransit = append(inTransit, answer{parent, sum}) },
				Done:   func(sum []int) { results = append(results, sum) },
			}
			if pe > 0 {
				counts[pe].Parent = random.IntN(pe)
				counts[counts[pe].Parent].Children++
			}
		}
		for range 3 {
			var want []int
			answerOn := func(pe int) {
				inTransit = append(inTransit, answer{pe, []int{len(want)}})
				want = append(want, len(want))
			}
			for pe := range counts {
				if random.IntN(4) == 0 {
					counts[pe].Expect()
					answerOn(pe)
				}
				answerOn(pe)
			}
			results = nil
			for len(inTransit) > 0 {
				if len(results) > 0 {
					t.Fatalf("seed %d: the wave ended with %d answers in transit", seed, len(inTransit))
				}
				i := random.IntN(len(inTransit))
				next := inTransit[i]
				inTransit = slices.Delete(inTransit, i, i+1)
				counts[next.to].Add(next.values)
			}
			if len(results) != 1 || !slices.Equal(slices.Sorted(slices.Values(results[0])), want) {
				t.Fatalf("seed %d: the root got %v, want %v once", seed, results, want)
			}
		}
	}
}
