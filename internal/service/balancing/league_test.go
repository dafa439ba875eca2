package balancing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestAStepWaitsOnlyForTheArraysWithItsTag(t *testing.T) {
	simulate(t, 3, "+balancer rotate", func(c ctx) {
		a, b := cells(c, 4, nothing, chare.Balanced(), chare.Tag(1)), cells(c, 4, nothing, chare.Balanced(), chare.Tag(1))
		other, untagged := cells(c, 4, nothing, chare.Balanced(), chare.Tag(2)), cells(c, 4, nothing, chare.Balanced())
		for _, next := range []struct {
			syncs chare.Array[cell]
			steps []int
		}{
			{a, []int{0, 0, 0, 0}}, {other, []int{0, 0, 1, 0}}, {other, []int{0, 0, 2, 0}}, {b, []int{1, 1, 2, 0}}, {untagged, []int{1, 1, 2, 1}},
		} {
			all(c, next.syncs, sync)
			for i, array := range []chare.Array[cell]{a, b, other, untagged} {
				if n := count(c, array); n.resumes != 4*next.steps[i] || n.moves != n.resumes {
					t.Fatalf("array %d: got %+v, want the steps %v", i, n, next.steps)
				}
			}
		}
	})
}

// racer calls AtSync in some of its steps, and never waits for the body.
type racer struct {
	race race
	step int
}

type race struct {
	Every int
	Done  chare.Callback[chare.None]
}

func init() {
	chare.Entry((*racer).Init)
	chare.Entry((*racer).Advance)
}

func (r *racer) Init(c ctx, race race) {
	r.race = race
	r.Advance(c, chare.None{})
}

func (r *racer) Advance(c ctx, _ chare.None) {
	r.step++
	switch {
	case r.step > 12:
		chare.Arrive(c, r.race.Done)
	case r.step%r.race.Every == 0:
		chare.AtSync(c, (*racer).Advance)
	default:
		chare.Send(c, chare.Self[racer](c), (*racer).Advance, chare.None{})
	}
}

func TestTagsGoAtTheirOwnRatesAndOutliveEachOther(t *testing.T) {
	start := func(c ctx, tag, every int) chare.Future[chare.None] {
		done := chare.NewFuture[chare.None](c)
		chare.NewArray(c, chare.Shape{4}, (*racer).Init, race{every, done.Callback()}, chare.Balanced(), chare.Tag(tag))
		return done
	}
	for _, args := range []string{"+balancer random", "+balancer distributed", "+balancer rotate +LBPeriod 50us"} {
		simulate(t, 3, args, func(c ctx) {
			for _, done := range []chare.Future[chare.None]{start(c, 1, 2), start(c, 2, 2), start(c, 3, 4)} {
				done.Get(c)
			}
			start(c, 4, 2).Get(c)
		})
	}
}

func TestOtherTagsAreBackgroundLoadSinceTheTagsOwnLastStep(t *testing.T) {
	const work = 300 * time.Microsecond
	var offered []chare.Load
	var background []float64
	assign = func(elements []chare.Load, others []float64) (to []int) {
		offered, background = elements, others
		for _, e := range elements {
			to = append(to, e.PE)
		}
		return to
	}
	about := func(seconds float64, n int) bool {
		return seconds >= float64(n)*work.Seconds() && seconds < (float64(n)+0.5)*work.Seconds()
	}
	toil := do(func(_ *cell, c ctx) { spend(c, work) })
	simulate(t, 3, "+balancer custom", func(c ctx) {
		a, b := cells(c, 3, nothing, chare.Balanced(), chare.Tag(1)), cells(c, 3, nothing, chare.Balanced(), chare.Tag(2))
		chare.Send(c, b.At(2), (*cell).Do, weigh(7))
		all(c, a, toil)
		for range 2 {
			all(c, b, toil)
			all(c, b, sync)
		}
		if !about(background[1], 0) {
			t.Errorf("work before a tag's last step is in its background %v", background)
		}
		all(c, a, sync)
		if len(offered) != 3 || !about(offered[0].Seconds, 1) || !about(background[1], 2) || !about(background[2]-7, 0) {
			t.Errorf("the loads are %+v and the background %v", offered, background)
		}
	})
}

func TestAStepDoesNotWaitForADestroyedArray(t *testing.T) {
	simulate(t, 3, "+balancer rotate", func(c ctx) {
		a := cells(c, 4, nothing, chare.Balanced())
		for step := 1; step <= 6; step++ {
			brief := cells(c, 4, []deed{nothing, sync}[step%2], chare.Balanced())
			chare.Broadcast(c, a, (*cell).Do, sync)
			if step > 3 {
				chare.WaitQuiescence(c)
			}
			brief.Destroy(c)
			chare.WaitQuiescence(c)
			if n := count(c, a); n.resumes != 4*step {
				t.Fatalf("after step %d: %+v", step, n)
			}
		}
	})
}

func TestATagSurvivesARestart(t *testing.T) {
	dir := t.TempDir()
	for run, args := range [][]string{nil, {"+restart", dir}} {
		err := charetest.Simulate(charetest.Config{PEs: 2 + run, Args: args}, 1, func(c ctx) error {
			var a chare.Array[cell]
			if !chare.Restored(c, &a) {
				a = cells(c, 4, nothing, chare.Balanced(), chare.Tag(5))
				cells(c, 4, nothing, chare.Balanced(), chare.Tag(6))
				return chare.Checkpoint(c, dir, a)
			}
			all(c, a, sync)
			if n := count(c, a); n.resumes != 4 {
				return fmt.Errorf("got %+v", n)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestATagNeedsABalancedArray(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c ctx) error {
		cells(c, 1, nothing, chare.Tag(1))
		return nil
	})
	if !strings.Contains(fmt.Sprint(err), "Tag does not apply to an array that is not Balanced") {
		t.Errorf("got %v", err)
	}
}

func TestTheReportOfADeadlockNamesTheTag(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c ctx) error {
		cells(c, 1, sync, chare.Balanced(), chare.Tag(3))
		cells(c, 1, nothing, chare.Balanced(), chare.Tag(3))
		return chare.NewFuture[error](c).Get(c)
	})
	if text := fmt.Sprint(err); !strings.Contains(text, "waits in AtSync with tag 3") || !strings.Contains(text, "has not called AtSync with tag 3") {
		t.Errorf("got %v", err)
	}
}
