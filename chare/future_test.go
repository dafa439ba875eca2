package chare_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A maker makes futures and timers on its PE, for the body to use on another.
type maker struct {
	own   chare.Future[string]
	rings int
}

func init() {
	chare.Entry((*maker).Init)
	chare.Callable((*maker).Future)
	chare.Callable((*maker).Own)
	chare.Callable((*maker).ReadOwn).Threaded()
	chare.Entry((*maker).Move)
	chare.Callable((*maker).Timer)
	chare.Entry((*maker).Ring)
	chare.Callable((*maker).Rings)
	chare.Callable((*maker).Compute)
	chare.Callable((*maker).Uncopied)

	scenarios["a future is read after a move"] = futureMoved
	scenarios["GetWithin on another PE"] = getWithinAfar
	scenarios["First"] = firstOfMany
	scenarios["First in a node group"] = firstInNodeGroup
	scenarios["Drop and Stop"] = dropAndStop
}

func (m *maker) Init(c *ctx, _ none)                   { m.own = chare.NewFuture[string](c) }
func (*maker) Future(c *ctx, _ none) chare.Future[int] { return chare.NewFuture[int](c) }
func (m *maker) Own(*ctx, none) chare.Callback[string] { return m.own.Callback() }
func (m *maker) ReadOwn(c *ctx, _ none) string         { return m.own.Get(c) }
func (*maker) Move(c *ctx, _ none)                     { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }
func (m *maker) Ring(*ctx, none)                       { m.rings++ }
func (m *maker) Rings(*ctx, none) int                  { return m.rings }
func (*maker) Compute(c *ctx, n int) chare.Future[int] { return chare.Go(c, func() int { return n }) }
func (*maker) Uncopied(c *ctx, _ none) chare.Future[func()] {
	return chare.Go(c, func() func() { return func() {} })
}

func (*maker) Timer(c *ctx, d time.Duration) chare.Timer {
	return chare.NewTimer(c, d, chare.To(chare.Self[maker](c), (*maker).Ring))
}

func makerOn(c *ctx, pe int) chare.Proxy[maker] {
	return chare.New(c, (*maker).Init, none{}, chare.OnPE(pe%c.NumPEs()))
}

func futureOn(c *ctx, pe int) chare.Future[int] {
	return chare.Call(c, makerOn(c, pe), (*maker).Future, none{}).Get(c)
}

func futureMoved(c *ctx) {
	for _, early := range []bool{true, false} {
		m := makerOn(c, 1)
		answer := chare.Call(c, m, (*maker).Own, none{}).Get(c)
		if early {
			answer.Send(c, "forty-two")
		}
		chare.Send(c, m, (*maker).Move, none{})
		chare.WaitQuiescence(c)
		read := chare.Call(c, m, (*maker).ReadOwn, none{})
		chare.WaitQuiescence(c)
		answer.Send(c, map[bool]string{true: "a second value", false: "forty-two"}[early])
		expect(c, "the value", read.Get(c), "forty-two")
	}
	expect(c, "the result of Go", chare.Call(c, makerOn(c, 1), (*maker).Compute, 7).Get(c).Get(c), 7)
}

func getWithinAfar(c *ctx) {
	f := futureOn(c, 1)
	for _, limit := range []time.Duration{0, 0, 100 * time.Microsecond} {
		_, ok := f.GetWithin(c, limit)
		expect(c, "an empty future has a value", ok, false)
	}
	f.Callback().Send(c, 5)
	chare.WaitQuiescence(c)
	n, ok := f.GetWithin(c, 0)
	expect(c, "a value that was there", fmt.Sprint(n, ok), "5 true")

	f = futureOn(c, 1)
	futureOf(c, 6).Then(c, f.Callback())
	n, _ = f.GetWithin(c, time.Hour)
	expect(c, "a value that comes in time", n, 6)
}

// futureOf returns a future that gets n once the job is quiescent.
func futureOf(c *ctx, n int) chare.Future[int] {
	f := chare.NewFuture[int](c)
	chare.OnQuiescence(c, chare.To(chare.New(c, holdReply, reply{f.Callback(), n}), sendReply))
	return f
}

type reply struct {
	To chare.Callback[int]
	N  int
}

var (
	holdReply = entry(func(m *mover, _ *ctx, r reply) { m.done, m.n = r.To, r.N })
	sendReply = entry(func(m *mover, c *ctx, _ none) { m.done.Send(c, m.n) })
)

