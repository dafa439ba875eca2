package chare_test

import (
	"math"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

var whereabouts = entry(func(_ *mover, c *ctx, to chare.Callback[[]int]) { chare.Gather(c, c.PE(), to) })

func init() {
	reversed := chare.NewPlacement(func(i chare.Index, shape chare.Shape, pes int) int { return (shape[0] - i[0]) % pes })
	scenarios["placements"] = func(c *ctx) {
		pes := c.NumPEs()
		for want, opts := range map[*func(int) int][]chare.Option{
			new(func(i int) int { return i / 2 }):             nil,
			new(func(i int) int { return i % pes }):           {chare.Placed(chare.RoundRobin())},
			new(func(i int) int { return (2*pes - i) % pes }): {chare.Placed(reversed)},
		} {
			homes := chare.NewFuture[[]int](c)
			chare.NewArray(c, chare.Shape{2 * pes}, whereabouts, homes.Callback(), opts...)
			for i, pe := range homes.Get(c) {
				expect(c, "home", pe, (*want)(i))
			}
		}
	}
}

func init() {
	index := callable(func(_ *mover, c *ctx, _ none) chare.Index {
		self := chare.Self[mover](c)
		expect(c, "Self", self, chare.ArrayOf[mover](c).AtIndex(c.Index()))
		expect(c, "Local", self.Local(c) != nil, true)
		return self.Index()
	})
	scenarios["six dimensions and 63-bit keys"] = func(c *ctx) {
		for _, shape := range []chare.Shape{{math.MaxInt}, {3, 1, 1 << 10, 7, 1000, 33}} {
			a := chare.NewSparseArray[mover](c, shape)
			var corner chare.Index
			for d, extent := range shape {
				corner[d] = extent - 1
			}
			reply := chare.Call(c, a.At(corner[:len(shape)]...), index, none{}) // waits for the insert
			chare.Insert(c, a.AtIndex(corner), idle, none{}, lastPE(c))
			expect(c, "index", reply.Get(c), corner)
			expect(c, "shape", a.Shape(), shape)
		}
	}
}

func init() {
	mark := entry(func(m *mover, c *ctx, n int) { m.n = n + c.Node() })
	look := callable(func(_ *mover, c *ctx, g chare.Group[mover]) bool { return g.Local(c).n == 100+c.Node() })
	var relay func(*mover, *ctx, []chare.Group[mover])
	relay = entry(func(_ *mover, c *ctx, groups []chare.Group[mover]) {
		expect(c, "member", groups[1].Local(c).n, 100+c.Node())
		if next := c.PE() + 1; next < c.NumPEs() {
			chare.Send(c, groups[0].At(next), relay, groups)
		}
	})
	scenarios["a group is there before its handle"] = func(c *ctx) {
		spies := chare.NewGroup(c, idle, none{})
		chare.WaitQuiescence(c)
		for _, create := range []func(*ctx, func(*mover, *ctx, int), int) chare.Group[mover]{chare.NewGroup[mover, int], chare.NewNodeGroup[mover, int]} {
			g := create(c, mark, 100)
			chare.Send(c, spies.At(0), relay, []chare.Group[mover]{spies, g})
			reply := chare.Call(c, spies.At(c.NumPEs()-1), look, g)
			expect(c, "on the creator", g.Local(c).n, 100)
			expect(c, "elsewhere", reply.Get(c), true)
		}
	}
	tally := entry(func(m *mover, _ *ctx, _ none) { m.n++ })
	hammer := entry(func(_ *mover, c *ctx, g chare.Group[mover]) {
		for range 100 {
			chare.Send(c, g.At(c.Node()), tally, none{})
		}
	})
	total := entry(func(m *mover, c *ctx, to chare.Callback[[]int]) { chare.Gather(c, m.n+c.Index()[0], to) })
	scenarios["a node group has one member in each process"] = func(c *ctx) {
		g := chare.NewNodeGroup(c, idle, none{})
		chare.NewGroup(c, hammer, g)
		chare.WaitQuiescence(c)
		totals := chare.NewFuture[[]int](c)
		chare.Broadcast(c, g, total, totals.Callback())
		want := upTo(c.NumNodes())
		for i := range want {
			want[i] += 100 * c.NumPEs() / c.NumNodes()
		}
		expect(c, "totals", totals.Get(c), want)
	}
}

// fibber is a call of fib that moves about while it waits.
type fibber struct {
	reply          chare.Callback[[2]int]
	pending, total int
	pes            int // a bit for each PE that a call started on
}

type fibCall struct {
	N     int
	Reply chare.Callback[[2]int]
	Roam  bool
}

func init() {
	chare.Entry((*fibber).Init)
	chare.Entry((*fibber).Result)
	scenarios["single chares spread, move and end"] = func(c *ctx) { expect(c, "fib", fib(c, 10, true)[0], 89) }
}

func fib(c *ctx, n int, roam bool) [2]int {
	result := chare.NewFuture[[2]int](c)
	chare.New(c, (*fibber).Init, fibCall{n, result.Callback(), roam})
	return result.Get(c)
}

func (f *fibber) Init(c *ctx, call fibCall) {
	if f.reply, f.pending, f.pes = call.Reply, 2, 1<<c.PE(); call.N < 2 {
		f.pending = 1
		f.Result(c, [2]int{1})
		return
	}
	reply := chare.To(chare.Self[fibber](c), (*fibber).Result)
	chare.New(c, (*fibber).Init, fibCall{call.N - 1, reply, call.Roam})
	chare.New(c, (*fibber).Init, fibCall{call.N - 2, reply, call.Roam}, chare.Priority(int64(call.N%3-1)))
	if call.Roam {
		c.MigrateTo(call.N % c.NumPEs())
	}
}

func (f *fibber) Result(c *ctx, r [2]int) {
	f.total, f.pes = f.total+r[0], f.pes|r[1]
	if f.pending--; f.pending == 0 {
		f.reply.Send(c, [2]int{f.total, f.pes})
		c.Destroy()
	}
}

func TestStealingReachesEveryPE(t *testing.T) {
	for _, pes := range []int{5, 24} {
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 3}, succeeding(func(c *ctx) {
			expect(c, "fib and its PEs", fib(c, 14, false), [2]int{610, 1<<pes - 1})
		}))
	}
}

