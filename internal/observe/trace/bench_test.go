package trace_test

import (
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Worker struct {
	spins int
	state uint64
}

type errand struct {
	Left int
	Done chare.Callback[chare.None]
}

func init() {
	chare.Entry((*Worker).Init)
	chare.Entry((*Worker).Work)
}

func (w *Worker) Init(_ *chare.Ctx, spins int) { w.spins = spins }

// Work computes, and sends one message, to its own PE or the next.
func (w *Worker) Work(c *chare.Ctx, e errand) {
	w.state = spin(w.state, w.spins)
	if e.Left--; e.Left == 0 {
		chare.Arrive(c, e.Done)
		return
	}
	all := chare.ArrayOf[Worker](c)
	chare.Send(c, all.At((c.Index()[0]+1)%all.Shape()[0]), (*Worker).Work, e)
}

//go:noinline
func spin(x uint64, n int) uint64 {
	for range n {
		x = x*6364136223846793005 + 1
	}
	return x
}

var sink uint64

// spinsFor returns how many spins take d.
func spinsFor(d time.Duration) int {
	const trial = 1 << 20
	best := time.Hour
	for range 10 {
		start := time.Now()
		sink += spin(sink, trial)
		best = min(best, time.Since(start))
	}
	return int(trial * d / best)
}

// perMethod runs a job in which every PE is always busy.
func perMethod(b *testing.B, pes, spins, methods int, args ...string) (ns float64) {
	const workersPerPE = 8
	err := chare.Run(chare.Config{PEs: pes, Args: args}, func(c *chare.Ctx) error {
		all := chare.NewArray(c, chare.Shape{pes * workersPerPE}, (*Worker).Init, spins, chare.Placed(chare.RoundRobin()))
		chare.WaitQuiescence(c)
		done, start := chare.NewFuture[chare.None](c), time.Now()
		chare.Broadcast(c, all, (*Worker).Work, errand{methods / workersPerPE, done.Callback()})
		done.Get(c)
		ns = float64(time.Since(start)) / float64(methods)
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	return ns
}

// BenchmarkObserved reports what +trace and +monitor add to a method that sends
// one message, writing the file included.
func BenchmarkObserved(b *testing.B) {
	for _, c := range []struct {
		name    string
		pes     int
		work    time.Duration
		methods int
		args    []string
	}{
		{"trace/10us/1PE", 1, 10 * time.Microsecond, 8000, []string{"+trace", tempTrace(b)}},
		{"trace/10us/2PEs", 2, 10 * time.Microsecond, 8000, []string{"+trace", tempTrace(b)}},
		{"trace/empty", 1, 0, 200_000, []string{"+trace", tempTrace(b)}},
		{"monitor/10us", 1, 10 * time.Microsecond, 8000, []string{"+monitor", "0"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			spins := spinsFor(c.work)
			compare(b, "off", "on",
				func() float64 { return perMethod(b, c.pes, spins, c.methods) },
				func() float64 { return perMethod(b, c.pes, spins, c.methods, c.args...) })
		})
	}
}

// BenchmarkUnobserved bounds what the hooks cost when they are off, by what the
// whole runtime adds to a plain loop: the hooks, the send and the scheduler.
func BenchmarkUnobserved(b *testing.B) {
	const methods = 8000
	spins := spinsFor(10 * time.Microsecond)
	compare(b, "loop", "runtime", func() float64 {
		start := time.Now()
		for range methods {
			sink = spin(sink, spins)
		}
		return float64(time.Since(start)) / methods
	}, func() float64 { return perMethod(b, 1, spins, methods) })
}

// compare reports the medians of two measurements that take turns.
func compare(b *testing.B, baseName, otherName string, base, other func() (ns float64)) {
	var bases, others []float64
	for b.Loop() {
		bases, others = append(bases, base()), append(others, other())
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bases), baseName+"-ns/method")
	b.ReportMetric(median(others), otherName+"-ns/method")
	b.ReportMetric(100*(median(others)/median(bases)-1), "%-added")
}