func firstOfMany(c *ctx) {
	var futures []chare.Future[int]
	for pe := range 6 {
		futures = append(futures, futureOn(c, pe))
	}
	for _, i := range []int{4, 1, 3} {
		futures[i].Callback().Send(c, i)
	}
	chare.WaitQuiescence(c)
	numbers := upTo(len(futures))
	for _, want := range []int{1, 3, 4, 5, 0, 2} {
		if !slices.Contains([]int{1, 3, 4}, want) {
			futureOf(c, want).Then(c, futures[slices.Index(numbers, want)].Callback())
		}
		i, got := chare.First(c, futures)
		expect(c, "the first and its value", []int{numbers[i], got}, []int{want, want})
		futures, numbers = slices.Delete(futures, i, i+1), slices.Delete(numbers, i, i+1)
	}
}

// A member waits on one PE while another has it, so several values may come before it is woken.
var drainCalls = threaded(func(_ *mover, c *ctx, to chare.Callback[int]) {
	var futures []chare.Future[int]
	for i := range 8 {
		futures = append(futures, chare.Call(c, makerOn(c, i), (*maker).Compute, i).Get(c))
		futures = append(futures, chare.Call(c, makerOn(c, i), (*maker).Rings, none{}))
	}
	sum := 0
	for len(futures) > 0 {
		i, n := chare.First(c, futures)
		futures, sum = slices.Delete(futures, i, i+1), sum+n
	}
	to.Send(c, sum)
})

func firstInNodeGroup(c *ctx) {
	g := chare.NewNodeGroup(c, idle, none{})
	var sums []chare.Future[int]
	for i := range 4 {
		sums = append(sums, chare.NewFuture[int](c))
		chare.Send(c, g.At(0), drainCalls, sums[i].Callback())
	}
	for _, sum := range sums {
		expect(c, "the sum", sum.Get(c), 28)
	}
}

func dropAndStop(c *ctx) {
	for pe := range 2 {
		f, m := futureOn(c, pe), makerOn(c, pe)
		f.Drop(c)
		f.Callback().Send(c, 1)
		fired := chare.Call(c, m, (*maker).Timer, 0).Get(c)
		for chare.Call(c, m, (*maker).Rings, none{}).Get(c) == 0 {
			chare.NewFuture[int](c).GetWithin(c, 100*time.Microsecond)
		}
		stopped := chare.Call(c, m, (*maker).Timer, time.Hour).Get(c)
		fired.Stop(c) // its place may be the next one's
		stopped.Stop(c)
		stopped.Stop(c)
	}
}

func TestFuturesInEveryOrder(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 4, PEsPerNode: 2, Seeds: 50}, succeeding(func(c *ctx) {
		getWithinAfar(c)
		firstOfMany(c)
		firstInNodeGroup(c)
	}))
}

func TestOnlyATimerThatIsNotStoppedFires(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 2}, succeeding(func(c *ctx) {
		for pe := range 2 {
			m := makerOn(c, pe)
			timer := func(d time.Duration) chare.Timer { return chare.Call(c, m, (*maker).Timer, d).Get(c) }
			fired := timer(0)
			chare.NewFuture[int](c).GetWithin(c, time.Second)
			timer(time.Minute)
			fired.Stop(c)
			timer(time.Minute).Stop(c)
			chare.NewFuture[int](c).GetWithin(c, time.Hour)
			expect(c, "rings", chare.Call(c, m, (*maker).Rings, none{}).Get(c), 2)
		}
	}))
}

