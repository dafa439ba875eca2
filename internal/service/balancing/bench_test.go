package balancing_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// worker does a fixed amount of arithmetic, and leaves its load to be measured.
type worker struct {
	x    float64
	done chare.Callback[chare.None]
}

func init() {
	chare.Entry((*worker).Work)
	chare.Entry((*worker).Sync)
	chare.Entry((*worker).Resume)
}

func (w *worker) Work(c ctx, done chare.Callback[chare.None]) {
	for range 20_000 {
		w.x = math.Sqrt(w.x + 2)
	}
	chare.Arrive(c, done)
}

func (w *worker) Sync(c ctx, done chare.Callback[chare.None]) {
	w.done = done
	chare.AtSync(c, (*worker).Resume)
}

func (w *worker) Resume(c ctx, _ chare.None) { chare.Arrive(c, w.done) }

// BenchmarkOneStep starts with all the work on one of two PEs. Its speedup is
// the median time of an iteration before one balancing step over that after it.
func BenchmarkOneStep(b *testing.B) {
	for _, strategy := range strategies[:4] {
		b.Run(strategy, func(b *testing.B) {
			var speedups, steps []float64
			for b.Loop() {
				err := chare.Run(chare.Config{PEs: 2, Args: []string{"+balancer", strategy}}, func(c ctx) error {
					made := chare.NewFuture[chare.None](c)
					a := chare.NewArray(c, chare.Shape{64}, (*worker).Work, made.Callback(), onFirst, chare.Balanced())
					made.Get(c)
					before := timeBroadcasts(c, a, (*worker).Work, 9)
					steps = append(steps, timeBroadcasts(c, a, (*worker).Sync, 1))
					speedups = append(speedups, before/timeBroadcasts(c, a, (*worker).Work, 9))
					return nil
				})
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(median(speedups), "speedup")
			b.ReportMetric(median(steps)*1e6, "µs/step")
		})
	}
}

func timeBroadcasts(c ctx, a chare.Array[worker], m func(*worker, ctx, chare.Callback[chare.None]), n int) float64 {
	var seconds []float64
	for range n {
		done, start := chare.NewFuture[chare.None](c), time.Now()
		chare.Broadcast(c, a, m, done.Callback())
		done.Get(c)
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return median(seconds)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
