package directory

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAMapAgreesWithGos(t *testing.T) {
	for seed := range uint64(200) {
		var m Map[int]
		want, random := map[uint64]*int{}, rand.New(rand.NewPCG(seed, 0))
		for range 2000 {
			key := random.Uint64N(seed+1) << (seed % 57)
			if got := m.Get(key); got != want[key] {
				t.Fatalf("seed %d: key %d has the wrong value", seed, key)
			}
			if random.IntN(5) < 3 {
				want[key] = new(int)
				m.Put(key, want[key])
			} else if m.Take(key) != want[key] {
				t.Fatalf("seed %d: key %d gave up the wrong value", seed, key)
			} else {
				delete(want, key)
			}
		}
		var keys []uint64
		for key := range m.Sorted {
			keys = append(keys, key)
		}
		if m.Len() != len(want) || !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("seed %d: %d keys, which are %v", seed, m.Len(), keys)
		}
	}
}
