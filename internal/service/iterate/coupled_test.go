package iterate_test

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A swap has an array swap values with another, in each iteration i for which i%every is phase.
type swap struct{ peer, every, phase int }

// with swaps a value with the running element's like in the peer array, if iteration i is one for that.
func (s swap) with(c ctx, arrays []chare.Array[cell], i int) {
	if i%s.every == s.phase {
		ch := chare.NewChannel[int](c, arrays[s.peer].At(index(c)), 0)
		ch.Send(c, i)
		ch.Recv(c)
	}
}

// startForEver has an array's elements call f in each iteration of an endless loop.
func startForEver(c ctx, a chare.Array[cell], f func(c ctx, i int)) {
	chare.Broadcast(c, a, (*cell).Start, plan{Done: chare.NewFuture[none](c).Callback(), Step: each(func(_ *cell, c ctx, i int) bool {
		f(c, i)
		return true
	})})
}

// checkpointEverLater starts some loops under each seed, and takes a checkpoint a step later each time.
func checkpointEverLater(t *testing.T, seeds int, step time.Duration, start func(c ctx)) {
	var wait time.Duration
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: seeds, MaxSteps: 5_000_000}, func(c ctx) error {
		start(c)
		wait += step
		nap(c, wait)
		return chare.Checkpoint(c, t.TempDir(), 0)
	})
}

func TestArraysThatWaitAtDifferentMomentsHalt(t *testing.T) {
	for name, models := range map[string][][]swap{
		"one fast and two slow": {{{1, 4, 0}, {2, 4, 2}}, {{0, 1, 0}}, {{0, 1, 0}}},
		"three pairs":           {{{1, 4, 0}}, {{0, 1, 0}}, {{3, 7, 3}}, {{2, 1, 0}}, {{5, 30, 0}}, {{4, 1, 0}}},
		"two slow pairs":        {{{1, 150, 0}}, {{0, 1, 0}}, {{3, 150, 0}}, {{2, 1, 0}}},
		"a chain, and a loner":  {{{1, 3, 0}}, {{0, 1, 0}, {2, 5, 1}}, {{1, 1, 0}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			checkpointEverLater(t, 10, 170*time.Microsecond, func(c ctx) {
				arrays := make([]chare.Array[cell], len(models))
				for n := range arrays {
					arrays[n] = chare.NewArray(c, chare.Shape{2}, (*cell).Resume, none{})
				}
				for n, swaps := range models {
					startForEver(c, arrays[n], func(c ctx, i int) {
						for _, s := range swaps {
							s.with(c, arrays, i)
						}
					})
				}
			})
		})
	}
}

// Any element of a sparse array may be a child that has yet to catch up, but here none is.
func TestASparseArrayWaitsLongForAnother(t *testing.T) {
	checkpointEverLater(t, 6, 500*time.Microsecond, func(c ctx) {
		arrays := make([]chare.Array[cell], 2)
		for n := range arrays {
			arrays[n] = chare.NewSparseArray[cell](c, chare.Shape{2})
			chare.Insert(c, arrays[n].At(0), (*cell).Resume, none{})
			chare.Insert(c, arrays[n].At(1), (*cell).Resume, none{})
			arrays[n].DoneInserting(c)
		}
		for n, s := range []swap{{1, 1, 0}, {0, 100, 0}} {
			startForEver(c, arrays[n], func(c ctx, i int) {
				chare.Allreduce(c, i, chare.Max[int]())
				if index(c) == 0 {
					s.with(c, arrays, i)
				}
			})
		}
	})
}

// Element 1 waits for nobody, so element 0 needs more iterations of the other array than the limit to catch up.
func TestIterationsThatHelpAnElementToCatchUpHaveNoLimit(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 2, MaxSteps: 5_000_000}, func(c ctx) error {
		var ran [2]int
		signals := make([]chare.Future[none], 12)
		for i := range signals {
			signals[i] = chare.NewFuture[none](c)
		}
		loop(c, 2, each(func(_ *cell, c ctx, i int) bool {
			if index(c) == 0 {
				signals[i].Get(c)
			}
			ran[index(c)]++
			return i+1 < len(signals)
		}))
		for ran[1] < len(signals) {
			nap(c, time.Microsecond)
		}
		loop(c, 1, each(func(_ *cell, c ctx, i int) bool {
			if i%100 == 99 {
				signals[i/100].Callback().Send(c, none{})
			}
			return true
		}))
		return chare.Checkpoint(c, t.TempDir(), 0)
	})
}

func TestAnArrayHaltsThoughEachIterationHasABirth(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		a, born := chare.NewSparseArray[cell](c, chare.Shape{1 << 20}), 0
		chare.Insert(c, a.At(0), (*cell).Start, plan{Done: chare.NewFuture[none](c).Callback(), Step: each(func(e *cell, c ctx, i int) bool {
			chare.Allreduce(c, i, chare.Max[int]())
			if index(c) == 0 {
				born++
				chare.Insert(c, a.At(born), (*cell).Start, e.plan)
			} else if i == 2 {
				c.Destroy()
			}
			return true
		})})
		a.DoneInserting(c)
		for range 3 {
			for goal := born + 5; born < goal; {
				nap(c, 10*time.Microsecond)
			}
			if err := chare.Checkpoint(c, dir, 0); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestStepsThatWaitForLoopsOfTheirOwnHalt(t *testing.T) {
	checkpointEverLater(t, 10, 170*time.Microsecond, func(c ctx) {
		for range 2 {
			inner, solve := chare.NewArray(c, chare.Shape{2}, (*cell).Resume, none{}), times(6)
			loop(c, 1, each(func(_ *cell, c ctx, _ int) bool {
				done := chare.NewFuture[none](c)
				chare.Broadcast(c, inner, (*cell).Start, plan{solve, done.Callback()})
				done.Get(c)
				return true
			}))
		}
	})
}
