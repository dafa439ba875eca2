package seed_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// The search is for the cheapest leaf of a random tree. That lies at the end of a long stem, whose
// side branches are poor but keep a PE busy. Only the simulator's one goroutine runs it.
var search struct {
	cheapest int64
	expanded int
}

const stem = 30

type branch struct {
	Seed  uint64
	Depth int
	Cost  int64
}

func (b branch) children() (all []branch) {
	r := rand.New(rand.NewPCG(b.Seed, 0))
	if b.Depth < stem {
		return []branch{{r.Uint64(), stem, 1e6}, {r.Uint64(), stem, 1e6}, {b.Seed + 1, b.Depth + 1, 1}}
	}
	for range 5 {
		all = append(all, branch{r.Uint64(), b.Depth + 1, b.Cost + 1 + r.Int64N(1000)})
	}
	return all
}

type searcher struct{}

func init() { chare.Entry((*searcher).Expand) }

func (*searcher) Expand(c *chare.Ctx, b branch) {
	c.Destroy()
	switch {
	case b.Cost >= search.cheapest:
	case b.Depth == stem+15:
		search.cheapest = b.Cost
	default:
		search.expanded++
		for _, child := range b.children() {
			chare.New(c, (*searcher).Expand, child, chare.Priority(child.Cost))
		}
	}
}

func expansions(t *testing.T, pes int, seed uint64) (expanded int, cheapest int64) {
	search.cheapest, search.expanded = math.MaxInt64, 0
	err := charetest.Simulate(charetest.Config{PEs: pes, PEsPerNode: pes}, seed, func(c *chare.Ctx) error {
		chare.New(c, (*searcher).Expand, branch{Seed: 3})
		chare.WaitQuiescence(c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return search.expanded, search.cheapest
}

func TestBranchAndBoundDoesLittleMoreWorkOnManyPEs(t *testing.T) {
	alone, want := expansions(t, 1, 1)
	var counts []int
	for seed := range uint64(3) {
		expanded, got := expansions(t, 8, seed)
		if got != want {
			t.Errorf("seed %d: the cheapest leaf costs %d, want %d", seed, got, want)
		}
		counts = append(counts, expanded)
	}
	if slices.Min(counts) > 2*alone { // some seeds make a PE so slow that all must wait for what it has
		t.Errorf("8 PEs expand %v nodes, and one %d", counts, alone)
	}
}
