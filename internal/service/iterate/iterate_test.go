package iterate_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

type (
	ctx  = *chare.Ctx
	none = chare.None
)

// cell does as it is told. The simulator's PEs share one memory, so it is told by number.
type cell struct {
	plan  plan
	ran   []int // its iterations, each once it has ended
	moves int
	keys  int // how many iterations Guarded may run
}

// plan is a loop.
type plan struct {
	Step step
	Done chare.Callback[none]
}

type (
	step int
	deed int
)

var (
	steps []func(e *cell, c ctx, i int) bool
	deeds []func(e *cell, c ctx)
)

func each(f func(e *cell, c ctx, i int) bool) step {
	steps = append(steps, f)
	return step(len(steps) - 1)
}

func do(f func(e *cell, c ctx)) deed {
	deeds = append(deeds, f)
	return deed(len(deeds) - 1)
}

// times is a loop that only counts.
func times(n int) step { return each(func(_ *cell, _ ctx, i int) bool { return i+1 < n }) }

func init() {
	chare.Entry((*cell).Start)
	chare.Entry((*cell).Do).Threaded()
	chare.Entry((*cell).Resume)
	chare.Callable((*cell).Step).Threaded()
	chare.Callable((*cell).Plain)
	chare.Callable((*cell).Guarded).When(func(e *cell, i int) bool { return i < e.keys })
}

func (e *cell) Start(c ctx, p plan) {
	e.plan = p
	chare.Iterate(c, (*cell).Step, p.Done)
}

func (e *cell) Step(c ctx, i int) bool {
	more := steps[e.plan.Step](e, c, i)
	e.ran = append(e.ran, i)
	return more
}

func (e *cell) Plain(c ctx, i int) bool   { return e.Step(c, i) }
func (e *cell) Guarded(c ctx, i int) bool { return e.Step(c, i) }
func (e *cell) Do(c ctx, d deed)          { deeds[d](e, c) }
func (e *cell) Resume(ctx, none)          {}
func (e *cell) Arrived(ctx)               { e.moves++ }

func index(c ctx) int { return c.Index()[0] }

// loop makes an array whose elements iterate.
func loop(c ctx, n int, s step, opts ...chare.Option) (chare.Array[cell], chare.Future[none]) {
	done := chare.NewFuture[none](c)
	return chare.NewArray(c, chare.Shape{n}, (*cell).Start, plan{s, done.Callback()}, opts...), done
}

// visit calls f for each element, and waits for that.
func visit(c ctx, a chare.Array[cell], f func(e *cell, c ctx)) {
	done := chare.NewFuture[none](c)
	chare.Broadcast(c, a, (*cell).Do, do(func(e *cell, c ctx) {
		f(e, c)
		chare.Arrive(c, done.Callback(), chare.Tag(99))
	}))
	done.Get(c)
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

// wantRuns fails unless there are n elements, and each has run the iterations that want gives.
func wantRuns(t *testing.T, c ctx, a chare.Array[cell], n int, want func(index int) []int) {
	visit(c, a, func(e *cell, c ctx) {
		n--
		if !slices.Equal(e.ran, want(index(c))) {
			t.Errorf("element %d ran %v, want %v", index(c), e.ran, want(index(c)))
		}
	})
	if n != 0 {
		t.Errorf("%d elements are missing", n)
	}
}

// simulate runs body with elements that stay, and with elements that move at random.
func simulate(t *testing.T, args string, body func(c ctx)) {
	t.Helper()
	for _, migrate := range []float64{0, 0.3} {
		charetest.Run(t, charetest.Config{PEs: 3, Seeds: 10, Migrate: migrate, Args: strings.Fields(args), MaxSteps: 2_000_000}, func(c ctx) error {
			body(c)
			return nil
		})
	}
}

func TestElementsEndAtDifferentIterations(t *testing.T) {
	for name, method := range map[string]func(*cell, ctx, int) bool{"threaded": (*cell).Step, "plain": (*cell).Plain} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "", func(c ctx) {
				done, ended := chare.NewFuture[none](c), 0
				a := chare.NewArray(c, chare.Shape{7}, (*cell).Do, do(func(e *cell, c ctx) {
					e.plan.Step = each(func(_ *cell, c ctx, i int) bool {
						if i == 3*index(c) {
							ended++
						}
						return i < 3*index(c)
					})
					chare.Iterate(c, method, done.Callback())
					if len(e.ran) > 0 {
						t.Error("Iterate ran an iteration before it returned")
					}
				}))
				done.Get(c)
				if ended != 7 {
					t.Errorf("done came when %d of 7 had ended", ended)
				}
				wantRuns(t, c, a, 7, func(i int) []int { return upTo(3*i + 1) })
			})
		})
	}
}