func TestMistakesWithFuturesAndTimers(t *testing.T) {
	filled := func(c *ctx, pe int) chare.Future[int] {
		f := futureOn(c, pe)
		f.Callback().Send(c, 1)
		return f
	}
	one := func(f chare.Future[int]) []chare.Future[int] { return []chare.Future[int]{f} }
	for name, mistake := range map[string]struct {
		body func(c *ctx, pe int)
		want string
	}{
		"Get twice": {func(c *ctx, pe int) { f := filled(c, pe); f.Get(c); f.Get(c) }, `in the body: a Future was read twice`},
		"First after Get": {func(c *ctx, pe int) {
			f := filled(c, pe)
			f.Get(c)
			chare.First(c, one(f))
		}, `read twice`},
		"Then twice": {func(c *ctx, pe int) {
			f := futureOn(c, pe)
			f.Then(c, chare.NewFuture[int](c).Callback())
			f.Then(c, chare.NewFuture[int](c).Callback())
		}, `read twice`},
		"Get after Drop": {func(c *ctx, pe int) { f := filled(c, pe); f.Drop(c); f.Get(c) }, `dropped`},
		"Drop twice":     {func(c *ctx, pe int) { f := futureOn(c, pe); f.Drop(c); f.Drop(c) }, `dropped twice`},
		"Drop during First": {func(c *ctx, pe int) {
			f := futureOn(c, pe)
			chare.New(c, dropFuture, f)
			chare.First(c, one(f))
		}, `dropped`},
		"no futures":  {func(c *ctx, _ int) { chare.First[int](c, nil) }, `First was given no futures`},
		"zero Future": {func(c *ctx, _ int) { chare.First(c, one(chare.Future[int]{})) }, `zero Future`},
		"zero Timer":  {func(c *ctx, _ int) { chare.Timer{}.Stop(c) }, `zero Timer`},
		"uncopied": {func(c *ctx, pe int) {
			f := chare.Call(c, makerOn(c, 1), (*maker).Uncopied, none{}).Get(c)
			if pe == 0 {
				chare.WaitQuiescence(c)
			}
			f.Get(c)
		}, `the result of Go cannot be copied.*func\(\)`},
		"a stopped timer hides no deadlock": {func(c *ctx, pe int) {
			m := makerOn(c, pe)
			chare.Call(c, m, (*maker).Timer, 1<<62).Get(c).Stop(c)
			chare.First(c, one(futureOn(c, pe)))
		}, `deadlock(?s:.*)the body waits for one of the Futures given to First`},
	} {
		for pe := range 2 {
			body := succeeding(func(c *ctx) { mistake.body(c, pe) })
			errs := []error{charetest.Simulate(charetest.Config{PEs: 2}, 1, body), charetest.Simulate(charetest.Config{PEs: 2}, 2, body)}
			if !strings.Contains(name, "deadlock") || pe == 1 {
				errs = append(errs, chare.Run(chare.Config{PEs: 2}, body))
			}
			for _, err := range errs {
				if !regexp.MustCompile(mistake.want).MatchString(fmt.Sprint(err)) {
					t.Errorf("%s, made on PE %d: got %v, want %s", name, pe, err, mistake.want)
				}
			}
		}
	}
}

var dropFuture = entry(func(_ *mover, c *ctx, f chare.Future[int]) { f.Drop(c) })

type pendings struct {
	Futures []chare.Future[int]
	Timers  []chare.Timer
}

var makePendings = callable(func(_ *mover, c *ctx, n int) (e pendings) {
	for range n {
		e.Futures = append(e.Futures, chare.NewFuture[int](c))
		e.Timers = append(e.Timers, chare.NewTimer(c, time.Hour, chare.Future[none]{}.Callback()))
	}
	return e
})

func futureRounds(c *ctx) func(first int) {
	makers, empty := chare.NewArray(c, chare.Shape{flatPEs}, idle, none{}), futureOn(c, 1)
	return func(first int) {
		e := chare.Call(c, makers.At(first/flatBatch%flatPEs), makePendings, flatBatch).Get(c)
		var passed []chare.Future[int]
		for i, f := range e.Futures {
			e.Timers[i].Stop(c)
			f.Callback().Send(c, i)
			switch {
			case i%10 == 0:
				_, n := chare.First(c, []chare.Future[int]{empty, f})
				expect(c, "the first", n, i)
			case i%2 == 0:
				f.Drop(c)
			default:
				passed = append(passed, chare.NewFuture[int](c))
				f.Then(c, passed[len(passed)-1].Callback())
			}
		}
		rung := chare.NewFuture[none](c)
		for i, f := range passed {
			expect(c, "passed on", f.Get(c), 2*i+1)
			c.After(0, rung.Callback())
		}
		rung.Get(c)
	}
}

func TestFuturesAndTimersRunInFlatMemory(t *testing.T) { flat(t, flatSlack, futureRounds) }

// longMethod lets a test end the method that keeps a PE busy.
var longMethod struct {
	timer chan chare.Timer
	end   chan none
}

var keepBusy = entry(func(m *maker, c *ctx, _ none) {
	longMethod.timer <- m.Timer(c, time.Millisecond)
	<-longMethod.end
})

func TestStopOvertakesATimerThatFallsDueInALongMethod(t *testing.T) {
	longMethod.timer, longMethod.end = make(chan chare.Timer), make(chan none)
	run(t, 2, func(c *ctx) {
		m := makerOn(c, 1)
		chare.Send(c, m, keepBusy, none{})
		chare.Go(c, func() chare.Timer { return <-longMethod.timer }).Get(c).Stop(c)
		chare.NewFuture[int](c).GetWithin(c, 5*time.Millisecond)
		close(longMethod.end)
		chare.WaitQuiescence(c)
		expect(c, "rings", chare.Call(c, m, (*maker).Rings, none{}).Get(c), 0)
	})
}
