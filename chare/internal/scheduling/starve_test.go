package scheduling_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

type (
	array = chare.Array[actor]
	reply = chare.Callback[none]
)

const elements = 6

var (
	urgent = at(-100)

	answer = entry(func(_ *actor, c *ctx, to reply) { to.Send(c, none{}) })
	arrive = entry(func(_ *actor, c *ctx, to reply) { chare.Arrive(c, to) })
	hop    = entry(func(_ *actor, c *ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) })
	atSync = entry(func(_ *actor, c *ctx, to reply) {
		resumed = to
		chare.AtSync(c, resume)
	})
	resumed reply
	resume  = entry(func(_ *actor, c *ctx, _ none) { chare.Arrive(c, resumed) })

	allreduce = threaded(func(_ *actor, c *ctx, to reply) {
		chare.Allreduce(c, 1, chare.Sum[int]())
		chare.Arrive(c, to)
	})
	meet = threaded(func(_ *actor, c *ctx, m meeting) {
		chare.Allreduce(c, 1, chare.Sum[int](), chare.Over(m.over))
		chare.Arrive(c, m.done, chare.Over(m.over))
	})
	exchange = threaded(func(_ *actor, c *ctx, to reply) {
		ch := chare.NewChannel[int](c, chare.ArrayOf[actor](c).At(elements-1-c.Index()[0]), 0)
		ch.Send(c, 1)
		ch.Recv(c)
		chare.Arrive(c, to)
	})
	fetch = threaded(func(_ *actor, c *ctx, f fetching) {
		done := chare.NewFuture[error](c)
		f.from.Get(c, 0, make([]int, 1), done.Callback())
		if err := done.Get(c); err != nil {
			c.Abort(err)
		}
		f.done.Send(c, none{})
	})
	expose = callable(func(_ *actor, c *ctx, _ none) chare.Region[int] { return chare.Expose(c, make([]int, 1)) })
)

type meeting struct {
	over chare.Section[actor]
	done reply
}

type fetching struct {
	from chare.Region[int]
	done reply
}

// Each of these must lead to done, while every PE has a stream of urgent messages.
var unstarved = map[string]func(c *ctx, a array, done reply){
	"a broadcast and its reduction": func(c *ctx, a array, done reply) { chare.Broadcast(c, a, arrive, done, urgent) },
	"a broadcast behind less urgent ones": func(c *ctx, a array, done reply) {
		for _, priority := range []int{0, 5, -1} {
			chare.Broadcast(c, a, idle, none{}, at(priority))
		}
		chare.Broadcast(c, a, arrive, done, urgent)
	},
	"a broadcast behind a mark": func(c *ctx, a array, done reply) {
		for range 300 {
			chare.Broadcast(c, a, idle, none{}, urgent)
		}
		chare.Broadcast(c, a, arrive, done, urgent)
	},
	"a section": func(c *ctx, a array, done reply) {
		s := a.Section(c, []chare.Index{{1}, {elements - 1}})
		chare.Broadcast(c, s, meet, meeting{s, done}, urgent)
	},
	"Allreduce": func(c *ctx, a array, done reply) { chare.Broadcast(c, a, allreduce, done, urgent) },
	"a channel": func(c *ctx, a array, done reply) { chare.Broadcast(c, a, exchange, done, urgent) },
	"balancing": func(c *ctx, a array, done reply) { chare.Broadcast(c, a, atSync, done, urgent) },
	"a timer":   func(c *ctx, _ array, done reply) { c.After(time.Microsecond, done) },
	"GetWithin": func(c *ctx, _ array, done reply) {
		chare.NewFuture[none](c).GetWithin(c, time.Microsecond)
		done.Send(c, none{})
	},
	"Go": func(c *ctx, _ array, done reply) { chare.Go(c, func() none { return none{} }).Then(c, done) },
	"a transfer": func(c *ctx, a array, done reply) {
		chare.Send(c, a.At(0), fetch, fetching{chare.Call(c, a.At(elements-1), expose, none{}, urgent).Get(c), done}, urgent)
	},
	"moves": func(c *ctx, a array, done reply) {
		for range 3 {
			chare.Send(c, a.At(2), hop, none{}, urgent)
			chare.Call(c, a.At(2), logOf, none{}, urgent).Get(c)
		}
		done.Send(c, none{})
	},
	"NewGroup":     func(c *ctx, _ array, done reply) { chare.NewGroup(c, arrive, done) },
	"NewNodeGroup": func(c *ctx, _ array, done reply) { chare.NewNodeGroup(c, arrive, done) },
	"NewArray":     func(c *ctx, _ array, done reply) { chare.NewArray(c, chare.Shape{elements}, arrive, done) },
	"New":          func(c *ctx, _ array, done reply) { chare.New(c, answer, done) },
	"New on a PE": func(c *ctx, _ array, done reply) {
		chare.Send(c, chare.New(c, idle, none{}, chare.OnPE(c.NumPEs()-1)), answer, done, urgent)
	},
	"Insert": func(c *ctx, _ array, done reply) {
		sparse := chare.NewSparseArray[actor](c, chare.Shape{elements})
		for i := range elements {
			chare.Insert(c, sparse.At(i), arrive, done, chare.OnPE(i%c.NumPEs()))
		}
		sparse.DoneInserting(c)
	},
}