func TestAnElementIteratesAgainAfterDone(t *testing.T) {
	simulate(t, "", func(c ctx) {
		a, done := loop(c, 5, times(2), chare.Balanced())
		for n := 1; n <= 3; n++ {
			done.Get(c)
			done = chare.NewFuture[none](c)
			chare.Broadcast(c, a, (*cell).Start, plan{times(n), done.Callback()})
		}
		done.Get(c)
		wantRuns(t, c, a, 5, func(int) []int { return []int{0, 1, 0, 0, 1, 0, 1, 2} })
	})
}

func TestAStepCanStillBeCalled(t *testing.T) {
	simulate(t, "", func(c ctx) {
		a, done := loop(c, 2, times(3))
		done.Get(c)
		if !chare.Call(c, a.At(1), (*cell).Step, 1).Get(c) || chare.Call(c, a.At(1), (*cell).Step, 7).Get(c) {
			t.Error("a Call got the wrong result")
		}
	})
}

func TestAGuardHoldsAnIteration(t *testing.T) {
	simulate(t, "", func(c ctx) {
		done := chare.NewFuture[none](c)
		a := chare.NewArray(c, chare.Shape{4}, (*cell).Do, do(func(e *cell, c ctx) {
			e.plan.Step = times(3)
			chare.Iterate(c, (*cell).Guarded, done.Callback())
		}))
		for keys := range 3 {
			chare.WaitQuiescence(c)
			wantRuns(t, c, a, 4, func(int) []int { return upTo(keys) })
			visit(c, a, func(e *cell, _ ctx) { e.keys++ })
		}
		done.Get(c)
	})
}

func TestTheFirstIterationWaitsForTheInit(t *testing.T) {
	simulate(t, "", func(c ctx) {
		done := chare.NewFuture[none](c)
		a := chare.NewArray(c, chare.Shape{4}, (*cell).Do, do(func(e *cell, c ctx) {
			chare.Iterate(c, (*cell).Step, done.Callback())
			e.plan.Step = times(chare.Allreduce(c, 1, chare.Sum[int]()))
		}))
		done.Get(c)
		wantRuns(t, c, a, 4, func(int) []int { return upTo(4) })
	})
}

// An element splits in its second iteration and is destroyed in its fourth, but the leaves end their loops.
func TestElementsAreBornAndDieAndMove(t *testing.T) {
	simulate(t, "", func(c ctx) {
		done, ended := chare.NewFuture[none](c), 0
		a := chare.NewSparseArray[cell](c, chare.Shape{16}, chare.Balanced())
		chare.Insert(c, a.At(1), (*cell).Start, plan{Done: done.Callback(), Step: each(func(e *cell, c ctx, i int) bool {
			c.MigrateTo((c.PE() + i) % c.NumPEs())
			switch {
			case index(c) >= 8 && i == 5:
				ended++
				return false
			case index(c) < 8 && i == 1:
				chare.Insert(c, a.At(2*index(c)), (*cell).Start, e.plan)
				chare.Insert(c, a.At(2*index(c)+1), (*cell).Start, e.plan)
			case index(c) < 8 && i == 3:
				c.Destroy()
			}
			return true
		})})
		a.DoneInserting(c)
		done.Get(c)
		if ended != 8 {
			t.Errorf("done came when %d of 8 had ended", ended)
		}
		wantRuns(t, c, a, 8, func(int) []int { return upTo(6) })
	})
}

