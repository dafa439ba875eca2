package scheduling_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// job is the argument of a message that notes when it runs.
type job struct {
	priority, n int
	padding     []byte
}

var (
	ran  []job
	note = entry(func(_ *actor, _ *ctx, j job) { ran = append(ran, job{priority: j.priority, n: j.n}) })
)

func byPriority(a, b job) int {
	return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.n, b.n))
}

func checkOrder(t *testing.T, want int) {
	t.Helper()
	if len(ran) != want {
		t.Errorf("%d ran, want %d", len(ran), want)
	}
	for i := 1; i < len(ran); i++ {
		if byPriority(ran[i-1], ran[i]) > 0 {
			t.Fatalf("%v ran after %v, as number %d", ran[i], ran[i-1], i)
		}
	}
}

func TestNoMessageOvertakesAMoreUrgentOne(t *testing.T) {
	const messages = 6000
	ran = nil
	random := rand.New(rand.NewPCG(1, 2))
	run(t, 1, func(c *ctx) {
		to := chare.New(c, idle, none{})
		chare.WaitQuiescence(c)
		for n := range messages {
			j := job{random.IntN(5) - 2, n, make([]byte, random.IntN(20)/19*5000)}
			chare.Send(c, to, note, j, at(j.priority))
			if n%7 == 0 {
				chare.NewFuture[none](c).Callback().Send(c, none{})
			}
		}
	})
	checkOrder(t, messages)
}

// The first element to get the broadcast sends messages of every priority.
func TestABroadcastGivesWayToMoreUrgentMessages(t *testing.T) {
	const size = 3000
	var priority int
	guarded := entry(func(a *actor, c *ctx, j job) { note(a, c, j) })
	chare.Entry(guarded).When(func(*actor, job) bool { return true })
	cast := entry(func(a *actor, c *ctx, j job) {
		if c.Index()[0] > 0 {
			note(a, c, j)
			return
		}
		for _, other := range []int{9, 1, 0, -1, -9} {
			for n := range 20 {
				if other != priority {
					chare.Send(c, chare.Self[actor](c), note, job{priority: other, n: n}, at(other))
				}
			}
		}
	})
	for _, priority = range []int{-5, 0, 5} {
		ran = nil
		run(t, 1, func(c *ctx) {
			a := chare.NewArray(c, chare.Shape{size}, idle, none{})
			chare.WaitQuiescence(c)
			chare.Broadcast(c, a, cast, job{priority: priority}, at(priority))
			chare.Broadcast(c, a, guarded, job{priority: 7}, at(7))
		})
		others := 100
		if priority == 0 {
			others = 80
		}
		checkOrder(t, 2*size-1+others)
	}
}

func TestASectionsBroadcastGivesWayToMoreUrgentMessages(t *testing.T) {
	cast := entry(func(a *actor, c *ctx, j job) {
		if c.Index()[0] == 0 {
			chare.Send(c, chare.Self[actor](c), note, job{})
		} else {
			note(a, c, j)
		}
	})
	ran = nil
	run(t, 1, func(c *ctx) {
		s := chare.NewArray(c, chare.Shape{3}, idle, none{}).Section(c, []chare.Index{{0}, {1}, {2}})
		chare.Broadcast(c, s, cast, job{priority: 5}, at(5))
	})
	checkOrder(t, 3)
}

func TestAnUrgentReplyOvertakesABacklog(t *testing.T) {
	waiting := callable(func(*actor, *ctx, none) []int { return nil })
	chare.Callable(waiting).Threaded()
	for _, method := range []func(*actor, *ctx, none) []int{logOf, waiting} {
		ran = nil
		run(t, 1, func(c *ctx) {
			to := chare.New(c, idle, none{})
			for n := range 100 {
				chare.Send(c, to, note, job{priority: -n % 2}, at(-n%2))
			}
			chare.Call(c, to, method, none{}, at(-2)).Get(c)
			if len(ran) > 0 {
				t.Errorf("%d less urgent messages ran before the reply", len(ran))
			}
		})
	}
}

// Each PE has a backlog when its element contributes, and one of them is the root.
func TestAnUrgentReductionOvertakesABacklog(t *testing.T) {
	const backlog = 40_000 // which outlasts the simulator's longest delays
	var counted, before int
	count := entry(func(*actor, *ctx, none) { counted++ })
	result := entry(func(*actor, *ctx, none) { before = counted })
	start := entry(func(_ *actor, c *ctx, _ none) {
		for range backlog {
			chare.New(c, count, none{}, chare.OnPE(c.PE())) // never part of a burst, which takes no simulated time
		}
		chare.Arrive(c, chare.To(chare.ArrayOf[actor](c).At(0), result, urgent))
	})
	charetest.Run(t, charetest.Config{PEs: 2, Seeds: 4}, func(c *ctx) error {
		counted, before = 0, -1
		chare.NewArray(c, chare.Shape{2}, start, none{})
		chare.WaitQuiescence(c)
		if before < 0 || before > backlog/2 {
			return fmt.Errorf("%d messages ran before the result", before)
		}
		return nil
	})
}
