package chare_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type parcel struct {
	Numbers []float64
	names   map[string]*int
	skipped int `chare:"-"`
	Shape   fmt.Stringer
	When    time.Time
	Err     error
}

func init() {
	chare.RegisterType[time.Duration]()
	chare.RegisterError(io.EOF)
	echo := callable(func(_ *mover, _ *ctx, p parcel) parcel { return p })
	scenarios["an argument is copied before the send returns"] = func(c *ctx) {
		for _, where := range []chare.Option{chare.OnPE(0), lastPE(c)} {
			fresh := func() parcel {
				return parcel{Numbers: []float64{1, 2}, names: map[string]*int{"a": new(5)}, Shape: time.Second, When: time.Unix(5, 0).UTC()}
			}
			p := fresh()
			p.skipped, p.Err = 9, fmt.Errorf("reading: %w", io.EOF)
			reply := chare.Call(c, chare.New(c, idle, none{}, where), echo, p)
			p.Numbers[0], *p.names["a"] = 7, 7
			got := reply.Get(c)
			expect(c, "errors.Is", errors.Is(got.Err, io.EOF), true)
			got.Err = nil
			expect(c, "echo", got, fresh())
		}
	}
}

func init() {
	count := callable(func(_ *mover, _ *ctx, b []byte) int { return bytes.Count(b, []byte{byte(len(b))}) })
	chare.Callable(count).Borrowed()
	scenarios["messages of every size"] = func(c *ctx) {
		to, replies := chare.New(c, idle, none{}, lastPE(c)), map[int]chare.Future[int]{}
		sizes := []int{0, 1, 63, 100, 1990, 2048, 8191, 8300, 70000, 1<<20 + 3}
		for _, n := range sizes {
			replies[n] = chare.Call(c, to, count, bytes.Repeat([]byte{byte(n)}, n))
		}
		for _, n := range sizes {
			expect(c, "right bytes", replies[n].Get(c), n)
		}
	}
}

func init() {
	take := entry(func(m *mover, _ *ctx, b []byte) { m.n += len(b) })
	flood := entry(func(_ *mover, c *ctx, _ none) {
		peers, data := chare.GroupOf[mover](c), make([]byte, 5000)
		for i := range 1500 {
			chare.Send(c, peers.At((c.PE()+1)%c.NumPEs()), take, data[:i%2*4999+1])
		}
	})
	scenarios["PEs flood each other"] = func(c *ctx) {
		g := chare.NewGroup(c, flood, none{})
		chare.WaitQuiescence(c)
		for pe := range c.NumPEs() {
			expect(c, "bytes", stateOf(c, g.At(pe)).n, 750*5001)
		}
	}
}

func init() {
	inTurn := func(m *mover, _ *ctx, n int) { m.log, m.n = append(m.log, n), m.n+1 }
	byTag, byPredicate := entry(inTurn), entry(func(m *mover, c *ctx, n int) { inTurn(m, c, n) })
	chare.Entry(byTag).WhenTag(func(m *mover) int { return m.n }, func(n int) int { return n })
	chare.Entry(byPredicate).When(func(m *mover, n int) bool { return m.n == n })
	hop := entry(func(_ *mover, c *ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) })
	scenarios["held messages wait their turn, and move"] = func(c *ctx) {
		for _, m := range []func(*mover, *ctx, int){byTag, byPredicate} {
			to := chare.New(c, idle, none{})
			for n := 49; n > 0; n-- {
				chare.Send(c, to, m, n)
			}
			chare.WaitQuiescence(c)
			chare.Send(c, to, hop, none{})
			chare.WaitQuiescence(c)
			chare.Send(c, to, m, 0)
			chare.WaitQuiescence(c)
			got := stateOf(c, to)
			expect(c, "order", got.log, upTo(50))
			expect(c, "arrivals", got.arrivals, min(c.NumPEs()-1, 1))
		}
	}
	// Each tag has three messages, which the predicate takes in the reverse of the order sent.
	byBoth := entry(func(m *mover, c *ctx, n int) { inTurn(m, c, n) })
	chare.Entry(byBoth).WhenTag(func(m *mover) int { return m.n / 3 }, func(n int) int { return n / 3 }).
		When(func(m *mover, n int) bool { return m.n == n })
	scenarios["a tag and a predicate hold together"] = func(c *ctx) {
		to := chare.New(c, idle, none{})
		for n := 59; n >= 0; n-- {
			chare.Send(c, to, byBoth, n)
		}
		chare.WaitQuiescence(c)
		expect(c, "order", stateOf(c, to).log, upTo(60))
	}
	note := entry(func(m *mover, _ *ctx, n int) { m.log = append(m.log, n) })
	release := entry(func(m *mover, _ *ctx, _ none) { m.n = 1 })
	scenarios["a held broadcast holds the later ones"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{5}, idle, none{})
		chare.Broadcast(c, a, byTag, 1)
		chare.Broadcast(c, a, note, 2)
		chare.Send(c, a.At(3), release, none{})
		chare.WaitQuiescence(c)
		expect(c, "held", stateOf(c, a.At(2)).log, nil)
		expect(c, "released", stateOf(c, a.At(3)).log, []int{1, 2})
	}
}

