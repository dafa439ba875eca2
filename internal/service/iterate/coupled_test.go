package iterate_test

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A swap has an array swap values with another, in each iteration i for which i%every is phase.
type swap struct{ peer, every, phase int }

func TestArraysThatWaitAtDifferentMomentsHalt(t *testing.T) {
	for name, models := range map[string][][]swap{
		"one fast and two slow": {{{1, 4, 0}, {2, 4, 2}}, {{0, 1, 0}}, {{0, 1, 0}}},
		"three pairs":           {{{1, 4, 0}}, {{0, 1, 0}}, {{3, 7, 3}}, {{2, 1, 0}}, {{5, 30, 0}}, {{4, 1, 0}}},
		"a chain, and a loner":  {{{1, 3, 0}}, {{0, 1, 0}, {2, 5, 1}}, {{1, 1, 0}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var wait time.Duration
			charetest.Run(t, charetest.Config{PEs: 3, Seeds: 10, MaxSteps: 5_000_000}, func(c ctx) error {
				arrays := make([]chare.Array[cell], len(models))
				for n := range arrays {
					arrays[n] = chare.NewArray(c, chare.Shape{2}, (*cell).Resume, none{})
				}
				for n, swaps := range models {
					chare.Broadcast(c, arrays[n], (*cell).Start, plan{Done: chare.NewFuture[none](c).Callback(), Step: each(func(_ *cell, c ctx, i int) bool {
						for _, with := range swaps {
							if i%with.every == with.phase {
								ch := chare.NewChannel[int](c, arrays[with.peer].At(index(c)), 0)
								ch.Send(c, i)
								ch.Recv(c)
							}
						}
						return true
					})})
				}
				wait += 170 * time.Microsecond
				nap(c, wait)
				return chare.Checkpoint(c, t.TempDir(), 0)
			})
		})
	}
}

func TestStepsThatWaitForLoopsOfTheirOwnHalt(t *testing.T) {
	var wait time.Duration
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 10, MaxSteps: 5_000_000}, func(c ctx) error {
		for _, iterations := range []int{6, 6} {
			inner, solve := chare.NewArray(c, chare.Shape{2}, (*cell).Resume, none{}), times(iterations)
			loop(c, 1, each(func(_ *cell, c ctx, _ int) bool {
				done := chare.NewFuture[none](c)
				chare.Broadcast(c, inner, (*cell).Start, plan{solve, done.Callback()})
				done.Get(c)
				return true
			}))
		}
		wait += 170 * time.Microsecond
		nap(c, wait)
		return chare.Checkpoint(c, t.TempDir(), 0)
	})
}