func TestAnUrgentStreamStarvesNoneOfTheRuntimesWork(t *testing.T) {
	const mostTurns = 4_000_000 // a step of the simulator runs up to 8, and a late message may take thousands of steps
	var turns int
	var stop bool
	var spin func(*actor, *ctx, none)
	spin = entry(func(_ *actor, c *ctx, _ none) {
		turns++
		if turns > mostTurns {
			c.Abort(fmt.Errorf("it starved for %d turns", mostTurns))
		}
		if !stop {
			chare.Send(c, chare.Self[actor](c), spin, none{}, at(-10))
		}
	})
	for name, start := range unstarved {
		t.Run(name, func(t *testing.T) {
			for _, pes := range []int{1, 4} {
				cfg := charetest.Config{PEs: pes, PEsPerNode: min(pes, 2), Seeds: 3, Args: []string{"+balancer", "rotate"}}
				charetest.Run(t, cfg, func(c *ctx) error {
					turns, stop = 0, false
					spinners, a := chare.NewGroup(c, idle, none{}), chare.NewArray(c, chare.Shape{elements}, idle, none{}, chare.Balanced())
					chare.WaitQuiescence(c)
					for i := range 16 * pes {
						chare.Send(c, spinners.At(i%pes), spin, none{}, at(-10))
					}
					done := chare.NewFuture[none](c)
					start(c, a, done.Callback())
					done.Get(c)
					stop = true
					return nil
				})
			}
		})
	}
}

// stream keeps one message at a priority going on a chare, until done says to stop, and counts its turns.
type stream struct {
	turns, most int
	priority    int
	done        func() bool
}

var (
	current *stream
	flow    func(*actor, *ctx, none)
)

func init() {
	flow = entry(func(_ *actor, c *ctx, _ none) {
		current.turns++
		if current.turns < current.most && !current.done() {
			chare.Send(c, chare.Self[actor](c), flow, none{}, at(current.priority))
		}
	})
}

func TestCreationsAndMessagesShareAPE(t *testing.T) {
	const links = 500
	var made int
	var link func(*actor, *ctx, none)
	link = entry(func(_ *actor, c *ctx, _ none) {
		made++
		if made < links {
			chare.New(c, link, none{})
		}
		c.Destroy()
	})
	for _, c := range []struct{ priority, least, most int }{{0, links / 2, 2*links + 32}, {-1, 255 * links, 257 * links}} {
		made, current = 0, &stream{most: 300 * links, priority: c.priority, done: func() bool { return made == links }}
		run(t, 1, func(c *ctx) {
			chare.New(c, link, none{})
			chare.New(c, flow, none{}, chare.OnPE(0))
		})
		if current.turns < c.least || current.turns > c.most {
			t.Errorf("at priority %d, %d messages ran beside %d creations, want %d to %d", c.priority, current.turns, links, c.least, c.most)
		}
	}
}

// Otherwise inits that each send many messages would fill the queue.
func TestACreationWaitsForTheMessagesBeforeIt(t *testing.T) {
	const each = 3000
	var made, waiting, mostWaiting int
	var sink chare.Proxy[actor]
	take := callable(func(*actor, *ctx, none) none { // a call is never part of a burst
		waiting--
		return none{}
	})
	var link func(*actor, *ctx, none)
	link = entry(func(_ *actor, c *ctx, _ none) {
		for range each {
			chare.Call(c, sink, take, none{})
		}
		made++
		waiting += each
		mostWaiting = max(mostWaiting, waiting)
		if made < 10 {
			chare.New(c, link, none{})
		}
	})
	run(t, 1, func(c *ctx) {
		sink = chare.New(c, idle, none{})
		chare.New(c, link, none{})
	})
	if mostWaiting > 2*each {
		t.Errorf("%d messages waited, and an init sends %d", mostWaiting, each)
	}
}

func TestResumptionsAndMessagesShareAPE(t *testing.T) {
	const waits = 400
	for _, c := range []struct{ priority, most int }{{0, 4 * waits}, {-1, 9 * waits}} {
		resumptions := 0
		current = &stream{most: 100 * waits, priority: c.priority, done: func() bool { return resumptions == waits }}
		run(t, 1, func(c *ctx) {
			chare.New(c, flow, none{}, chare.OnPE(0))
			for ; resumptions < waits; resumptions++ {
				f := chare.NewFuture[none](c)
				f.Callback().Send(c, none{})
				f.Get(c)
			}
		})
		if current.turns < waits/2 || current.turns > c.most {
			t.Errorf("at priority %d, %d messages ran beside %d resumptions", c.priority, current.turns, waits)
		}
	}
}
