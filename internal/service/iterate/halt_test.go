package iterate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func nap(c ctx, d time.Duration) { chare.NewFuture[none](c).GetWithin(c, d) }

// few is simulate with fewer seeds, since checkpoints are slow.
func few(t *testing.T, body func(c ctx, dir string) error) {
	t.Helper()
	for _, migrate := range []float64{0, 0.3} {
		charetest.Run(t, charetest.Config{PEs: 3, Seeds: 3, Migrate: migrate, MaxSteps: 5_000_000}, func(c ctx) error { return body(c, t.TempDir()) })
	}
}

// watcher is an element that tells when it is saved.
type watcher struct{}

var onSave func()

func init() { chare.Entry((*watcher).Init) }

func (*watcher) Init(ctx, none)               {}
func (*watcher) UnmarshalBinary([]byte) error { return nil }

func (*watcher) MarshalBinary() ([]byte, error) {
	onSave()
	return nil, nil
}

// saveAnd takes a checkpoint, and calls f while it is written.
func saveAnd(c ctx, dir string, f func()) error {
	onSave = f
	chare.New(c, (*watcher).Init, none{}, chare.OnPE(0))
	return chare.Checkpoint(c, dir, 0)
}

func TestEachArrayHaltsAfterItsForemostIteration(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		var ran [2][4]int
		stop := false
		counting := func(n int) step {
			return each(func(_ *cell, c ctx, i int) bool {
				ran[n][index(c)] = i + 1
				for range 10 * n * index(c) {
					chare.Call(c, chare.Self[cell](c), (*cell).Echo, i).Get(c)
				}
				return !stop
			})
		}
		_, first := loop(c, 4, counting(0))
		_, second := loop(c, 4, counting(1))
		for ran[1][0] < ran[1][3]+3 {
			nap(c, 10*time.Microsecond)
		}
		saved := ran
		err := saveAnd(c, dir, func() { saved, stop = ran, true })
		for _, counts := range saved {
			if slices.Min(counts[:]) != slices.Max(counts[:]) {
				t.Errorf("saved after the iterations %v", saved)
			}
		}
		first.Get(c)
		second.Get(c)
		if ran[0][0] != saved[0][0]+1 {
			t.Errorf("saved after %v, and ended after %v", saved, ran)
		}
		return err
	})
}

func init() { chare.Callable((*cell).Echo) }

func (*cell) Echo(_ ctx, i int) int { return i }

func TestOtherArraysRunOnlyUntilAStepIsFree(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		signal, begun, ran, stop := chare.NewFuture[none](c), false, 0, false
		loop(c, 1, each(func(_ *cell, c ctx, _ int) bool {
			begun = true
			signal.Get(c)
			return false
		}))
		for !begun {
			nap(c, time.Microsecond)
		}
		halted := 0
		_, done := loop(c, 1, each(func(_ *cell, c ctx, i int) bool {
			ran++
			if i == 300 {
				signal.Callback().Send(c, none{})
			}
			return !stop
		}))
		err := saveAnd(c, dir, func() { halted, stop = ran, true })
		done.Get(c)
		if halted != 301 {
			t.Errorf("the other array was saved after %d iterations", halted)
		}
		return err
	})
}

func TestAStepThatStillWaitsIsAnErrorAndAllGoOn(t *testing.T) {
	for _, others := range []int{0, 1} {
		few(t, func(c ctx, dir string) error {
			signal, waits, stop := chare.NewFuture[none](c), false, false
			a, done := loop(c, 3, each(func(_ *cell, c ctx, i int) bool {
				if i == 2 && index(c) == 1 {
					waits = true
					signal.Get(c)
				}
				return chare.Allreduce(c, i, chare.Max[int]()) < 5
			}))
			for !waits {
				nap(c, 10*time.Microsecond)
			}
			for range others {
				loop(c, 1, each(func(*cell, ctx, int) bool { return !stop }))
			}
			err := chare.Checkpoint(c, dir, 0)
			if text := fmt.Sprint(err); !strings.Contains(text, "cell[1].Step waits for a Future") || strings.Contains(text, "ran 1000 further iterations") != (others > 0) {
				t.Errorf("got %v", err)
			}
			stop = true
			signal.Callback().Send(c, none{})
			done.Get(c)
			wantRuns(t, c, a, 3, func(int) []int { return upTo(6) })
			return chare.Checkpoint(c, dir, 0)
		})
	}
}

// A child counts from 0, so it cannot reach the others' iteration without them.
func TestAnArrayHaltsWithElementsThatWereBornInItsLoop(t *testing.T) {
	for _, test := range []struct{ others, born int }{{0, 5}, {1, 5}, {0, 0}} {
		few(t, func(c ctx, dir string) error {
			done, members, stop := chare.NewFuture[none](c), 0, false
			a := chare.NewSparseArray[cell](c, chare.Shape{4})
			chare.Insert(c, a.At(0), (*cell).Start, plan{Done: done.Callback(), Step: each(func(e *cell, c ctx, i int) bool {
				all := chare.Allreduce(c, struct{ N, Stop int }{1, map[bool]int{true: 1}[stop]}, chare.Sum[struct{ N, Stop int }]())
				members = max(members, all.N)
				if i == test.born && index(c) < 3 {
					chare.Insert(c, a.At(index(c)+1), (*cell).Start, e.plan)
				}
				return all.Stop == 0
			})})
			a.DoneInserting(c)
			for members < 4 {
				if err := chare.Checkpoint(c, dir, 0); err != nil {
					return err
				}
				nap(c, 100*time.Microsecond)
			}
			for range test.others {
				loop(c, 1, each(func(*cell, ctx, int) bool { return !stop }))
			}
			err := chare.Checkpoint(c, dir, 0)
			stop = true
			done.Get(c)
			return err
		})
	}
}

