package scheduling_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Methods send more, at priorities that repeat, that share their low bits, and that are all different.
func TestEachMessageThatRunsIsTheMostUrgentThatWaits(t *testing.T) {
	const messages, kept = 20_000, 300
	var waiting []job
	var sent int
	var send func(c *ctx)
	random := rand.New(rand.NewPCG(3, 4))
	check := entry(func(_ *actor, c *ctx, j job) {
		if byPriority(j, waiting[0]) != 0 {
			c.Abort(fmt.Errorf("%d at priority %d ran before %d at %d", j.n, j.priority, waiting[0].n, waiting[0].priority))
		}
		waiting = waiting[1:]
		for sent < messages && (len(waiting) == 0 || len(waiting) < kept && random.IntN(3) > 0) {
			send(c)
		}
	})
	for name, draw := range map[string]func() int{
		"a few":     func() int { return random.IntN(5) - 2 },
		"steps":     func() int { return sent/200 + random.IntN(2) },
		"colliding": func() int { return 32 * (random.IntN(7) - 3) },
		"distinct":  func() int { return random.IntN(1<<20) - 1<<19 },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, func(c *ctx) {
				a := chare.NewArray(c, chare.Shape{4}, idle, none{})
				chare.WaitQuiescence(c)
				waiting, sent = nil, 0
				send = func(c *ctx) {
					j := job{draw(), sent, make([]byte, []int{0, 0, 0, 0, 0, 0, 700, 5000}[random.IntN(8)])}
					place, _ := slices.BinarySearchFunc(waiting, j, byPriority)
					waiting = slices.Insert(waiting, place, j)
					sent++
					chare.Send(c, a.At(sent%4), check, j, at(j.priority))
				}
				for range kept {
					send(c)
				}
			})
			if sent < messages || len(waiting) > 0 {
				t.Errorf("%d were sent, and %d never ran", sent, len(waiting))
			}
		})
	}
}

// Each method of a long burst makes one piece of work, which must run before the next.
func TestABurstOfOnePriorityGivesWayToWhatItsMethodsCause(t *testing.T) {
	const burst = 3000
	var caused, answered int
	var cause func(c *ctx, a array)
	answer := entry(func(*actor, *ctx, none) { answered++ })
	step := entry(func(_ *actor, c *ctx, _ none) {
		if answered != caused {
			c.Abort(fmt.Errorf("method %d ran before what the last one caused", caused))
		}
		caused++
		cause(c, chare.ArrayOf[actor](c))
	})
	listen := threaded(func(_ *actor, c *ctx, count int) {
		for range count {
			chare.NewChannel[int](c, chare.ArrayOf[actor](c).At(0), 0).Recv(c)
			answered++
		}
	})
	for name, test := range map[string]struct {
		priority, values int
		cause            func(c *ctx, a array)
	}{
		"a default message":  {5, 0, func(c *ctx, a array) { chare.Send(c, a.At(1), answer, none{}) }},
		"a lower priority":   {5, 0, func(c *ctx, a array) { chare.Send(c, a.At(1), answer, none{}, at(4)) }},
		"a more urgent one":  {-5, 0, func(c *ctx, a array) { chare.Send(c, a.At(1), answer, none{}, at(-6)) }},
		"an urgent one":      {0, 0, func(c *ctx, a array) { chare.Send(c, a.At(1), answer, none{}, at(-1)) }},
		"a new chare":        {5, 0, func(c *ctx, _ array) { chare.New(c, answer, none{}) }},
		"a value of channel": {5, burst, func(c *ctx, a array) { chare.NewChannel[int](c, a.At(1), 0).Send(c, 0) }},
	} {
		t.Run(name, func(t *testing.T) {
			caused, answered, cause = 0, 0, test.cause
			run(t, 1, func(c *ctx) {
				a := chare.NewArray(c, chare.Shape{2}, idle, none{})
				chare.Send(c, a.At(1), listen, test.values)
				chare.WaitQuiescence(c)
				for range burst {
					chare.Send(c, a.At(0), step, none{}, at(test.priority))
				}
			})
			if answered != burst {
				t.Errorf("%d ran, want %d", answered, burst)
			}
		})
	}
}

