package finish_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// An actor runs the functions that a test gives it.
type actor struct{ hops int }

var acts []func(*ctx)

func act(f func(*ctx)) int {
	acts = append(acts, f)
	return len(acts) - 1
}

func (*actor) Init(*ctx, none)         {}
func (*actor) Do(c *ctx, f int)        { acts[f](c) }
func (*actor) Wait(c *ctx, f int)      { acts[f](c) }
func (*actor) Never(*ctx, none)        {}
func (*actor) Stuck(c *ctx, _ none)    { chare.NewFuture[none](c).Get(c) }
func (*actor) Die(c *ctx, _ none)      { c.Destroy() }
func (*actor) UnlessHopped(*ctx, none) {}
func (*actor) Step(*ctx, int) bool     { return false }

func init() {
	chare.Entry((*actor).Init)
	chare.Entry((*actor).Do)
	chare.Entry((*actor).Wait).Threaded()
	chare.Entry((*actor).Never).When(func(*actor, none) bool { return false })
	chare.Entry((*actor).Stuck).Threaded()
	chare.Entry((*actor).Die)
	chare.Entry((*actor).UnlessHopped).When(func(a *actor, _ none) bool { return a.hops == 0 })
	chare.Entry((*actor).Hop)
	chare.Callable((*actor).Hops)
}

func actors(c *ctx, opts ...chare.Option) chare.Array[actor] {
	return chare.NewArray(c, chare.Shape{4}, (*actor).Init, none{}, opts...)
}