func TestAHaltIsNoQuiescence(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		quiet, stop := chare.NewFuture[none](c), false
		loop(c, 3, each(func(*cell, ctx, int) bool { return !stop }))
		chare.OnQuiescence(c, quiet.Callback())
		if err := chare.Checkpoint(c, dir, 0); !strings.Contains(fmt.Sprint(err), "waits for quiescence while an array iterates") {
			t.Errorf("got %v", err)
		}
		if _, ok := quiet.GetWithin(c, time.Millisecond); ok {
			t.Fatal("the job was called quiescent while an array iterated")
		}
		stop = true
		quiet.Get(c)
		return nil
	})
}

func TestAStepMayWaitForQuiescence(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		stop := false
		_, done := loop(c, 3, each(func(_ *cell, c ctx, _ int) bool {
			chare.WaitQuiescence(c)
			return !stop
		}))
		nap(c, time.Millisecond)
		err := saveAnd(c, dir, func() { stop = true })
		done.Get(c)
		return err
	})
}

func TestAStepMayWaitForAnArrayInAtSync(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		stop := false
		_, done := loop(c, 1, each(func(_ *cell, c ctx, _ int) bool {
			resumed := chare.NewFuture[none](c)
			helpers := chare.NewArray(c, chare.Shape{3}, (*syncer).Sync, resumed.Callback(), chare.Balanced())
			resumed.Get(c)
			helpers.Destroy(c)
			return !stop
		}), chare.Balanced())
		nap(c, 300*time.Microsecond)
		err := saveAnd(c, dir, func() { stop = true })
		done.Get(c)
		return err
	})
}

type saved struct {
	Cells chare.Array[cell]
	Done  chare.Future[none]
}

// restart saves what before returns, and runs after on another number of PEs.
func restart(t *testing.T, before func(c ctx) saved, after func(c ctx)) error {
	t.Helper()
	dir := t.TempDir()
	if err := charetest.Simulate(charetest.Config{PEs: 2}, 1, func(c ctx) error { return chare.Checkpoint(c, dir, before(c)) }); err != nil {
		t.Fatal(err)
	}
	return charetest.Simulate(charetest.Config{PEs: 3, Args: []string{"+restart", dir}}, 2, func(c ctx) error {
		after(c)
		return nil
	})
}

func TestLoopsGoOnOnlyOnceTheBodyHasCalledRestored(t *testing.T) {
	ran, restarted := 0, false
	before := func(c ctx) (s saved) {
		restarted = false
		s.Cells, s.Done = loop(c, 4, each(func(*cell, ctx, int) bool {
			ran++
			return !restarted
		}))
		return s
	}
	err := restart(t, before, func(c ctx) {
		ran, restarted = 0, true
		chare.WaitQuiescence(c)
		var s saved
		if ran != 0 || !chare.Restored(c, &s) {
			t.Errorf("%d iterations ran before Restored", ran)
		}
		s.Done.Get(c)
		chare.Broadcast(c, s.Cells, (*cell).Start, plan{times(1), chare.NewFuture[none](c).Callback()})
		chare.WaitQuiescence(c)
	})
	if err != nil || ran != 4 {
		t.Errorf("%d iterations ran after it, error %v", ran, err)
	}
	err = restart(t, before, func(c ctx) { chare.NewFuture[none](c).Get(c) })
	if !strings.Contains(fmt.Sprint(err), "until the body calls Restored") {
		t.Errorf("got %v", err)
	}
}

// Element 0 has ended its loop, and the others hold their second iteration.
func TestEndedLoopsAndHeldIterationsAreSaved(t *testing.T) {
	err := restart(t, func(c ctx) (s saved) {
		s.Done = chare.NewFuture[none](c)
		s.Cells = chare.NewArray(c, chare.Shape{4}, (*cell).Do, do(func(e *cell, c ctx) {
			e.plan.Step, e.keys = times(1+2*index(c)), 1
			chare.Iterate(c, (*cell).Guarded, s.Done.Callback())
		}))
		return s
	}, func(c ctx) {
		var s saved
		chare.Restored(c, &s)
		visit(c, s.Cells, func(e *cell, _ ctx) { e.keys = 100 })
		s.Done.Get(c)
		wantRuns(t, c, s.Cells, 4, func(i int) []int { return upTo(1 + 2*i) })
	})
	if err != nil {
		t.Error(err)
	}
}

func TestDestroyEndsALoopWithoutDone(t *testing.T) {
	few(t, func(c ctx, dir string) error {
		for n := range 4 {
			a, done := loop(c, 5, each(func(_ *cell, c ctx, _ int) bool { return index(c) > 0 }), chare.Balanced())
			nap(c, time.Duration(n*n)*20*time.Microsecond)
			a.Destroy(c)
			if n == 3 {
				return chare.Checkpoint(c, dir, 0)
			}
			chare.WaitQuiescence(c)
			if _, ok := done.GetWithin(c, 0); ok {
				t.Error("done came")
			}
		}
		return nil
	})
}
