package scheduling_test

import (
	"math/rand/v2"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	asked int // of the guard of whenOpen

	whenOpen  = entry(func(a *actor, c *ctx, j job) { note(a, c, j) })
	whenOpen2 = entry(func(a *actor, c *ctx, j job) { note(a, c, j) })
	byTag     = entry(func(a *actor, c *ctx, j job) { note(a, c, j) })

	lastWhenOpen = entry(func(a *actor, c *ctx, j job) {
		note(a, c, j)
		c.Destroy()
	})

	open    = entry(func(a *actor, _ *ctx, _ none) { a.open = true })
	destroy = entry(func(_ *actor, c *ctx, _ none) { c.Destroy() })

	gate     chare.Future[none]
	openLate = threaded(func(a *actor, c *ctx, _ none) {
		gate = chare.NewFuture[none](c)
		gate.Get(c)
		a.open = true
	})
)

func init() {
	chare.Entry(whenOpen).When(func(a *actor, _ job) bool {
		asked++
		return a.open
	})
	chare.Entry(whenOpen2).When(func(a *actor, _ job) bool { return a.open })
	chare.Entry(lastWhenOpen).When(func(a *actor, _ job) bool { return a.open })
	chare.Entry(byTag).WhenTag(func(a *actor) int {
		if a.open {
			return 0
		}
		return 1
	}, func(job) int { return 0 })
}

type method = func(*actor, *ctx, job)

// sendInTurn sends messages so that each is held or parked before the next leaves. Equal priorities
// have one method.
func sendInTurn(c *ctx, to chare.Proxy[actor], count int, methods []method) {
	random := rand.New(rand.NewPCG(3, uint64(count)))
	for n := range count {
		rank := random.IntN(7)
		chare.Send(c, to, methods[rank%len(methods)], job{priority: rank - 3, n: n}, at(rank-3))
		chare.WaitQuiescence(c)
		if n%5 == 0 { // so that the guards look at them meanwhile
			chare.Send(c, to, idle, none{})
		}
	}
}

func TestHeldMessagesKeepTheirPriorities(t *testing.T) {
	type proxy = chare.Proxy[actor]
	then := func(steps ...func(*actor, *ctx, none)) func(*ctx, proxy) {
		return func(c *ctx, to proxy) {
			for _, step := range steps {
				chare.Send(c, to, step, none{})
				chare.WaitQuiescence(c)
			}
		}
	}
	for name, life := range map[string]struct {
		pes     int
		init    func(*actor, *ctx, none)
		release func(*ctx, proxy)
	}{
		"at a guard":      {1, idle, then(open)},
		"through a move":  {2, idle, then(hop, open)},
		"before the init": {1, openLate, func(c *ctx, _ proxy) { gate.Callback().Send(c, none{}) }},
		"before Insert":   {1, nil, func(c *ctx, to proxy) { chare.Insert(c, to, open, none{}) }},
		"through Destroy": {1, idle, func(c *ctx, to proxy) {
			then(destroy)(c, to)
			chare.Insert(c, to, open, none{})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, methods := range [][]method{{whenOpen}, {byTag}, {whenOpen, byTag, whenOpen2}} {
				for _, count := range []int{6, 40} {
					ran = nil
					run(t, life.pes, func(c *ctx) {
						to := chare.NewSparseArray[actor](c, chare.Shape{1}).At(0)
						if life.init != nil {
							chare.Insert(c, to, life.init, none{})
						}
						sendInTurn(c, to, count, methods)
						life.release(c, to)
					})
					checkOrder(t, count)
				}
			}
		})
	}
}