// Each of these leaves something that never ends, and that its Finish must not wait for.
func TestWhatIsNotCovered(t *testing.T) {
	for name, body := range map[string]func(c *ctx, all chare.Array[actor]){
		"nothing": func(c *ctx, _ chare.Array[actor]) { chare.Finish(c, func() {}) },
		"earlier work": func(c *ctx, all chare.Array[actor]) {
			chare.Broadcast(c, all, (*actor).Stuck, none{})
			chare.Send(c, all.At(1), (*actor).Never, none{})
			chare.Finish(c, func() { chare.Broadcast(c, all, (*actor).Init, none{}) })
		},
		"a timer's callback": func(c *ctx, all chare.Array[actor]) {
			chare.Finish(c, func() { c.After(0, chare.To(all.At(2), (*actor).Stuck)) })
		},
		"a method that a future wakes": func(c *ctx, all chare.Array[actor]) {
			f := chare.NewFuture[none](c)
			chare.Send(c, all.At(3), (*actor).Wait, act(func(c *ctx) {
				f.Get(c)
				chare.Broadcast(c, all, (*actor).Stuck, none{})
			}))
			chare.Finish(c, func() { f.Callback().Send(c, none{}) })
		},
		"an earlier Then": func(c *ctx, all chare.Array[actor]) {
			f := chare.NewFuture[none](c)
			f.Then(c, chare.To(all.At(2), (*actor).Stuck))
			chare.Finish(c, func() { f.Callback().Send(c, none{}) })
		},
		"a method that a channel wakes": func(c *ctx, all chare.Array[actor]) {
			chare.Send(c, all.At(1), (*actor).Wait, act(func(c *ctx) {
				chare.NewChannel[int](c, all.At(0), 0).Recv(c)
				chare.Broadcast(c, all, (*actor).Stuck, none{})
			}))
			send := act(func(c *ctx) {
				for i := range 2 { // the second is never read
					chare.NewChannel[int](c, all.At(1), 0).Send(c, i)
				}
			})
			chare.Finish(c, func() { chare.Send(c, all.At(0), (*actor).Do, send) })
		},
		"a reduction that is not whole": func(c *ctx, all chare.Array[actor]) {
			arrive := act(func(c *ctx) { chare.Arrive(c, chare.To(all.At(0), (*actor).Stuck)) })
			chare.Finish(c, func() { chare.Send(c, all.At(3), (*actor).Do, arrive) })
		},
		"a reduction with a contribution from outside": func(c *ctx, all chare.Array[actor]) {
			arrive := act(func(c *ctx) { chare.Arrive(c, chare.To(all.At(0), (*actor).Stuck)) })
			chare.Send(c, all.At(2), (*actor).Do, arrive)
			chare.Finish(c, func() {
				for _, i := range []int{0, 1, 3} {
					chare.Send(c, all.At(i), (*actor).Do, arrive)
				}
			})
		},
		"a Close whose peer is absent": func(c *ctx, all chare.Array[actor]) {
			absent := chare.NewSparseArray[actor](c, chare.Shape{1}).At(0)
			closeEnd := act(func(c *ctx) { chare.NewChannel[int](c, absent, 0).Close(c) })
			chare.Finish(c, func() { chare.Send(c, all.At(0), (*actor).Do, closeEnd) })
		},
		"a guest's contribution": func(c *ctx, all chare.Array[actor]) {
			guests := chare.NewSparseArray[actor](c, chare.Shape{1})
			arrive := act(func(c *ctx) { chare.Arrive(c, chare.To(all.At(0), (*actor).Stuck)) })
			chare.Finish(c, func() { chare.Insert(c, guests.At(0), (*actor).Do, arrive) })
			chare.Finish(c, func() { guests.DoneInserting(c) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			charetest.Run(t, charetest.Config{Migrate: 0.2}, func(c *ctx) error {
				body(c, actors(c))
				return nil
			})
		})
	}
}

func TestDeadlockNamesWhatFinishWaitsFor(t *testing.T) {
	for culprit, start := range map[string]func(c *ctx){
		`actor\[1\] holds a message for .*Never`:   func(c *ctx) { chare.Send(c, actors(c).At(1), (*actor).Never, none{}) },
		`actor\[\d\] holds a broadcast of .*Never`: func(c *ctx) { chare.Broadcast(c, actors(c), (*actor).Never, none{}) },
		`actor\[2\].Stuck waits for a Future`:      func(c *ctx) { chare.Send(c, actors(c).At(2), (*actor).Stuck, none{}) },
		`parked until actor\[7\] is inserted`: func(c *ctx) {
			chare.Send(c, chare.NewSparseArray[actor](c, chare.Shape{9}).At(7), (*actor).Init, none{})
		},
		`given to Then has no value`: func(c *ctx) { chare.NewFuture[none](c).Then(c, chare.To(actors(c).At(0), (*actor).Init)) },
		`actor\[3\] is in AtSync`: func(c *ctx) {
			chare.Send(c, actors(c, chare.Balanced()).At(3), (*actor).Do, act(func(c *ctx) { chare.AtSync(c, (*actor).Init) }))
		},
		`actor\[0\] has lent 3 bytes.*`: func(c *ctx) {
			all := actors(c)
			chare.Send(c, all.At(0), (*actor).Do, act(func(c *ctx) { chare.Lend(c, make([]byte, 3), 1, chare.To(all.At(0), (*actor).Init)) }))
		},
	} {
		for seed := range uint64(5) {
			err := charetest.Simulate(charetest.Config{}, seed+1, func(c *ctx) error {
				chare.Broadcast(c, chare.NewArray(c, chare.Shape{40}, (*actor).Init, none{}), (*actor).Stuck, none{}) // these must not crowd it out
				chare.Finish(c, func() { start(c) })
				return nil
			})
			for _, want := range []string{`the body waits for Finish 1 of PE 0`, culprit + `, which holds up Finish 1 of PE 0`} {
				if !errors.Is(err, sched.ErrDeadlock) || !regexp.MustCompile(want).MatchString(err.Error()) {
					t.Fatalf("got %v\nwant a deadlock with %s", err, want)
				}
			}
		}
	}
}

// The broadcast waits for news of the death, so the reduction is whole before the Finish can end.
func TestCallbackIsCoveredAfterADeathOutside(t *testing.T) {
	for _, depth := range []int{1, 2} {
		charetest.Run(t, charetest.Config{PEs: 4}, func(c *ctx) error {
			all, called := actors(c), false
			last := act(func(*ctx) { called = true })
			chare.Finish(c, func() { chare.Send(c, all.At(2), (*actor).Hop, relay{}) })
			chare.Broadcast(c, all, (*actor).UnlessHopped, none{}) // element 2 gets no further
			c.After(time.Second, chare.To(all.At(2), (*actor).Die))
			nest(c, depth, func() {
				chare.Broadcast(c, all, (*actor).Do, act(func(c *ctx) {
					chare.Contribute(c, last, chare.Max[int](), chare.To(all.At(0), (*actor).Do))
				}))
			})
			if !called {
				return errors.New("Finish returned before the callback")
			}
			return nil
		})
	}
}

// The member's PE enters other scopes between the messages, which another PE may have taken in.
func TestFinishInsideANodeGroup(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 4, PEsPerNode: 2}, func(c *ctx) error {
		servers, all, served := chare.NewNodeGroup(c, (*actor).Init, none{}), actors(c), 0
		serve := act(func(c *ctx) {
			chare.Finish(c, func() { chare.Send(c, all.At(served%4), (*actor).Init, none{}) })
			served++
		})
		for round := range 100 {
			chare.Finish(c, func() { chare.Send(c, servers.At(1), (*actor).Wait, serve) })
			if served != round+1 {
				return fmt.Errorf("Finish %d returned with %d served", round+1, served)
			}
		}
		return nil
	})
}