// A message that is held in the middle of a run waits its turn, and its guard is asked about it once.
func TestAGuardHoldsMessagesWithinARun(t *testing.T) {
	const elements, steps = 50, 40
	var tagged int
	take := entry(func(a *actor, _ *ctx, step int) { a.log = append(a.log, step) })
	chare.Entry(take).WhenTag(func(a *actor) int { return len(a.log) }, func(step int) int {
		tagged++
		return step
	})
	random := rand.New(rand.NewPCG(5, 6))
	run(t, 1, func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{elements}, idle, none{})
		chare.WaitQuiescence(c)
		for pair := 0; pair < steps; pair += 2 {
			for _, n := range random.Perm(2 * elements) {
				chare.Send(c, a.At(n/2), take, pair+n%2)
			}
		}
		chare.WaitQuiescence(c)
		for i := range elements {
			if log := chare.Call(c, a.At(i), logOf, none{}).Get(c); len(log) != steps || !slices.IsSorted(log) {
				t.Errorf("element %d ran %v", i, log)
			}
		}
	})
	if tagged != elements*steps {
		t.Errorf("%d tags were taken of %d messages", tagged, elements*steps)
	}
}

func TestAMessageHeldWithinARunRaisesNoFurtherQuestion(t *testing.T) {
	const rounds = 100
	var asked int
	open := entry(func(a *actor, _ *ctx, _ none) { a.open = true })
	take := entry(func(*actor, *ctx, none) {})
	chare.Entry(take).When(func(a *actor, _ none) bool {
		asked++
		return a.open
	})
	run(t, 1, func(c *ctx) {
		ready, unready := chare.New(c, open, none{}), chare.New(c, idle, none{})
		chare.WaitQuiescence(c)
		for range rounds {
			chare.Send(c, ready, take, none{})
			chare.Send(c, unready, take, none{})
		}
		chare.WaitQuiescence(c)
		if asked != 2*rounds {
			t.Errorf("%d messages raised %d questions", 2*rounds, asked)
		}
		chare.Send(c, unready, open, none{})
	})
}

func TestAReleasedMessageWaitsForTheRestOfAMoreUrgentBurst(t *testing.T) {
	const burst = 100
	held := entry(func(_ *actor, _ *ctx, j job) { ran = append(ran, j) })
	chare.Entry(held).When(func(a *actor, _ job) bool { return a.open })
	opening := entry(func(a *actor, _ *ctx, j job) {
		a.open = true
		ran = append(ran, j)
	})
	ran = nil
	run(t, 1, func(c *ctx) {
		to := chare.New(c, idle, none{})
		chare.Send(c, to, held, job{priority: 6}, at(6))
		chare.WaitQuiescence(c)
		for n := range burst {
			chare.Send(c, to, opening, job{priority: 5, n: n}, at(5))
		}
	})
	checkOrder(t, burst+1)
}

// dear counts how often it is decoded.
type dear struct{ n *byte }

var decodings atomic.Int64

func (d dear) MarshalBinary() ([]byte, error) { return []byte{*d.n}, nil }

func (d *dear) UnmarshalBinary(b []byte) error {
	decodings.Add(1)
	d.n = new(b[0])
	return nil
}

func TestAGuardAndItsMethodShareOneDecoding(t *testing.T) {
	const messages = 200
	want, tag, ready := func(a *actor) int { return len(a.log) }, func(d dear) int { return int(*d.n) }, func(*actor, dear) bool { return true }
	plain := func(a *actor, _ *ctx, d dear) { a.log = append(a.log, int(*d.n)) }
	waiting := func(a *actor, c *ctx, d dear) { plain(a, c, d) }
	called := func(a *actor, c *ctx, d dear) none { plain(a, c, d); return none{} }
	chare.Entry(plain).WhenTag(want, tag).When(ready)
	chare.Entry(waiting).Threaded().When(ready).WhenTag(want, tag)
	chare.Callable(called).WhenTag(want, tag).When(ready)
	for name, send := range map[string]func(*ctx, chare.Proxy[actor], dear){
		"plain":    func(c *ctx, to chare.Proxy[actor], d dear) { chare.Send(c, to, plain, d) },
		"threaded": func(c *ctx, to chare.Proxy[actor], d dear) { chare.Send(c, to, waiting, d) },
		"called":   func(c *ctx, to chare.Proxy[actor], d dear) { chare.Call(c, to, called, d) },
	} {
		run(t, 1, func(c *ctx) {
			to := chare.New(c, idle, none{})
			chare.WaitQuiescence(c)
			decodings.Store(0)
			for n := range byte(messages) {
				send(c, to, dear{&n})
			}
			log := chare.Call(c, to, logOf, none{}).Get(c)
			if len(log) != messages || log[messages-1] != messages-1 || decodings.Load() != messages {
				t.Errorf("%s: %d decodings gave %v", name, decodings.Load(), log)
			}
		})
	}
}