func TestHeldMessagesKeepTheirPrioritiesInACheckpoint(t *testing.T) {
	const count = 30
	dir := t.TempDir()
	body := func(c *ctx) {
		var a array
		if chare.Restored(c, &a) {
			chare.Send(c, a.At(0), open, none{})
			return
		}
		a = chare.NewArray(c, chare.Shape{1}, idle, none{})
		sendInTurn(c, a.At(0), count, []method{whenOpen, byTag})
		chare.Broadcast(c, a, whenOpen, job{priority: -2, n: count}, at(-2))
		if err := chare.Checkpoint(c, dir, a); err != nil {
			c.Abort(err)
		}
	}
	ran = nil
	run(t, 1, body)
	run(t, 2, body, "+restart", dir)
	checkOrder(t, count+1)
}

func TestHeldMessagesRankWithQueuedOnes(t *testing.T) {
	const count = 30
	openAndSend := entry(func(a *actor, c *ctx, _ none) {
		a.open = true
		for priority := -4; priority <= 4; priority++ {
			chare.Send(c, chare.Self[actor](c), whenOpen, job{priority: priority, n: count + 1}, at(priority))
		}
	})
	for _, priority := range []int{-2, 2} {
		ran = nil
		run(t, 1, func(c *ctx) {
			a := chare.NewArray(c, chare.Shape{1}, idle, none{})
			sendInTurn(c, a.At(0), count, []method{whenOpen})
			chare.Broadcast(c, a, whenOpen, job{priority: priority, n: count}, at(priority))
			chare.WaitQuiescence(c)
			chare.Send(c, a.At(0), openAndSend, none{})
		})
		checkOrder(t, count+1+9)
	}
}

func TestGuardsAreAskedOnlyWhenTheAnswerMayHaveChanged(t *testing.T) {
	const count = 200
	feed := entry(func(_ *actor, c *ctx, _ none) {
		for range count {
			chare.NewChannel[int](c, chare.ArrayOf[actor](c).At(0), 0).Send(c, 1)
		}
	})
	ran = nil
	run(t, 2, func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{2}, idle, none{})
		costs := func(what string, most int, do func()) {
			chare.WaitQuiescence(c)
			asked = 0
			do()
			chare.WaitQuiescence(c)
			if asked > most {
				t.Errorf("%s asked the guard %d times, want at most %d", what, asked, most)
			}
		}
		costs("holding", count, func() {
			for n := range count {
				chare.Send(c, a.At(0), whenOpen, job{}, at(n%3-1))
			}
		})
		costs("a move", 2*count, func() { chare.Send(c, a.At(0), hop, none{}) })
		costs("channel values", 0, func() { chare.Send(c, a.At(1), feed, none{}) })
		costs("held broadcasts", 2*count, func() {
			for range count {
				chare.Broadcast(c, a, whenOpen, job{})
			}
		})
		costs("releasing", 4*count, func() { chare.Send(c, a.At(0), open, none{}) })
	})
	checkOrder(t, 2*count)
}

func TestHeldMessagesThatGaveWayRunBeforeTheirChareEnds(t *testing.T) {
	const count = 3
	openThenEnd := entry(func(a *actor, c *ctx, _ none) {
		a.open = true
		chare.Send(c, chare.Self[actor](c), destroy, none{})
		chare.Send(c, chare.New(c, idle, none{}, chare.OnPE(0)), idle, none{}) // it still outranks them at the end
	})
	for _, kind := range []string{"single", "element", "broadcast"} {
		t.Run(kind, func(t *testing.T) {
			ran = nil
			run(t, 1, func(c *ctx) {
				a := chare.NewArray(c, chare.Shape{1}, idle, none{})
				to := a.At(0)
				if kind == "single" {
					to = chare.New(c, idle, none{})
				}
				for n := range count {
					if kind == "broadcast" {
						chare.Broadcast(c, a, whenOpen, job{priority: 1, n: n}, at(1))
					} else {
						chare.Send(c, to, whenOpen, job{priority: 1, n: n}, at(1))
					}
				}
				chare.WaitQuiescence(c)
				chare.Send(c, to, openThenEnd, none{})
			})
			checkOrder(t, count)
		})
	}
}