func TestDestroyOfGuestsIsCovered(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *ctx) error {
		guests, woke := chare.NewSparseArray[actor](c, chare.Shape{1}), false
		chare.Insert(c, guests.At(0), (*actor).Wait, act(func(c *ctx) {
			chare.NewFuture[none](c).GetWithin(c, time.Second)
			woke = true
		}))
		chare.Finish(c, func() { guests.Destroy(c) })
		if !woke {
			return errors.New("Finish returned while an element was still in a method")
		}
		return nil
	})
}

func TestDeadlockNamesADestroyThatWaitsForItsOwnFinish(t *testing.T) {
	err := charetest.Simulate(charetest.Config{PEs: 1}, 1, func(c *ctx) error {
		chare.Send(c, actors(c).At(2), (*actor).Wait, act(func(c *ctx) { chare.Finish(c, c.Destroy) }))
		chare.NewFuture[none](c).Get(c)
		return nil
	})
	if want := "actor[2] cannot end until its methods have returned, which holds up Finish 1 of PE 0"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTraceShowsFinishFirstAndDestroy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	err := chare.Run(chare.Config{PEs: 2, Args: []string{"+trace", path}}, func(c *ctx) error {
		chare.First(c, []chare.Future[int]{chare.Call(c, actors(c).At(3), (*actor).Hops, none{})})
		chare.Finish(c, func() { actors(c).Destroy(c) })
		return nil
	})
	trace, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	for _, name := range []string{"Finish", "First", "Destroy"} {
		if !regexp.MustCompile(`[^a-zA-Z]` + name).Match(trace) {
			t.Errorf("the trace has no span %s", name)
		}
	}
}

func nest(c *ctx, depth int, f func()) {
	if depth == 0 {
		f()
	} else {
		chare.Finish(c, func() { nest(c, depth-1, f) })
	}
}

