package collective_test

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func ints(n int) []int { return make([]int, n) }

// someCalls is calls that all disagree with each other, by how an error names them. They are for 5 members.
var someCalls = map[string]func(c *ctx, opts []chare.Option){
	"Barrier": func(c *ctx, opts []chare.Option) { chare.Barrier(c, opts...) },
	"Arrive": func(c *ctx, opts []chare.Option) {
		chare.Arrive(c, chare.To(chare.ArrayOf[cell](c).At(0), idle), opts...)
	},
	"Contribute with Sum[int]": func(c *ctx, opts []chare.Option) {
		chare.Contribute(c, 1, chare.Sum[int](), chare.To(chare.ArrayOf[cell](c).At(0), ignore), opts...)
	},
	"Allreduce with Sum[int]":     func(c *ctx, opts []chare.Option) { chare.Allreduce(c, 1, chare.Sum[int](), opts...) },
	"AllreduceInto with Max[int]": func(c *ctx, opts []chare.Option) { chare.AllreduceInto(c, new(1), chare.Max[int](), opts...) },
	"AllreduceInto with Sum[[]int] and length 1": func(c *ctx, opts []chare.Option) {
		chare.AllreduceInto(c, new(ints(1)), chare.Sum[[]int](), opts...)
	},
	"AllreduceInto with Sum[[]int] and length 999": func(c *ctx, opts []chare.Option) {
		chare.AllreduceInto(c, new(ints(999)), chare.Sum[[]int](), opts...)
	},
	"AllreduceInto with Sum[[]int] and length 1000": func(c *ctx, opts []chare.Option) {
		chare.AllreduceInto(c, new(ints(1000)), chare.Sum[[]int](), opts...)
	},
	"Share[string] with root 0": func(c *ctx, opts []chare.Option) { chare.Share(c, 0, new("text"), opts...) },
	"Share[string] with root 4": func(c *ctx, opts []chare.Option) { chare.Share(c, 4, new("text"), opts...) },
	"Allgather[int]":            func(c *ctx, opts []chare.Option) { chare.Allgather(c, 1, opts...) },
	"Allgather[[]int]":          func(c *ctx, opts []chare.Option) { chare.Allgather(c, ints(1), opts...) },
	"Alltoall[[]int]":           func(c *ctx, opts []chare.Option) { chare.Alltoall(c, make([][]int, 5), opts...) },
	"ReduceScatter with Sum[[]int]": func(c *ctx, opts []chare.Option) {
		chare.ReduceScatter(c, make([][]int, 5), chare.Sum[[]int](), opts...)
	},
	"Scan with Sum[int]":   func(c *ctx, opts []chare.Option) { chare.Scan(c, 1, chare.Sum[int](), opts...) },
	"Exscan with Sum[int]": func(c *ctx, opts []chare.Option) { chare.Exscan(c, 1, chare.Sum[int](), opts...) },
	"Split":                func(c *ctx, opts []chare.Option) { chare.Split[cell](c, 0, 0, opts...) },
}

