package collectives_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// truancy has all members contribute to some reductions, and then all but a few to one more.
type truancy struct {
	scope
	Tag, Before int
	Absent      []int
	Waits       bool
}

var (
	ignore     = entry(func(*cell, *ctx, int) {})
	playTruant = threaded(func(_ *cell, c *ctx, t truancy) {
		for step := range t.Before {
			chare.Allreduce(c, 1, chare.Sum[int](), t.options(t.Tag*(1+step))...)
		}
		switch {
		case slices.Contains(t.Absent, c.Index()[0]):
		case t.Waits:
			chare.Allreduce(c, 1, chare.Sum[int](), t.options(t.Tag)...)
		default:
			chare.Contribute(c, 1, chare.Sum[int](), chare.To(t.Array.At(0), ignore), t.options(t.Tag)...)
		}
	})
)

func TestADeadlockNamesTheMembersThatHaveNotContributed(t *testing.T) {
	inArray := func(t truancy) func(*ctx) {
		return func(c *ctx) {
			t.Array = chare.NewArray(c, chare.Shape{12}, idle, none{})
			chare.Broadcast(c, t.Array, playTruant, t)
		}
	}
	inSection := func(t truancy, dead ...int) func(*ctx) {
		return func(c *ctx) {
			t.Array = chare.NewArray(c, chare.Shape{12}, idle, none{})
			t.Section = sectionOf(c, t.Array, 9, 1, 4, 10, 6)
			for _, i := range dead {
				chare.Send(c, t.Array.At(i), die, none{})
			}
			chare.WaitQuiescence(c)
			chare.Broadcast(c, t.Section, playTruant, t)
		}
	}
	for want, start := range map[string]func(*ctx){
		"reduction 3 of the cell elements is unfinished, with 10 contributions; it waits for cell[2], cell[11]":             inArray(truancy{Before: 2, Absent: []int{11, 2}}),
		"with tag 5 is unfinished, with 11 contributions; it waits for cell[7]":                                             inArray(truancy{Tag: 5, Before: 40, Absent: []int{7}, Waits: true}),
		"with 4 contributions; it waits for 8 members: cell[1], cell[3], cell[4], cell[5], cell[8] and 3 more":              inArray(truancy{Absent: []int{1, 3, 4, 5, 8, 9, 10, 11}}),
		"in a section with tag 2 is unfinished, with 3 contributions; it waits for cell[4], cell[9]":                        inSection(truancy{Tag: 2, Before: 40, Absent: []int{0, 4, 9}, Waits: true}),
		"reduction 1 of the cell elements in a section is unfinished, with 3 contributions; it waits for cell[1], cell[10]": inSection(truancy{Absent: []int{1}}, 10),
		"reduction 1 of the cell elements is unfinished, with 3 contributions; it waits for cell[2]": func(c *ctx) {
			chare.NewGroup(c, playTruant, truancy{Absent: []int{2}, Waits: true})
		},
		"reduction 1 of the cell elements is unfinished, with 1 contributions; it waits for cell[1]": func(c *ctx) {
			chare.NewNodeGroup(c, playTruant, truancy{Absent: []int{1}, Waits: true})
		},
	} {
		for seed := range uint64(4) {
			err := charetest.Simulate(charetest.Config{PEs: 4, PEsPerNode: 2, Migrate: 0.3}, seed, func(c *ctx) error {
				start(c)
				chare.NewFuture[none](c).Get(c)
				return nil
			})
			if err == nil || !strings.Contains(err.Error()+"\n", want+"\n") {
				t.Errorf("seed %d: got %v\nwant %s", seed, err, want)
			}
		}
	}
}