func TestDoneComesWhenEveryElementIsDestroyed(t *testing.T) {
	for _, more := range []bool{true, false} {
		simulate(t, "", func(c ctx) {
			ran := 0
			_, done := loop(c, 4, each(func(_ *cell, c ctx, _ int) bool {
				ran++
				c.Destroy()
				return more
			}))
			done.Get(c)
			chare.WaitQuiescence(c)
			if ran != 4 {
				t.Errorf("4 elements ran %d iterations", ran)
			}
		})
	}
}

func TestDoneWaitsForDoneInserting(t *testing.T) {
	simulate(t, "", func(c ctx) {
		done, a := chare.NewFuture[none](c), chare.NewSparseArray[cell](c, chare.Shape{8})
		for i := range 8 {
			chare.Insert(c, a.At(i), (*cell).Start, plan{times(2), done.Callback()})
			chare.WaitQuiescence(c)
		}
		if _, ok := done.GetWithin(c, 0); ok {
			t.Error("done came before DoneInserting")
		}
		a.DoneInserting(c)
		done.Get(c)
	})
}

func TestOtherMessagesRunBesideLoopsThatNeverWait(t *testing.T) {
	simulate(t, "", func(c ctx) {
		a, done := loop(c, 6, each(func(e *cell, _ ctx, _ int) bool { return e.keys == 0 }))
		visit(c, a, func(e *cell, _ ctx) { e.keys++ })
		done.Get(c)
	})
}

var atSync = do(func(_ *cell, c ctx) { chare.AtSync(c, (*cell).Resume) })

func TestAtSyncWaitsForAnArrayOnlyWhenItDoesNotIterate(t *testing.T) {
	simulate(t, "+balancer rotate", func(c ctx) {
		resumed, stop := chare.NewFuture[none](c), false
		iterating, done := loop(c, 3, each(func(*cell, ctx, int) bool { return !stop }), chare.Balanced())
		other := chare.NewArray(c, chare.Shape{3}, (*syncer).Sync, resumed.Callback(), chare.Balanced())
		resumed.Get(c)
		stop = true
		done.Get(c)
		chare.WaitQuiescence(c)

		resumed = chare.NewFuture[none](c)
		chare.Broadcast(c, other, (*syncer).Sync, resumed.Callback())
		chare.WaitQuiescence(c)
		if _, ok := resumed.GetWithin(c, 0); ok {
			t.Fatal("a step did not wait for an array whose loop is over")
		}
		chare.Broadcast(c, iterating, (*cell).Do, atSync)
		resumed.Get(c)
	})
}

type syncer struct{ resumed chare.Callback[none] }

func init() {
	chare.Entry((*syncer).Sync)
	chare.Entry((*syncer).Resume)
	chare.Callable((*syncer).Step)
}

func (s *syncer) Sync(c ctx, resumed chare.Callback[none]) {
	s.resumed = resumed
	chare.AtSync(c, (*syncer).Resume)
}

func (s *syncer) Resume(c ctx, _ none) { chare.Arrive(c, s.resumed) }
func (s *syncer) Step(ctx, int) bool   { return false }

func (e *cell) Unregistered(ctx, int) bool { return false }

