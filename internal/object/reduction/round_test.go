package reduction_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

func TestCountsKeepEachStreamsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var counts reduction.Counts
	want := map[reduction.Stream]uint64{}
	for range 3000 {
		s := reduction.Stream{Section: random.Uint64N(3), Tag: random.Int64N(200) - 100}
		next := counts.Next(s, 7)
		if *next != 7+want[s] {
			t.Fatalf("the count in %v is %d, want %d", s, *next, 7+want[s])
		}
		*next++
		want[s]++
	}
	if len(counts) != len(want) {
		t.Errorf("%d counts for %d streams", len(counts), len(want))
	}
}

func TestANewCountMovesFewOthers(t *testing.T) {
	const tags = 1024
	var counts reduction.Counts
	moved := 0
	for tag := range int64(tags) {
		before := slices.Clone(counts)
		counts.Next(reduction.Stream{Tag: -tag}, 0)
		for i := range before {
			if counts[i] != before[i] {
				moved++
			}
		}
	}
	if moved > 10*tags {
		t.Errorf("%d tags in falling order moved %d counts", tags, moved)
	}
}
