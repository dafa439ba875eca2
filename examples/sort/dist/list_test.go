package dist_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/examples/sort/dist"
)

// descending shares its compiled code with int, and must not share its entries.
type descending int

func reversed(a, b descending) int { return cmp.Compare(b, a) }

func init() {
	dist.Register(cmp.Compare[int])
	dist.Register(reversed)
	chare.Entry((*busy).Spin)
}

// A busy chare keeps the job from ever being quiescent.
type busy struct{}

func (*busy) Spin(c *chare.Ctx, _ chare.None) {
	chare.Send(c, chare.Self[busy](c), (*busy).Spin, chare.None{})
}

func sorts[E comparable](c *chare.Ctx, parts [][]E, compare func(a, b E) int) error {
	list := dist.NewList[E](c, len(parts))
	for i, items := range parts {
		list.Append(c, i, items)
	}
	list.Sort(c)
	list.Sort(c)
	var got []E
	for i := range parts {
		got = append(got, list.Part(c, i)...)
	}
	list.Destroy(c)
	if want := slices.SortedFunc(slices.Values(slices.Concat(parts...)), compare); !slices.Equal(got, want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func TestSort(t *testing.T) {
	for seed := range 40 {
		up := rapid.SliceOfN(rapid.SliceOf(rapid.IntRange(0, 9)), 1, 7).Example(seed)
		down := rapid.SliceOfN(rapid.SliceOf(rapid.Make[descending]()), 1, 7).Example(seed)
		err := charetest.Simulate(charetest.Config{Migrate: 0.2}, uint64(seed), func(c *chare.Ctx) error {
			chare.New(c, (*busy).Spin, chare.None{})
			return cmp.Or(sorts(c, up, cmp.Compare), sorts(c, down, reversed))
		})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestUnregisteredType(t *testing.T) {
	err := chare.Run(chare.Config{PEs: 1}, func(c *chare.Ctx) error {
		dist.NewList[bool](c, 1)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "dist.Register[bool]") {
		t.Errorf("got %v, want the line to add", err)
	}
}
