package chare_test

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A message takes one path, whatever its chare's array is like. These layouts are ways to have the
// same ring of chares.

// ringCell is a chare of the ring. Each step waits for both neighbours.
type ringCell struct {
	left, right chare.Proxy[ringCell]
	step, steps int
	heard       [2]int // by the parity of the step
	done        chare.Callback[none]
}

type ringStart struct {
	Left, Right chare.Proxy[ringCell]
	Steps       int
	Done        chare.Callback[none]
}

func (*ringCell) Init(*ctx, none)       {}
func (*ringCell) MoveOn(c *ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }

func (l *ringCell) Start(c *ctx, s ringStart) {
	l.left, l.right, l.done = s.Left, s.Right, s.Done
	l.steps += s.Steps
	l.send(c)
	l.advance(c)
}

func (l *ringCell) send(c *ctx) {
	chare.Send(c, l.left, (*ringCell).Hear, l.step)
	chare.Send(c, l.right, (*ringCell).Hear, l.step)
}

func (l *ringCell) Hear(c *ctx, step int) {
	l.heard[step&1]++
	l.advance(c)
}

func (l *ringCell) advance(c *ctx) {
	for l.step < l.steps && l.heard[l.step&1] == 2 {
		l.heard[l.step&1] = 0
		l.step++
		if l.step < l.steps {
			l.send(c)
		} else {
			l.done.Send(c, none{})
		}
	}
}

func init() {
	chare.Entry((*ringCell).Init)
	chare.Entry((*ringCell).MoveOn)
	chare.Entry((*ringCell).Start)
	chare.Entry((*ringCell).Hear)
}

func ringOf(size int, at func(i int) chare.Proxy[ringCell]) (ring []chare.Proxy[ringCell]) {
	for i := range size {
		ring = append(ring, at(i))
	}
	return ring
}

func plainRing(c *ctx, size int) []chare.Proxy[ringCell] {
	a := chare.NewArray(c, chare.Shape{size}, (*ringCell).Init, none{})
	return ringOf(size, func(i int) chare.Proxy[ringCell] { return a.At(i) })
}

func blockOf(c *ctx, i, size int) chare.Option { return chare.OnPE(i * c.NumPEs() / size) }

// Each layout keeps runs of neighbours on one PE, as the plain one does.
var layouts = []struct {
	name string
	ring func(c *ctx, size int) []chare.Proxy[ringCell]
}{
	{"plain", plainRing},
	{"two-arrays", func(c *ctx, size int) []chare.Proxy[ringCell] {
		shape := chare.Shape{size / 2}
		halves := [...]chare.Array[ringCell]{chare.NewArray(c, shape, (*ringCell).Init, none{}), chare.NewArray(c, shape, (*ringCell).Init, none{})}
		return ringOf(size, func(i int) chare.Proxy[ringCell] { return halves[i%2].At(i / 2) })
	}},
	{"sparse", func(c *ctx, size int) []chare.Proxy[ringCell] {
		a := chare.NewSparseArray[ringCell](c, chare.Shape{math.MaxInt / 2})
		ring := ringOf(size, func(i int) chare.Proxy[ringCell] { return a.At(i * 1_000_003) })
		for i, p := range ring {
			chare.Insert(c, p, (*ringCell).Init, none{}, blockOf(c, i, size))
		}
		a.DoneInserting(c)
		return ring
	}},
	{"moved", func(c *ctx, size int) []chare.Proxy[ringCell] {
		ring := plainRing(c, size)
		for _, p := range ring {
			chare.Send(c, p, (*ringCell).MoveOn, none{})
		}
		return ring
	}},
	{"single-chares", func(c *ctx, size int) []chare.Proxy[ringCell] {
		return ringOf(size, func(i int) chare.Proxy[ringCell] { return chare.New(c, (*ringCell).Init, none{}, blockOf(c, i, size)) })
	}},
	{"beside-balanced", func(c *ctx, size int) []chare.Proxy[ringCell] {
		chare.NewArray(c, chare.Shape{8}, idle, none{}, chare.Balanced())
		return plainRing(c, size)
	}},
}

// turnRing has every chare take so many steps.
func turnRing(c *ctx, ring []chare.Proxy[ringCell], steps int) {
	var done []chare.Future[none]
	for i, p := range ring {
		done = append(done, chare.NewFuture[none](c))
		chare.Send(c, p, (*ringCell).Start, ringStart{ring[(i+len(ring)-1)%len(ring)], ring[(i+1)%len(ring)], steps, done[i].Callback()})
	}
	for _, f := range done {
		f.Get(c)
	}
}

// BenchmarkLayouts gives each layout's time for a step over the plain one's, on two PEs, as the
// median of interleaved runs. A path that did not care would give 1.
func BenchmarkLayouts(b *testing.B) {
	// A ring of 4 is all latency, and the largest does not fit in the cache of routes.
	for _, ring := range []struct{ size, steps int }{{4, 30_000}, {128, 4000}, {100_000, 10}} {
		b.Run(fmt.Sprint(ring.size), func(b *testing.B) { compareLayouts(b, ring.size, ring.steps) })
	}
}

func compareLayouts(b *testing.B, size, steps int) {
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	var times []float64
	ratios := make([][]float64, len(layouts))
	for b.Loop() {
		var plain time.Duration
		for i, layout := range layouts {
			run(b, 2, func(c *ctx) {
				ring := layout.ring(c, size)
				chare.WaitQuiescence(c)
				turnRing(c, ring, steps)
				began := time.Now()
				turnRing(c, ring, steps)
				took := time.Since(began)
				if i == 0 {
					plain = took
					times = append(times, float64(took)/float64(size*steps))
				}
				ratios[i] = append(ratios[i], float64(took)/float64(plain))
			})
		}
	}
	for i, layout := range layouts[1:] {
		b.ReportMetric(median(ratios[i+1]), layout.name+"/plain")
	}
	b.ReportMetric(median(times), "plain-ns/step")
}