func init() {
	both := callable(func(m *mover, c *ctx, other chare.Array[mover]) []int {
		return []int{c.PE(), m.arrivals, other.AtIndex(c.Index()).Local(c).arrivals}
	})
	leave := entry(func(_ *mover, c *ctx, _ none) { c.MigrateTo(c.NumPEs() - 1) })
	scenarios["bound elements move together"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{1}, idle, none{})
		b := chare.NewSparseArray[mover](c, chare.Shape{1}, chare.BoundTo(a))
		chare.Insert(c, b.At(0), leave, none{})
		chare.WaitQuiescence(c)
		moves := min(c.NumPEs()-1, 1)
		expect(c, "PE and moves", chare.Call(c, a.At(0), both, b).Get(c), []int{c.NumPEs() - 1, moves, moves})
	}
}

func init() {
	var step func(*mover, *ctx, int)
	step = entry(func(m *mover, c *ctx, sum int) {
		n := chare.ArrayOf[mover](c).Shape()[0]
		expect(c, "sum", sum, m.n*n)
		if m.n++; m.n > 500 {
			chare.Contribute(c, m.arrivals, chare.Sum[int](), m.done)
			return
		}
		chare.Contribute(c, m.n, chare.Sum[int](), chare.ToAll(chare.ArrayOf[mover](c), step))
		if (c.Index()[0]+m.n)%2 == 0 {
			c.MigrateTo((c.PE() + 1) % c.NumPEs())
		}
	})
	start := entry(func(m *mover, _ *ctx, done chare.Callback[int]) { m.done = done })
	scenarios["half the array contributes and moves at each of 500 steps"] = func(c *ctx) {
		moves := chare.NewFuture[int](c)
		chare.Broadcast(c, chare.NewArray(c, chare.Shape{8}, start, moves.Callback()), step, 0)
		expect(c, "moves", moves.Get(c), 2000*min(c.NumPEs()-1, 1))
	}

	roam := entry(func(m *mover, c *ctx, n int) {
		m.log = append(m.log, n)
		c.MigrateTo((c.PE() + n%3) % c.NumPEs())
	})
	var shout func(*mover, *ctx, int)
	shout = entry(func(_ *mover, c *ctx, n int) {
		chare.Broadcast(c, chare.ArrayOf[mover](c), roam, n)
		if c.MigrateTo((c.PE() + 1) % c.NumPEs()); n < 1099 {
			chare.Send(c, chare.Self[mover](c), shout, n+1)
		}
	})
	scenarios["hundreds of broadcasts fly while elements move"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{4}, idle, none{})
		chare.Send(c, a.At(1), shout, 1000)
		for n := range 400 {
			chare.Broadcast(c, a, roam, n)
		}
		chare.WaitQuiescence(c)
		order := stateOf(c, a.At(0)).log
		for i := range 4 {
			expect(c, "one order for all", stateOf(c, a.At(i)).log, order)
		}
		slices.SortStableFunc(order, func(a, b int) int { return a/1000 - b/1000 })
		expect(c, "each sender's order", order, slices.Concat(upTo(400), upTo(1100)[1000:]))
	}
}