func TestMisuse(t *testing.T) {
	for want, body := range map[string]func(c *ctx){
		`Finish waits, but this method is not threaded`: func(c *ctx) {
			chare.Send(c, actors(c).At(0), (*actor).Do, act(func(c *ctx) { chare.Finish(c, func() {}) }))
		},
		`Finish was given a nil func`: func(c *ctx) { chare.Finish(c, nil) },
		`nested more than 32 deep`: func(c *ctx) {
			all := actors(c)
			arrive := act(func(c *ctx) { chare.Finish(c, func() { chare.Arrive(c, chare.To(all.At(0), (*actor).Init)) }) })
			nest(c, sched.MaxScopeDepth, func() { chare.Broadcast(c, all, (*actor).Wait, arrive) })
		},
	} {
		err := charetest.Simulate(charetest.Config{}, 1, func(c *ctx) error {
			body(c)
			chare.WaitQuiescence(c)
			return nil
		})
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A relay is one message that goes round the actors.
type relay struct {
	Left   int
	Filler []byte
}

func (a *actor) Hop(c *ctx, r relay) {
	a.hops++
	if r.Left > 1 {
		chare.Send(c, chare.ArrayOf[actor](c).At((c.Index()[0]+1)%4), (*actor).Hop, relay{r.Left - 1, r.Filler})
	}
}

func (a *actor) Hops(*ctx, none) int { return a.hops }

func checkHops(c *ctx, all chare.Array[actor], want int) error {
	got := 0
	for i := range 4 {
		got += chare.Call(c, all.At(i), (*actor).Hops, none{}, chare.Priority(-1)).Get(c)
	}
	if got != want {
		return fmt.Errorf("%d hops had been made when Finish returned, want %d", got, want)
	}
	return nil
}

func relayJob(c *ctx) error {
	for _, depth := range []int{1, 2, 200} {
		for _, bytes := range []int{0, 1900, 3000, 300_000} {
			all := actors(c)
			nest(c, depth, func() { chare.Broadcast(c, all, (*actor).Hop, relay{10, make([]byte, bytes)}) })
			if err := checkHops(c, all, 40); err != nil {
				return fmt.Errorf("with %d bytes at depth %d: %w", bytes, depth, err)
			}
		}
	}
	return nil
}

func TestRelay(t *testing.T) { charetest.Run(t, charetest.Config{Seeds: 4, Migrate: 0.1}, relayJob) }

func TestRelayAcrossProcesses(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		r := jobtest.Run(t, jobtest.Job{Program: "relay", Args: []string{"+p4", "++ppn", "2", "+transport", transport}})
		if r.Code != 0 {
			t.Errorf("%s: %v", transport, r)
		}
	}
}

func TestOuterWaitsAfterAPanicInStart(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *ctx) error {
		all := actors(c)
		chare.Finish(c, func() {
			defer func() { _ = recover() }()
			chare.Finish(c, func() {
				chare.Send(c, all.At(0), (*actor).Hop, relay{Left: 30})
				panic("start fails")
			})
		})
		return checkHops(c, all, 30)
	})
}

// A PE does some of the work, and then stays in a method until the Finish has returned. Another has
// no element at all.
func TestLongMethodsDoNotDelayIt(t *testing.T) {
	var returned atomic.Bool
	var spinning atomic.Int32
	spin := act(func(*ctx) {
		spinning.Add(1)
		for !returned.Load() {
			time.Sleep(time.Millisecond)
		}
	})
	onTwo := chare.NewPlacement(func(i chare.Index, _ chare.Shape, _ int) int { return i[0] % 2 })
	err := chare.Run(chare.Config{PEs: 3}, func(c *ctx) error {
		defer returned.Store(true)
		all := actors(c, chare.Placed(onTwo))
		chare.WaitQuiescence(c)
		chare.New(c, (*actor).Do, spin, chare.OnPE(2))
		for spinning.Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		chare.Finish(c, func() { chare.Broadcast(c, all, (*actor).Hop, relay{Left: 50}) })
		if err := checkHops(c, all, 200); err != nil {
			return err
		}
		woken := chare.NewFuture[chare.Callback[none]](c)
		chare.Send(c, all.At(1), (*actor).Wait, act(func(c *ctx) {
			f := chare.NewFuture[none](c)
			woken.Callback().Send(c, f.Callback())
			f.Get(c)
			pause := chare.NewFuture[none](c)
			pause.Callback().Send(c, none{})
			pause.Get(c)
			acts[spin](c)
		}))
		wake := woken.Get(c)
		chare.Finish(c, func() { wake.Send(c, none{}) })
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