func init() {
	type start struct{ Gate chare.Proxy[mover] }
	open := callable(func(*mover, *ctx, none) int { return 5 })
	chare.Callable(open).When(func(m *mover, _ none) bool { return m.n > 0 })
	unlock := entry(func(m *mover, _ *ctx, _ none) { m.n++ })
	wait := func(m *mover, c *ctx, s start) {
		got := chare.Call(c, s.Gate, open, none{}).Get(c)
		m.log = append(m.log, got)
	}
	slowInit, note := threaded(wait), entry(func(m *mover, _ *ctx, n int) { m.log = append(m.log, n) })
	scenarios["methods run during a wait, but not during init's"] = func(c *ctx) {
		gate := chare.New(c, idle, none{})
		starting, started := chare.New(c, slowInit, start{gate}), chare.New(c, idle, none{})
		chare.Send(c, started, slowInit, start{gate})
		chare.Send(c, starting, note, 1)
		chare.Send(c, started, note, 1)
		chare.WaitQuiescence(c)
		chare.Send(c, gate, unlock, none{})
		chare.WaitQuiescence(c)
		expect(c, "waiting init", stateOf(c, starting).log, []int{5, 1})
		expect(c, "waiting method", stateOf(c, started).log, []int{1, 5})
	}
}

func init() {
	store := entry(func(m *mover, _ *ctx, n int) { m.n += n })
	scenarios["futures"] = func(c *ctx) {
		f := chare.NewFuture[int](c)
		_, ok := f.GetWithin(c, time.Millisecond)
		expect(c, "early", ok, false)
		f.Callback().Send(c, 1)
		chare.WaitQuiescence(c)
		f.Callback().Send(c, 2)
		chare.WaitQuiescence(c)
		expect(c, "first value", f.Get(c), 1)
		f.Callback().Send(c, 3)

		sum, later := chare.New(c, idle, none{}, lastPE(c)), chare.NewFuture[int](c)
		later.Then(c, chare.To(sum, store))
		later.Callback().Send(c, 10)
		chare.Go(c, func() int { return 5 }).Then(c, chare.To(sum, store))
		quiet := chare.NewFuture[none](c)
		chare.OnQuiescence(c, quiet.Callback())
		quiet.Get(c)
		expect(c, "Then", stateOf(c, sum).n, 15)

		timer := chare.NewFuture[none](c)
		c.After(time.Millisecond, timer.Callback())
		_, ok = timer.GetWithin(c, time.Hour)
		expect(c, "After", ok, true)
		expect(c, "a result that cannot travel", chare.Go(c, func() func() int { return func() int { return 4 } }).Get(c)(), 4)
	}
	scenarios["ParallelFor covers each index once"] = func(c *ctx) {
		for _, n := range []int{0, 1, 1000} {
			visits := make([]int, n)
			chare.ParallelFor(c, n, func(lo, hi int) {
				for i := lo; i < hi; i++ {
					visits[i]++
				}
			})
			expect(c, "visits", visits, slices.Repeat([]int{1}, n))
		}
	}
}