func TestHeldMessagesAfterOneThatDestroysWaitForTheNextElement(t *testing.T) {
	ran = nil
	run(t, 1, func(c *ctx) {
		to := chare.NewArray(c, chare.Shape{1}, idle, none{}).At(0)
		for n := range 2 {
			chare.Send(c, to, lastWhenOpen, job{priority: 2, n: n}, at(2))
		}
		chare.WaitQuiescence(c)
		chare.Send(c, to, open, none{})
		chare.Send(c, to, idle, none{}, at(1)) // the first follows this one, before its turn
		chare.WaitQuiescence(c)
		checkOrder(t, 1)
		chare.Insert(c, to, open, none{})
	})
	checkOrder(t, 2)
}

// Each job has the priority at which its broadcast should run.
func TestHeldBroadcastsRankWithTheMostUrgentThatFollows(t *testing.T) {
	sent, ranks := []int{4, -2, 6, 2, 2, 4, 4}, []int{-2, -2, 2, 2, 2, 4, 4}
	others := []int{-3, -1, 1, 3, 5}
	ran = nil
	run(t, 1, func(c *ctx) {
		a, other := chare.NewArray(c, chare.Shape{1}, idle, none{}), chare.New(c, idle, none{})
		for n, priority := range sent {
			chare.Broadcast(c, a, whenOpen, job{priority: ranks[n], n: n}, at(priority))
		}
		chare.WaitQuiescence(c)
		chare.Send(c, a.At(0), open, none{}, urgent)
		for _, priority := range others {
			chare.Send(c, other, note, job{priority: priority}, at(priority))
		}
	})
	checkOrder(t, len(sent)+len(others))
}

func TestAHeldMessageThatGaveWayRunsWhateverEndsItsChare(t *testing.T) {
	whenLogged := func(a *actor, _ none) bool { return len(a.log) > 0 }
	unlock := entry(func(a *actor, _ *ctx, _ none) { a.log = append(a.log, 0) })
	destroyInThread := threaded(func(_ *actor, c *ctx, _ none) { c.Destroy() })
	stop := func(_ *actor, c *ctx, _ none) { c.Destroy() }
	chare.Entry(stop).When(whenLogged)
	for _, priority := range []int{0, -1} {
		ran = nil
		run(t, 1, func(c *ctx) {
			to := chare.New(c, idle, none{})
			chare.Send(c, to, stop, none{}, at(priority))
			chare.Send(c, to, whenOpen, job{})
			chare.WaitQuiescence(c)
			chare.Send(c, to, open, none{}, at(-2))
			chare.Send(c, to, unlock, none{}, at(-1))
		})
		checkOrder(t, 1)
	}
	openAndEnd := entry(func(a *actor, c *ctx, all chare.Array[actor]) {
		a.open = true
		chare.Broadcast(c, all, destroyInThread, none{}, at(-1))
	})
	ran = nil
	run(t, 1, func(c *ctx) {
		all := chare.NewArray(c, chare.Shape{1}, idle, none{})
		chare.Send(c, all.At(0), whenOpen, job{})
		chare.WaitQuiescence(c)
		chare.Send(c, all.At(0), openAndEnd, all)
		chare.WaitQuiescence(c)
		checkOrder(t, 1)
	})
}

func TestADyingChareRunsNoHeldMessageAfterOneThatDestroysIt(t *testing.T) {
	ran = nil
	run(t, 1, func(c *ctx) {
		to := chare.NewArray(c, chare.Shape{1}, idle, none{}).At(0)
		for n := range 2 {
			chare.Send(c, to, lastWhenOpen, job{n: n})
		}
		chare.WaitQuiescence(c)
		chare.Send(c, to, open, none{}, at(-2))
		chare.Send(c, to, destroy, none{}, at(-1))
		chare.WaitQuiescence(c)
		checkOrder(t, 1)
		chare.Insert(c, to, open, none{})
	})
	checkOrder(t, 2)
}
