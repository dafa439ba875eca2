package chare_test

import (
	"bytes"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// These scenarios keep to the runtime's short ways, and break off in the middle of them.

func init() {
	type ball struct {
		Left int
		Data []byte
	}
	data := func(left int) []byte { return bytes.Repeat([]byte{byte(left)}, left%41) }
	var hit func(*mover, *ctx, ball)
	hit = entry(func(m *mover, c *ctx, b ball) {
		expect(c, "the ball", bytes.Equal(b.Data, data(b.Left)), true)
		if m.n++; b.Left%101 == 50 {
			c.MigrateTo((c.PE() + 1) % c.NumPEs())
		}
		if b.Left > 0 {
			chare.Send(c, chare.ArrayOf[mover](c).At(1-c.Index()[0]), hit, ball{b.Left - 1, data(b.Left - 1)})
		}
	})
	chare.Entry(hit).Borrowed()
	scenarios["a rally, whose players move"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{2}, idle, none{})
		chare.Send(c, a.At(0), hit, ball{299, data(299)})
		chare.WaitQuiescence(c)
		expect(c, "hits", []int{stateOf(c, a.At(0)).n, stateOf(c, a.At(1)).n}, []int{150, 150})
	}
}

func init() {
	const elements, rounds = 8, 40
	note := entry(func(m *mover, c *ctx, n int16) {
		if m.log = append(m.log, int(n)); (int(n)+c.Index()[0])%13 == 0 {
			c.MigrateTo((c.PE() + 1) % c.NumPEs())
		}
	})
	count := entry(func(m *mover, _ *ctx, _ none) { m.n++ })
	gated := entry(func(m *mover, _ *ctx, _ none) { m.n += 1000 })
	chare.Entry(gated).When(func(m *mover, _ none) bool { return m.n == 2*rounds })
	scenarios["runs of like messages and broadcasts"] = func(c *ctx) {
		a, b := chare.NewArray(c, chare.Shape{elements}, idle, none{}), chare.NewArray(c, chare.Shape{elements}, idle, none{})
		chare.Send(c, a.At(1), gated, none{})
		chare.WaitQuiescence(c)
		for n := range rounds * elements {
			chare.Send(c, a.At(n%elements), count, none{})
			if n%3 == 0 { // the same entry and key, in another array
				chare.Send(c, b.At(0), count, none{})
			}
		}
		for range rounds {
			chare.Broadcast(c, a, count, none{})
		}
		chare.WaitQuiescence(c)
		for n := range rounds * elements {
			chare.Send(c, a.At(n%elements), note, int16(n/elements))
		}
		for n := range int16(rounds) {
			chare.Broadcast(c, b, note, n)
		}
		chare.WaitQuiescence(c)
		for i := range elements {
			got, want := stateOf(c, a.At(i)), 2*rounds
			if i == 1 {
				want += 1000
			}
			expect(c, "count", got.n, want)
			expect(c, "sends", slices.Sorted(slices.Values(got.log)), upTo(rounds))
			expect(c, "broadcasts", stateOf(c, b.At(i)).log, upTo(rounds))
		}
		expect(c, "the other array's count", stateOf(c, b.At(0)).n, (rounds*elements+2)/3)
	}
}

func init() {
	take := entry(func(m *mover, _ *ctx, b []byte) { m.n += bytes.Count(b, []byte{byte(len(b))}) })
	scenarios["a large slice that does not end on a word"] = func(c *ctx) {
		to, want := chare.New(c, idle, none{}, lastPE(c)), 0
		for n := 40_000; n < 40_009; n++ {
			chare.Send(c, to, take, bytes.Repeat([]byte{byte(n)}, n))
			chare.Send(c, to, take, []byte{1})
			want += n + 1
		}
		chare.WaitQuiescence(c)
		expect(c, "right bytes", stateOf(c, to).n, want)
	}
}

func init() {
	type results struct {
		Sum, Least chare.Callback[float64]
		Count      chare.Callback[int]
	}
	sum := entry(func(_ *mover, c *ctx, to results) { chare.Contribute(c, 0.5, chare.Sum[float64](), to.Sum) })
	count := entry(func(_ *mover, c *ctx, to results) { chare.Contribute(c, -c.Index()[0], chare.Sum[int](), to.Count) })
	least := entry(func(_ *mover, c *ctx, to results) {
		chare.Contribute(c, float64(7-c.Index()[0]), chare.Min[float64](), to.Least)
	})
	scenarios["one reduction at a time, of one number"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{30}, idle, none{})
		f, g, n := chare.NewFuture[float64](c), chare.NewFuture[float64](c), chare.NewFuture[int](c)
		to := results{f.Callback(), g.Callback(), n.Callback()}
		chare.Broadcast(c, a, sum, to)
		expect(c, "floats", f.Get(c), 15)
		chare.Broadcast(c, a, least, to)
		expect(c, "least", g.Get(c), -22)
		chare.Broadcast(c, a, count, to)
		expect(c, "integers", n.Get(c), -435)
	}
}