// The odd member comes after some rounds in which all agree, so that a team may stand. A timer holds off
// the report of a deadlock, which must not be needed.
func TestMembersThatDisagreeAbortWithBothCallsNamed(t *testing.T) {
	var usual, odd string
	var seed uint64
	body := onAll(5, func(_ *cell, c *ctx, key int) {
		var opts []chare.Option
		if seed%3 == 0 {
			opts = append(opts, chare.Over(chare.Split[cell](c, 0, -key)))
		}
		for range seed % 4 {
			chare.Allgather(c, "agreed", opts...)
		}
		c.After(time.Hour, chare.To(chare.Self[cell](c), tooLate))
		if key == int(seed%5) {
			someCalls[odd](c, opts)
		} else {
			someCalls[usual](c, opts)
		}
	})
	names := slices.Sorted(maps.Keys(someCalls))
	for _, usual = range names {
		for _, odd = range names {
			if usual == odd || slices.Contains([]string{"ArriveContribute with Sum[int]", "Contribute with Sum[int]Arrive"}, usual+odd) {
				continue
			}
			a, b := regexp.QuoteMeta(usual), regexp.QuoteMeta(odd)
			want := regexp.MustCompile(fmt.Sprintf("one called (%s, and another called %s|%[2]s, and another called %[1]s)$", a, b))
			for range 7 {
				seed++
				cfg := []charetest.Config{{PEs: 5}, {PEs: 2}, {PEs: 4, PEsPerNode: 2}, {PEs: 1}, {PEs: 3}, {PEs: 7}, {PEs: 3, PEsPerNode: 3}}[seed%7]
				if err := charetest.Simulate(cfg, seed, body); err == nil || !want.MatchString(err.Error()) {
					t.Fatalf("%s and %s, seed %d: %v", usual, odd, seed, err)
				}
			}
		}
	}
}

var tooLate = entry(func(_ *cell, c *ctx, _ none) { c.Abort(errors.New("nothing was noticed")) })

func TestMistakesAreNamed(t *testing.T) {
	type rows struct{ A, B []int }
	for name, each := range map[string]struct {
		work func(c *ctx, key int)
		want string
	}{
		"a root out of range": {func(c *ctx, _ int) { chare.Share(c, 3, new(1)) }, "Share was given root 3, but the ranks are 0 to 2"},
		"too few parts":       {func(c *ctx, _ int) { chare.Alltoall(c, ints(2)) }, "Alltoall was given 2 parts, but needs one for each of the 3 members"},
		"too many parts":      {func(c *ctx, _ int) { chare.ReduceScatter(c, ints(4), chare.Sum[int]()) }, "ReduceScatter was given 4 parts"},
		"a nil pointer":       {func(c *ctx, _ int) { chare.Share[int](c, 0, nil) }, "Share was given a nil pointer"},
		"a zero reducer":      {func(c *ctx, _ int) { chare.Scan(c, 1, chare.Reducer[int]{}) }, "use of a zero Reducer"},
		"a reducer of text":   {func(c *ctx, _ int) { chare.Exscan(c, "a", chare.Sum[string]()) }, `Sum\[string\] does not apply`},
		"a func":              {func(c *ctx, _ int) { chare.Allgather(c, func() {}) }, `func\(\)`},
		"an option":           {func(c *ctx, _ int) { chare.Barrier(c, chare.Priority(1)) }, "Priority does not apply to Barrier"},
		"another type":        {func(c *ctx, _ int) { chare.Split[int](c, 0, 0) }, "type is cell, not int"},
		"no color":            {func(c *ctx, _ int) { chare.Barrier(c, chare.Over(chare.Split[cell](c, -1, 0))) }, "Over was given a zero handle"},
		"lengths in a scan": {
			func(c *ctx, key int) { chare.Scan(c, ints(1+key/2), chare.Sum[[]int]()) },
			`one member's Scan disagrees with another's Scan: .* length [12] in one contribution and [12] in another`,
		},
		"lengths of a part": {
			func(c *ctx, key int) { chare.ReduceScatter(c, [][]int{nil, ints(key / 2), nil}, chare.Sum[[]int]()) },
			`one member's ReduceScatter disagrees with another's ReduceScatter: .* lengths differ`,
		},
		"lengths of a large part": {
			func(c *ctx, key int) {
				chare.ReduceScatter(c, [][]int{nil, ints(70_000 + key/2), nil}, chare.Sum[[]int]())
			},
			`one member's ReduceScatter disagrees with another's ReduceScatter: .* length 7000[01] in one contribution and 7000[01] in another`,
		},
		"large lengths that add up alike": {
			func(c *ctx, key int) {
				chare.AllreduceInto(c, &rows{ints(1000 + key/2), ints(1000 - key/2)}, chare.Sum[rows]())
			},
			`one called AllreduceInto with Sum.* bytes, and another called AllreduceInto .* slices of other lengths`,
		},
		"a rank in another's section": {func(c *ctx, key int) {
			section := chare.Split[cell](c, key/2, 0)
			chare.Share(c, 0, &section)
			chare.Rank(c, chare.Over(section))
		}, `cell\[2\] needs its rank in a Section that it is not in`},
	} {
		t.Run(name, func(t *testing.T) {
			fails(t, charetest.Config{PEs: 3}, onAll(3, func(_ *cell, c *ctx, key int) {
				chare.Allgather(c, "so that a team stands")
				each.work(c, key)
			}), each.want)
		})
	}
}

