package chare_test

import (
	"math"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

func init() {
	type bounds struct {
		N    int32
		Rest []float64
	}
	longest := chare.NewReducer(func(a, b string) string { return max(a, b) })
	all := threaded(func(_ *mover, c *ctx, done chare.Callback[none]) {
		i := c.Index()[0]
		v := bounds{int32(i), []float64{-float64(i), 1}}
		expect(c, "Sum", chare.Allreduce(c, v, chare.Sum[bounds]()), bounds{45, []float64{-45, 10}})
		expect(c, "Min", chare.Allreduce(c, v, chare.Min[bounds]()), bounds{0, []float64{-9, 1}})
		expect(c, "Max", chare.Allreduce(c, v, chare.Max[bounds](), chare.Tag(-4)), bounds{9, []float64{0, 1}})
		expect(c, "And", chare.Allreduce(c, [2]bool{true, i != 3}, chare.And[[2]bool]()), [2]bool{true, false})
		expect(c, "Or", chare.Allreduce(c, 1<<i, chare.Or[int]()), 1023)
		expect(c, "custom", chare.Allreduce(c, string(rune('a'+i)), longest), "j")
		terms := []float64{1e100, 1, -1e100, math.SmallestNonzeroFloat64, 1e-3, -1e-3, 3e200, -3e200, -1, 0}
		expect(c, "ExactSum", chare.Allreduce(c, terms[i], chare.ExactSum[float64]()), math.SmallestNonzeroFloat64)
		chare.Arrive(c, done)
	})
	scenarios["every reducer"] = func(c *ctx) {
		done := chare.NewFuture[none](c)
		chare.NewArray(c, chare.Shape{10}, all, done.Callback())
		done.Get(c)
	}
}

func init() {
	note := entry(func(m *mover, _ *ctx, n int) { m.log = append(m.log, n) })
	many := entry(func(_ *mover, c *ctx, to chare.Callback[int]) {
		tags := []int{0, 1}
		if c.Index()[0]%2 == 1 {
			slices.Reverse(tags)
		}
		for _, tag := range tags {
			for n := range 50 {
				chare.Contribute(c, 2*n+tag, chare.Max[int](), to, chare.Tag(tag))
			}
		}
	})
	scenarios["many reductions are under way at once"] = func(c *ctx) {
		results := chare.New(c, idle, none{})
		chare.NewArray(c, chare.Shape{7}, many, chare.To(results, note))
		chare.WaitQuiescence(c)
		expect(c, "results", slices.Sorted(slices.Values(stateOf(c, results).log)), upTo(100))
	}
}

func init() {
	type ask struct {
		Members chare.Section[mover]
		Keys    chare.Callback[[]int]
	}
	answer := threaded(func(m *mover, c *ctx, a ask) {
		m.n++
		key := 10*c.Index()[0] + c.Index()[1]
		expect(c, "section's sum", chare.Allreduce(c, key, chare.Sum[int](), chare.Over(a.Members)), 31+2+20)
		chare.Gather(c, key, a.Keys, chare.Over(a.Members), chare.Tag(1))
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	})
	count := entry(func(m *mover, _ *ctx, _ none) { m.n++ })
	total := entry(func(m *mover, c *ctx, to chare.Callback[int]) { chare.Contribute(c, m.n, chare.Sum[int](), to) })
	scenarios["sections"] = func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{4, 3}, idle, none{})
		s := a.Section(c, []chare.Index{{3, 1}, {0, 2}, {2, 0}})
		for range 3 {
			keys := chare.NewFuture[[]int](c)
			chare.Broadcast(c, s, answer, ask{s, keys.Callback()})
			expect(c, "the section's order", keys.Get(c), []int{31, 2, 20})
		}
		chare.ToAll(s, count).Send(c, none{})
		s.Free(c)
		empty := a.Section(c, nil)
		chare.Broadcast(c, empty, count, none{})
		empty.Free(c)
		chare.WaitQuiescence(c)
		runs := chare.NewFuture[int](c)
		chare.Broadcast(c, a, total, runs.Callback())
		expect(c, "runs", runs.Get(c), 12)
	}
}

func init() {
	early := threaded(func(_ *mover, c *ctx, done chare.Callback[int]) {
		chare.Contribute(c, chare.Allreduce(c, 1, chare.Sum[int]()), chare.Sum[int](), done)
	})
	scenarios["contributions from outside wait for DoneInserting"] = func(c *ctx) {
		a, done := chare.NewSparseArray[mover](c, chare.Shape{9}), chare.NewFuture[int](c)
		for i := range 5 {
			chare.Insert(c, a.At(i), early, done.Callback())
			chare.WaitQuiescence(c)
		}
		a.DoneInserting(c)
		expect(c, "sum of counts", done.Get(c), 25)
	}
}