func init() {
	reborn := entry(func(m *mover, _ *ctx, life int) { m.n = life })
	die := callable(func(m *mover, c *ctx, _ none) [2]int {
		c.Destroy()
		chare.Insert(c, chare.Self[mover](c), reborn, m.n+1, chare.OnPE((m.n+1)%c.NumPEs()))
		return [2]int{m.n, c.PE()}
	})
	scenarios["an index is reborn on another PE, over and over"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{1}, reborn, 0)
		var replies []chare.Future[[2]int]
		for range 60 {
			replies = append(replies, chare.Call(c, a.At(0), die, none{}))
		}
		var lives []int
		for _, reply := range replies {
			r := reply.Get(c)
			expect(c, "PE", r[1], r[0]%c.NumPEs())
			lives = append(lives, r[0])
		}
		expect(c, "one message for each life", slices.Sorted(slices.Values(lives)), upTo(60))
	}

	last := entry(func(_ *mover, c *ctx, to chare.Callback[[]int]) {
		chare.Gather(c, c.Index()[0], to)
		c.Destroy()
	})
	scenarios["an array with fewer elements than PEs empties and fills again"] = func(c *ctx) {
		a := chare.NewSparseArray[mover](c, chare.Shape{100})
		for round := range 5 {
			keys := []int{round, 50, 99}[:1+round%3]
			for _, key := range keys {
				chare.Insert(c, a.At(key), idle, none{})
			}
			a.DoneInserting(c)
			members := chare.NewFuture[[]int](c)
			chare.Broadcast(c, a, last, members.Callback())
			expect(c, "members", members.Get(c), keys)
			for range 150 { // to nobody
				chare.Broadcast(c, a, last, members.Callback())
			}
		}
	}
}

func init() {
	slow := threaded(func(m *mover, c *ctx, _ none) {
		chare.WaitQuiescence(c)
		m.n = 7
	})
	ask := threaded(func(_ *mover, c *ctx, g chare.Group[mover]) { expect(c, "member", g.Local(c).n, 7) })
	scenarios["Local waits for a threaded init"] = func(c *ctx) {
		for _, g := range []chare.Group[mover]{chare.NewGroup(c, slow, none{}), chare.NewNodeGroup(c, slow, none{})} {
			chare.NewGroup(c, ask, g)
		}
	}
}