// checkAllocations fails if work makes more than perUnit allocations for each of its units.
// Waiting allocates a little, but a hundredth of an allocation more for each unit would show.
func checkAllocations(t *testing.T, what string, units, perUnit int, work func()) {
	t.Helper()
	if got := testing.AllocsPerRun(5, work); got >= float64(units*perUnit+units/100) {
		t.Errorf("%d of %s made %v allocations, want %d each", units, what, got, perUnit)
	}
}

func TestNoLayoutAllocatesForAMessage(t *testing.T) {
	const size, steps = 128, 400
	for _, layout := range layouts {
		for pes := 1; pes <= 2; pes++ {
			run(t, pes, func(c *ctx) {
				ring := layout.ring(c, size)
				chare.WaitQuiescence(c)
				checkAllocations(t, "the messages of "+layout.name, 2*size*steps, 0, func() { turnRing(c, ring, steps) })
			})
		}
	}
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	type flat struct {
		Step  int
		Value [3]float64
	}
	type halo struct {
		Step int
		Edge []float64
	}
	const calls = 10_000
	var delivered atomic.Int64
	takeFlat := entry(func(*mover, *ctx, flat) { delivered.Add(1) })
	takeHalo := entry(func(*mover, *ctx, halo) { delivered.Add(1) })
	chare.Entry(takeHalo).Borrowed()
	takeTagged := entry(func(*mover, *ctx, halo) { delivered.Add(1) })
	chare.Entry(takeTagged).Borrowed().WhenTag(func(*mover) int { return 0 }, func(h halo) int { return h.Step })
	edge := make([]float64, 8)
	sends := map[string]func(c *ctx, to chare.Proxy[mover]){
		"flat sends":            func(c *ctx, to chare.Proxy[mover]) { chare.Send(c, to, takeFlat, flat{}) },
		"borrowed sends":        func(c *ctx, to chare.Proxy[mover]) { chare.Send(c, to, takeHalo, halo{Edge: edge}) },
		"sends with a priority": func(c *ctx, to chare.Proxy[mover]) { chare.Send(c, to, takeFlat, flat{}, chare.Priority(-1)) },
		"guarded sends":         func(c *ctx, to chare.Proxy[mover]) { chare.Send(c, to, takeTagged, halo{Edge: edge}) },
		"callbacks":             func(c *ctx, to chare.Proxy[mover]) { chare.To(to, takeFlat).Send(c, flat{}) },
	}
	for what, send := range sends {
		for pes := 1; pes <= 2; pes++ {
			run(t, pes, func(c *ctx) {
				to := chare.NewArray(c, chare.Shape{2}, idle, none{}).At(1)
				checkAllocations(t, what, calls, 0, func() {
					for range calls {
						send(c, to)
					}
					stateOf(c, to)
				})
			})
		}
	}
	if got, want := delivered.Load(), int64(len(sends)*2*6*calls); got != want {
		t.Errorf("%d messages were delivered, want %d", got, want)
	}

	sum := entry(func(_ *mover, c *ctx, to chare.Callback[float64]) { chare.Contribute(c, 1, chare.Sum[float64](), to) })
	most := entry(func(_ *mover, c *ctx, to chare.Callback[float64]) { chare.Contribute(c, 1, chare.Max[float64](), to) })
	echo := callable(func(_ *mover, _ *ctx, f flat) flat { return f })
	var chain func(*mover, *ctx, int)
	chain = entry(func(_ *mover, c *ctx, left int) {
		if left > 1 {
			chare.New(c, chain, left-1)
		}
		c.Destroy()
	})
	run(t, 1, func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{calls}, idle, none{})
		for want, contribute := range map[float64]func(*mover, *ctx, chare.Callback[float64]){calls: sum, 1: most} {
			checkAllocations(t, "contributions", calls, 0, func() {
				result := chare.NewFuture[float64](c)
				chare.Broadcast(c, a, contribute, result.Callback())
				expect(c, "the result", result.Get(c), want)
			})
		}
		checkAllocations(t, "calls", calls, 0, func() {
			for n := range calls {
				if got := chare.Call(c, a.At(n), echo, flat{Step: n}).Get(c); got.Step != n {
					t.Errorf("call %d returned %d", n, got.Step)
				}
			}
		})
		checkAllocations(t, "single chares, whose state needs one,", calls, 1, func() {
			chare.New(c, chain, calls)
			chare.WaitQuiescence(c)
		})
	})
}

// A move makes the state and the chare's record anew, and a stay away from home has a record on each side.
func TestAMoveAllocatesOnlyWhatLasts(t *testing.T) {
	const elements = 10_000
	hop := entry(func(_ *mover, c *ctx, _ none) { c.MigrateTo(1 - c.PE()) })
	run(t, 2, func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{elements}, idle, none{})
		got := testing.AllocsPerRun(5, func() {
			for range 2 {
				chare.Broadcast(c, a, hop, none{})
				chare.WaitQuiescence(c)
			}
		})
		if each := got / elements; each >= 7 { // waves of quiescence allocate too
			t.Errorf("a trip there and back made %.2f allocations, want 6", each)
		}
	})
}