func TestOnlyAThreadedMemberMayCall(t *testing.T) {
	plain := entry(func(_ *cell, c *ctx, _ none) { chare.Barrier(c) })
	fails(t, charetest.Config{}, func(c *ctx) error {
		chare.NewGroup(c, plain, none{})
		chare.WaitQuiescence(c)
		return nil
	}, "Barrier waits, but this method is not threaded")
	fails(t, charetest.Config{}, func(c *ctx) error { chare.Allgather(c, 1); return nil }, "only an element .* can call Allgather")
	fails(t, charetest.Config{}, func(c *ctx) error { chare.Rank(c); return nil }, "only an element .* can call Rank")
}

func TestRankWaitsOnlyOverASection(t *testing.T) {
	plain := entry(func(_ *cell, c *ctx, _ none) {
		rank, size := chare.Rank(c)
		expect(c, "the rank and the size", [2]int{rank, size}, [2]int{3*c.Index()[0] + c.Index()[1], 6})
	})
	charetest.Run(t, charetest.Config{Seeds: 1}, func(c *ctx) error {
		chare.Finish(c, func() { chare.NewArray(c, chare.Shape{2, 3}, plain, none{}) })
		return nil
	})
}

func TestRanksNeedADenseArrayThatIsWhole(t *testing.T) {
	const advice = "make a Section of them, and pass it with Over"
	scan := threaded(func(_ *cell, c *ctx, _ none) { chare.Scan(c, 1, chare.Sum[int]()) })
	fails(t, charetest.Config{}, func(c *ctx) error {
		chare.Finish(c, func() { chare.Insert(c, chare.NewSparseArray[cell](c, chare.Shape{4}).At(0), scan, none{}) })
		return nil
	}, "Scan needs ranks, which the elements of a sparse array do not have", advice)
	fails(t, charetest.Config{}, onAll(4, func(_ *cell, c *ctx, key int) {
		chare.Allgather(c, "whole")
		if key == 2 {
			c.Destroy()
		} else {
			chare.Allgather(c, key)
		}
	}), "Allgather needs ranks, but the array has lost an element: 3 of its 4 have called it", advice)
}

func TestADeadlockNamesWhomACollectiveWaitsFor(t *testing.T) {
	for _, overSection := range []bool{false, true} {
		fails(t, charetest.Config{PEs: 4}, onAll(6, func(_ *cell, c *ctx, key int) {
			var opts []chare.Option
			if overSection {
				opts = append(opts, chare.Over(chare.Split[cell](c, 0, 0)))
			}
			chare.Alltoall(c, make([]string, 6), opts...)
			if key != 1 && key != 5 {
				chare.Alltoall(c, make([]string, 6), opts...)
			}
		}), "deadlock", `cell\[0\]\..* waits for Alltoall`, `reduction 2 of .* is unfinished, with 4 contributions; it waits for cell\[1\], cell\[5\]`)
	}
}

func TestDestroyDuringACollectiveAborts(t *testing.T) {
	fails(t, charetest.Config{}, onAll(4, func(_ *cell, c *ctx, key int) {
		chare.Barrier(c)
		if key == 0 {
			chare.ArrayOf[cell](c).Destroy(c)
		} else {
			chare.Barrier(c)
		}
	}), "the array was destroyed during reduction 2")
}