func TestMistakesAreNamed(t *testing.T) {
	iterate := func(_ *cell, c ctx) { chare.Iterate(c, (*cell).Step, chare.NewFuture[none](c).Callback()) }
	inInit := func(f func(*cell, ctx)) func(ctx) {
		return func(c ctx) { chare.NewArray(c, chare.Shape{1}, (*cell).Do, do(f), chare.Balanced()) }
	}
	inStep := func(d deed) func(ctx) {
		return func(c ctx) {
			loop(c, 1, each(func(e *cell, c ctx, _ int) bool { e.Do(c, d); return false }), chare.Balanced())
		}
	}
	afterOwnEnd := func(d deed) func(ctx) { // element 1 waits for ever
		return func(c ctx) {
			a, _ := loop(c, 2, each(func(_ *cell, c ctx, _ int) bool { return index(c) == 1 && chare.NewFuture[bool](c).Get(c) }), chare.Balanced())
			chare.WaitQuiescence(c)
			chare.Send(c, a.At(0), (*cell).Do, d)
		}
	}
	const again, sync = "cell[0] called Iterate again before its array's loop had sent done", "cell[0] called AtSync while its array iterates"
	for _, test := range []struct {
		name string
		body func(ctx)
		want []string
	}{
		{"in the body", func(c ctx) { iterate(nil, c) }, []string{"Iterate is only for the elements of an array"}},
		{"in a single chare", func(c ctx) { chare.New(c, (*cell).Do, do(iterate)) }, []string{"only for the elements of an array"}},
		{"in a group", func(c ctx) { chare.NewGroup(c, (*cell).Do, do(iterate)) }, []string{"only for the elements of an array"}},
		{"a zero callback", inInit(func(_ *cell, c ctx) { chare.Iterate(c, (*cell).Step, chare.Callback[none]{}) }), []string{"zero Callback"}},
		{"another type's step", inInit(func(_ *cell, c ctx) { chare.Iterate(c, (*syncer).Step, chare.NewFuture[none](c).Callback()) }),
			[]string{"syncer.Step, which is not a method of cell"}},
		{"an unregistered step", inInit(func(_ *cell, c ctx) { chare.Iterate(c, (*cell).Unregistered, chare.NewFuture[none](c).Callback()) }),
			[]string{"chare.Callable((*cell).Unregistered)"}},
		{"twice", inInit(func(e *cell, c ctx) { iterate(e, c); iterate(e, c) }), []string{again}},
		{"again in a step", inStep(do(iterate)), []string{again}},
		{"again before the others have ended", afterOwnEnd(do(iterate)), []string{again}},
		{"AtSync in a step", inStep(atSync), []string{sync}},
		{"AtSync before the others have ended", afterOwnEnd(atSync), []string{sync}},
		{"in AtSync", inInit(func(e *cell, c ctx) { e.Do(c, atSync); iterate(e, c) }), []string{"while the element waits in AtSync"}},
		{"different callbacks", func(c ctx) {
			chare.NewArray(c, chare.Shape{4}, (*cell).Do, do(func(e *cell, c ctx) { e.plan.Step = times(1); iterate(e, c) }))
		}, []string{"elements disagree in the Iterate of the cell elements", "different callbacks"}},
		{"one never calls it", func(c ctx) {
			p := plan{times(2), chare.NewFuture[none](c).Callback()}
			chare.NewArray(c, chare.Shape{4}, (*cell).Do, do(func(e *cell, c ctx) {
				if index(c) != 3 {
					e.Start(c, p)
				}
			}), chare.Balanced())
		}, []string{"deadlock", "cell[3] has not called Iterate"}},
		{"one ends while the others reduce", func(c ctx) {
			loop(c, 3, each(func(_ *cell, c ctx, i int) bool {
				return (index(c) != 0 || i < 4) && chare.Allreduce(c, true, chare.And[bool]())
			}), chare.Balanced())
		}, []string{"deadlock", "cell[1].Step waits for Allreduce", "cell[1] is in iteration 4", "cell[0] has ended its loop with iteration 4"}},
	} {
		for seed := uint64(1); seed <= 5; seed++ {
			err := charetest.Simulate(charetest.Config{}, seed, func(c ctx) error {
				test.body(c)
				chare.NewFuture[none](c).Get(c)
				return errors.New("the body went on")
			})
			for _, want := range test.want {
				if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "has not called AtSync") {
					t.Errorf("%s, seed %d: want %q, got %v", test.name, seed, want, err)
				}
			}
		}
	}
}
