package iterate_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// block does arithmetic in each iteration, and then reduces as a solver would.
type block struct {
	work  workload
	state []float64
}

type workload struct {
	Name               string
	Blocks, Iterations int
	Roots, Words       int     // the mean square roots in a block's iteration, and the size of its state
	Laps               float64 // how often a hot spot goes round the blocks; 0 for an even load
	Alone              bool    // the blocks do not reduce, so none waits for another
	OnFirst            bool
	Done               chare.Callback[none]
}

var onFirst = chare.Placed(chare.NewPlacement(func(chare.Index, chare.Shape, int) int { return 0 }))

func init() {
	chare.Entry((*block).Init)
	chare.Callable((*block).Step).Threaded()
}

func (b *block) Init(c ctx, w workload) {
	b.work, b.state = w, make([]float64, w.Words)
	chare.Iterate(c, (*block).Step, w.Done)
}

func (b *block) Step(c ctx, i int) bool {
	w, share := b.work, 1.0
	if w.Laps > 0 {
		share += math.Cos(2 * math.Pi * (float64(index(c))/float64(w.Blocks) - w.Laps*float64(i)/float64(w.Iterations)))
	}
	x := b.state[0]
	for range int(share * float64(w.Roots)) {
		x = math.Sqrt(x + 2)
	}
	b.state[0] = x
	if !w.Alone {
		chare.Allreduce(c, x, chare.Max[float64]())
	}
	return i+1 < w.Iterations
}

// notBalanced stands in the place of options for an array that is not Balanced, so not even timed.
const notBalanced = "+balancer refine"

// seconds returns the time of a whole job on two PEs.
func (w workload) seconds(b *testing.B, args string) float64 {
	start := time.Now()
	err := chare.Run(chare.Config{PEs: 2, Args: strings.Fields(args)}, func(c ctx) error {
		done, opts := chare.NewFuture[none](c), []chare.Option{chare.Balanced()}
		if args == notBalanced {
			opts = nil
		}
		if w.OnFirst {
			opts = append(opts, onFirst)
		}
		w.Done = done.Callback()
		chare.NewArray(c, chare.Shape{w.Blocks}, (*block).Init, w, opts...)
		done.Get(c)
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	return time.Since(start).Seconds()
}

// medians runs the workload under each of some options in turn, again and again, and returns each one's median time.
func (w workload) medians(b *testing.B, options ...string) []float64 {
	times := make([][]float64, len(options))
	for b.Loop() {
		for i, args := range options {
			times[i] = append(times[i], w.seconds(b, args))
		}
	}
	var medians []float64
	for _, t := range times {
		medians = append(medians, slices.Sorted(slices.Values(t))[len(t)/2])
	}
	return medians
}

// BenchmarkBalancing compares jobs that have no option with others. docs/balancing.md has the figures.
func BenchmarkBalancing(b *testing.B) {
	for _, w := range []workload{
		{Name: "one-PE", Blocks: 64, Iterations: 200, Roots: 10_000, Words: 8 << 10, OnFirst: true},
		{Name: "one-PE-coarse", Blocks: 8, Iterations: 40, Roots: 400_000, Words: 8 << 10, OnFirst: true},
		{Name: "one-PE-alone", Blocks: 64, Iterations: 200, Roots: 10_000, Words: 8 << 10, OnFirst: true, Alone: true},
	} {
		b.Run(w.Name, func(b *testing.B) {
			t := w.medians(b, "", "+balancer none")
			b.ReportMetric(t[1]/t[0], "x-sooner-than-none")
		})
	}
	for _, w := range []workload{
		{Name: "even", Blocks: 64, Iterations: 200, Roots: 10_000, Words: 8 << 10},
		{Name: "even-fine", Blocks: 1024, Iterations: 600, Roots: 100, Words: 1},
	} {
		b.Run(w.Name, func(b *testing.B) {
			t := w.medians(b, "", "+balancer none", notBalanced)
			b.ReportMetric(t[0]/t[1], "of-none")
			b.ReportMetric(t[0]/t[2], "of-not-Balanced")
		})
	}
	for _, w := range []workload{
		{Name: "drift-64KiB", Blocks: 64, Iterations: 200, Roots: 10_000, Words: 8 << 10, Laps: 2},
		{Name: "drift-2MiB", Blocks: 64, Iterations: 200, Roots: 10_000, Words: 256 << 10, Laps: 2},
	} {
		b.Run(w.Name, func(b *testing.B) {
			periods := []string{"+LBPeriod 3ms", "+LBPeriod 10ms", "+LBPeriod 30ms", "+LBPeriod 100ms", "+LBPeriod 300ms"}
			t := w.medians(b, append([]string{"", "+balancer none"}, periods...)...)
			b.ReportMetric(t[0]/slices.Min(t[2:]), "of-best-period")
			b.ReportMetric(t[1]/t[0], "x-sooner-than-none")
			b.Logf("seconds with no option: %.3f; with none: %.3f; with %q: %.3f", t[0], t[1], periods, t[2:])
		})
	}
}
