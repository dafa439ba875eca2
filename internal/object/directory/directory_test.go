package directory

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

func array(serial uint64) ident.ID { return ident.MakeID(ident.ClassArray, 0, serial) }

func TestACacheNeverGivesAWrongRoute(t *testing.T) {
	cache, random := NewCache[int](), rand.New(rand.NewPCG(1, 2))
	if cache.Slot(ident.Ref{}).Ref == (ident.Ref{}) {
		t.Error("the zero Ref has a route, so a send to it would not be refused")
	}
	truth, hits := map[ident.Ref]Route[int]{}, 0
	for range 100_000 {
		r := ident.Ref{ID: array(random.Uint64N(3)), Key: random.Uint64N(200)}
		switch random.IntN(3) {
		case 0:
			truth[r] = Route[int]{r, new(int), random.IntN(8)}
			cache.Put(truth[r])
		case 1:
			delete(truth, r)
			cache.Drop(r)
		}
		if got := *cache.Slot(r); got.Ref == r {
			hits++
			if got != truth[r] {
				t.Fatalf("the route is %v, want %v", got, truth[r])
			}
		}
	}
	if hits == 0 {
		t.Error("it never had a route")
	}
}

func TestACacheGrowsToHoldTheRoutesInUse(t *testing.T) {
	for _, stride := range []uint64{1, 64, 1 << 20, 1_000_003} {
		cache, misses := NewCache[int](), 0
		for range 2000 {
			misses = 0
			for i := range uint64(128) {
				if r := (ident.Ref{ID: array(1 + i%2), Key: i / 2 * stride}); cache.Slot(r).Ref != r {
					misses++
					cache.Put(Route[int]{Ref: r})
				}
			}
		}
		if misses > 128/16 || len(cache.routes) > 1<<maxCacheBits {
			t.Errorf("with a stride of %d, %d of 128 routes still miss, in a cache of %d", stride, misses, len(cache.routes))
		}
	}
}

func TestAChareThatKeepsMovingDoesNotGrowTheCache(t *testing.T) {
	cache := NewCache[int]()
	for pe := range 1000 {
		cache.Put(Route[int]{Ref: ident.Ref{ID: array(1), Key: 7}, PE: pe})
	}
	if len(cache.routes) != 1<<firstCacheBits {
		t.Errorf("one route takes a cache of %d", len(cache.routes))
	}
}

func TestEachKeyHasOneHome(t *testing.T) {
	const pes, ppn = 6, 2
	for placement := ident.Hashed; placement <= ident.FirstCustom; placement++ {
		for _, size := range []uint64{1, 5, 6, 20} {
			if placement == ident.PerNode {
				size = pes / ppn
			}
			homes := NewHomes(Layout{placement, size, pes, ppn, 3, func(key uint64) int { return int(key * key % pes) }})
			all := 0
			for pe := range pes {
				keys := slices.Collect(homes.Keys(pe))
				all += len(keys)
				counted := placement != ident.Hashed && placement != ident.FirstCustom
				if counted && homes.Count(pe) != len(keys) || slices.ContainsFunc(keys, func(key uint64) bool { return homes.Of(key) != pe }) {
					t.Errorf("placement %d of %d keys gives PE %d %v, and counts %d", placement, size, pe, keys, homes.Count(pe))
				}
			}
			if all != int(size) {
				t.Errorf("placement %d gives homes to %d of %d keys", placement, all, size)
			}
		}
	}
}
