package balancing_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func init() { chare.Callable((*cell).Step).Threaded() }

// Step does the deed in loops.
func (e *cell) Step(c ctx, i int) bool { return loops[chare.ArrayOf[cell](c)](c, i) }

var loops = map[chare.Array[cell]]func(c ctx, i int) bool{}

// iterate has an array run a step n times.
func iterate(c ctx, a chare.Array[cell], n int, step func(c ctx, i int)) chare.Future[chare.None] {
	done := chare.NewFuture[chare.None](c)
	loops[a] = func(c ctx, i int) bool {
		step(c, i)
		return i+1 < n
	}
	chare.Broadcast(c, a, (*cell).Do, do(func(_ *cell, c ctx) { chare.Iterate(c, (*cell).Step, done.Callback()) }))
	return done
}

// inStep is an iteration that lasts long enough to be looked at, and that all end together.
func inStep(c ctx, _ int) {
	nap(c, 50*time.Millisecond)
	chare.Allreduce(c, 0, chare.Sum[int]())
}

func TestALoopIsBalancedWithNoOptionAndThenLeftAlone(t *testing.T) {
	eachBalancer(t, 4, func(t *testing.T, c ctx) {
		a := cells(c, 16, weigh(1), onFirst, chare.Balanced())
		iterate(c, a, 20, inStep).Get(c)
		if n := count(c, a); slices.Max(n.on) != 4 || n.moves != 12 {
			t.Errorf("got %+v", n)
		}
	})
}

func TestALoopThatNeedsNoMovesHasNone(t *testing.T) {
	for name, test := range map[string]struct {
		args string
		opts []chare.Option
	}{
		"even":          {"+balancer greedy", []chare.Option{chare.Balanced()}},
		"not Balanced":  {"+balancer rotate", []chare.Option{onFirst}},
		"none":          {"+balancer none", []chare.Option{onFirst, chare.Balanced()}},
		"a long period": {"+LBPeriod 1h", []chare.Option{onFirst, chare.Balanced()}},
	} {
		simulate(t, 4, test.args, func(c ctx) {
			a := cells(c, 8, weigh(1), test.opts...)
			iterate(c, a, 8, inStep).Get(c)
			if n := count(c, a); n.moves != 0 {
				t.Errorf("%s: got %+v", name, n)
			}
		})
	}
}

func TestThePeriodAndTheBalancerApplyToALoop(t *testing.T) {
	assign = func(elements []chare.Load, _ []float64) []int { return slices.Repeat([]int{2}, len(elements)) }
	for args, want := range map[string]func(census) bool{
		"+LBPeriod 200ms":  func(n census) bool { return slices.Max(n.on) == 2 },
		"+balancer custom": func(n census) bool { return n.on[2] == 6 },
		"+balancer rotate": func(n census) bool { return n.moves >= 3*6 },
	} {
		simulate(t, 3, args, func(c ctx) {
			a := cells(c, 6, weigh(1), onFirst, chare.Balanced())
			iterate(c, a, 20, inStep).Get(c)
			if n := count(c, a); !want(n) {
				t.Errorf("%s: got %+v", args, n)
			}
		})
	}
}

func TestALoopIsBalancedAgainWhenItsLoadShifts(t *testing.T) {
	eachBalancer(t, 2, func(t *testing.T, c ctx) {
		a := cells(c, 8, weigh(1), chare.Balanced())
		iterate(c, a, 20, func(c ctx, i int) {
			if i == 8 && c.Index()[0] < 2 {
				c.SetLoad(10)
			}
			inStep(c, i)
		}).Get(c)
		if at := count(c, a).at; at[0] == at[1] {
			t.Errorf("the two heavy elements are together: %v", at)
		}
	})
}

