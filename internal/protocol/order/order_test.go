package order

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

var origins = rapid.SampledFrom([]uint64{0, 1<<31 - 3, 1<<32 - 3, math.MaxInt64 - 3})

func TestLogMatchesItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		origin, n := origins.Draw(t, "origin"), rapid.IntRange(1, 40).Draw(t, "entries")
		numbers := make([]int, n)
		for i := range numbers {
			numbers[i] = i
		}
		var log Log[int]
		log.StartAt(origin)
		arrived, first, end := make([]bool, n+1), 0, 0
		for _, i := range rapid.Permutation(numbers).Draw(t, "order") {
			log.Add(origin+uint64(i), i)
			for arrived[i] = true; arrived[end]; {
				end++
			}
			trim := rapid.IntRange(0, end).Draw(t, "trim") // a late order may be for less than the last
			log.Trim(origin + uint64(trim))
			if first = max(first, trim); log.First() != origin+uint64(first) || log.End() != origin+uint64(end) {
				t.Fatalf("the log spans %d to %d, want %d to %d", log.First()-origin, log.End()-origin, first, end)
			}
			for i := first; i < end; i++ {
				if got := *log.At(origin + uint64(i)); got != i {
					t.Fatalf("entry %d is %d", i, got)
				}
			}
		}
		if log.entries.Len() != end-first || len(log.input.early) > 0 {
			t.Fatalf("it keeps %d entries for %d, and %d early ones", log.entries.Len(), end-first, len(log.input.early))
		}
	})
}