func init() {
	table := chare.NewReadonly[map[string]int]()
	read := callable(func(_ *mover, c *ctx, _ none) int { return table.Get(c)["a"] })
	scenarios["every process has a readonly when Set returns"] = func(c *ctx) {
		g := chare.NewGroup(c, idle, none{})
		for n := range 3 {
			table.Set(c, map[string]int{"a": n})
			expect(c, "value", chare.Call(c, g.At(c.NumPEs()-1), read, none{}).Get(c), n)
		}
	}
}

func TestLowerPrioritiesRunFirst(t *testing.T) {
	var order []int
	note := entry(func(_ *mover, _ *ctx, n int) { order = append(order, n) })
	run(t, 1, func(c *ctx) {
		to := chare.New(c, idle, none{})
		chare.WaitQuiescence(c)
		for _, p := range []int{3, 0, -2, 5, -7, 0} {
			chare.Send(c, to, note, p, chare.Priority(int64(p)))
		}
		chare.To(to, note, chare.Priority(4)).Send(c, 4)
		chare.New(c, note, -3, chare.Priority(-3))
		chare.New(c, note, 0)
		chare.New(c, note, 2, chare.Priority(2))
	})
	if want := []int{-7, -3, -2, 0, 0, 0, 2, 3, 4, 5}; !slices.Equal(order, want) {
		t.Errorf("ran in the order %v, want %v", order, want)
	}
}

// The sender never yields, so only the watcher can send its batch.
func TestAMessageLeavesDuringALongMethod(t *testing.T) {
	var arrived atomic.Int32
	hit := entry(func(*mover, *ctx, none) { arrived.Add(1) })
	run(t, 2, func(c *ctx) {
		to := chare.New(c, idle, none{}, chare.OnPE(1))
		chare.WaitQuiescence(c)
		for range 3 {
			chare.Send(c, to, hit, none{})
		}
		for arrived.Load() < 3 {
			time.Sleep(100 * time.Microsecond)
		}
	})
}

func TestGoHoldsOffQuiescenceAndMigration(t *testing.T) {
	release, ended := make(chan struct{}), false
	work := entry(func(m *mover, c *ctx, _ none) {
		chare.Go(c, func() none { <-release; ended = true; return none{} })
		c.MigrateTo(1)
	})
	run(t, 2, func(c *ctx) {
		worker := chare.New(c, work, none{}, chare.OnPE(0))
		expect(c, "moves while it works", stateOf(c, worker).arrivals, 0)
		quiet := chare.NewFuture[none](c)
		chare.OnQuiescence(c, quiet.Callback())
		_, early := quiet.GetWithin(c, 20*time.Millisecond)
		expect(c, "quiescent while it works", early, false)
		close(release)
		quiet.Get(c)
		expect(c, "ended", ended, true)
		expect(c, "moves after", stateOf(c, worker).arrivals, 1)
	})
}

func init() {
	relay := threaded(func(_ *mover, c *ctx, done chare.Callback[int]) {
		done.Send(c, chare.NewChannel[int](c, chare.ArrayOf[mover](c).At(0), 1).Recv(c))
		c.Destroy()
	})
	feed := entry(func(_ *mover, c *ctx, _ none) {
		for n := range 5 {
			chare.NewChannel[int](c, chare.ArrayOf[mover](c).At(1), 1).Send(c, n)
		}
	})
	scenarios["a channel goes on with the next element at an index"] = func(c *ctx) {
		a := chare.NewSparseArray[mover](c, chare.Shape{2})
		chare.Insert(c, a.At(0), feed, none{})
		for n := range 5 {
			got := chare.NewFuture[int](c)
			chare.Insert(c, a.At(1), relay, got.Callback(), chare.OnPE(n%c.NumPEs()))
			expect(c, "value", got.Get(c), n)
		}
	}

	var chain func(*mover, *ctx, []int)
	chain = entry(func(_ *mover, c *ctx, n []int) {
		if before := n[0]; before > 0 {
			chare.New(c, chain, []int{before - 1}, chare.Priority(-1))
			expect(c, "borrowed argument", n[0], before)
		}
		c.Destroy()
	})
	chare.Entry(chain).Borrowed()
	scenarios["a borrowed init keeps its argument while it makes chares"] = func(c *ctx) { chare.New(c, chain, []int{300}) }
}