// Both PEs are always busy, so only the time of an iteration shows which has the heavy elements.
func TestElementsThatDoNotWaitForEachOtherAreWeighedByTheIteration(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 2, Seeds: 3}, func(c ctx) error {
		a, done, heavyMoved := cells(c, 8, nothing, chare.Balanced()), chare.NewFuture[chare.None](c), false
		loops[a] = func(c ctx, i int) bool {
			if c.Index()[0] >= 4 {
				spend(c, 40*time.Microsecond)
				return !heavyMoved && i < 2000
			}
			spend(c, 400*time.Microsecond)
			heavyMoved = heavyMoved || c.PE() == 1
			return !heavyMoved && i < 100
		}
		all(c, a, do(func(_ *cell, c ctx) { chare.Iterate(c, (*cell).Step, done.Callback()) }))
		if !heavyMoved {
			t.Error("the heavy elements stayed on one PE")
		}
		return nil
	})
}

// Each element of a site waits in all its iterations, so they must let each other end one.
func TestBoundArraysThatBothIterateMoveTogether(t *testing.T) {
	simulate(t, 2, "", func(c ctx) {
		a := cells(c, 4, weigh(1), onFirst, chare.Balanced())
		b := cells(c, 4, nothing, chare.BoundTo(a))
		exchange := func(with chare.Array[cell], lead bool) func(ctx, int) {
			return func(c ctx, i int) {
				line := chare.NewChannel[int](c, with.AtIndex(c.Index()), 0)
				if lead {
					inStep(c, i)
					line.Send(c, line.Recv(c))
					return
				}
				line.Send(c, i)
				line.Recv(c)
			}
		}
		first, second := iterate(c, a, 10, exchange(b, true)), iterate(c, b, 10, exchange(a, false))
		first.Get(c)
		second.Get(c)
		if na, nb := count(c, a), count(c, b); na.on[1] != 2 || nb.moves != na.moves {
			t.Errorf("got %+v and %+v", na, nb)
		}
	})
}

func TestALookLeavesOtherArraysAndTheirLoadsAlone(t *testing.T) {
	const work = 100 * time.Microsecond
	var offered []chare.Load
	assign = func(elements []chare.Load, _ []float64) []int {
		offered = elements
		return slices.Repeat([]int{1}, len(elements))
	}
	simulate(t, 2, "+balancer custom", func(c ctx) {
		other := cells(c, 3, do(func(_ *cell, c ctx) { spend(c, work) }), onFirst, chare.Balanced(), chare.Tag(1))
		a := cells(c, 4, weigh(1), onFirst, chare.Balanced())
		iterate(c, a, 6, inStep).Get(c)
		if n, m := count(c, a), count(c, other); n.moves != 4 || m.moves != 0 {
			t.Errorf("got %+v, and %+v in the array that does not iterate", n, m)
		}
		all(c, other, sync)
		if len(offered) != 3 || offered[0].Seconds < work.Seconds() {
			t.Errorf("the step of AtSync was offered %+v", offered)
		}
	})
}

func TestALoopsStepIsReportedWithTheMovesThatFollowIt(t *testing.T) {
	for _, name := range []string{"refine", "distributed"} {
		text, moves := debugged(t, 2, "+balancer "+name, 1, func(c ctx) {
			iterate(c, cells(c, 4, weigh(1), onFirst, chare.Balanced()), 8, inStep).Get(c)
		})
		if moves != 2 || !regexp.MustCompile(`^.*step 1 .* 2.00 before, 1.00 after, 2 moves, \S+\n$`).MatchString(text) {
			t.Errorf("%s printed\n%s", name, text)
		}
	}
}

func TestLooksDoNotHideADeadlock(t *testing.T) {
	err := charetest.Simulate(charetest.Config{Args: []string{"+balancer", "rotate"}}, 1, func(c ctx) error {
		iterate(c, cells(c, 4, nothing, chare.Balanced()), 10, func(c ctx, i int) {
			inStep(c, i)
			if i == 5 {
				chare.NewFuture[int](c).Get(c)
			}
		}).Get(c)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "deadlock") || !strings.Contains(err.Error(), "is in iteration 5") {
		t.Errorf("got %v", err)
	}
}
