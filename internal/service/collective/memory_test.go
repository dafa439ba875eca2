package collective_test

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

func mallocs() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs
}

// A process also allocates for other reasons, now and then. So the best of several runs of rounds counts.
const steadyRuns, steadyRounds = 8, 16

func expectNoAllocations[V any](c *ctx, v V, op chare.Reducer[V], opts ...chare.Option) {
	least := uint64(math.MaxUint64)
	for range steadyRuns {
		before := mallocs()
		for range steadyRounds {
			chare.AllreduceInto(c, &v, op, opts...)
		}
		least = min(least, mallocs()-before)
	}
	if least > steadyRounds/4 {
		c.Abort(fmt.Errorf("%d rounds of a %T made %d allocations", steadyRounds, v, least))
	}
	chare.Barrier(c)
}

var reduceSteadily = threaded(func(_ *cell, c *ctx, all done) {
	type fields struct {
		Steps int
		U, V  []float32
	}
	over := chare.Over(chare.Split[cell](c, 0, 0))
	expectNoAllocations(c, 0.0, chare.Sum[float64]())
	expectNoAllocations(c, 0.0, chare.ExactSum[float64](), over)
	for _, n := range []int{1, 400, 1 << 10, 1 << 13, 1 << 16} {
		expectNoAllocations(c, make([]float64, n), chare.Sum[[]float64]())
		expectNoAllocations(c, make([]float64, n), chare.ExactSum[[]float64]())
		expectNoAllocations(c, fields{0, make([]float32, n), make([]float32, n)}, chare.Max[fields](), over)
		expectNoAllocations(c, make([]float64, n), chare.Sum[[]float64](), chare.Tag(1))
	}
	chare.Arrive(c, all)
})

func countAllocations(c *ctx) error {
	debug.SetGCPercent(-1)
	for _, perPE := range []int{1, 3} {
		all := chare.NewFuture[none](c)
		chare.NewArray(c, chare.Shape{perPE * c.NumPEs()}, reduceSteadily, all.Callback())
		all.Get(c)
	}
	return nil
}

func TestAllreduceIntoAllocatesNothingInSteadyState(t *testing.T) {
	if sched.Race {
		t.Skip("the race detector makes a sync.Pool drop what it is given")
	}
	for _, transport := range jobtest.Transports() {
		jobtest.Run(t, jobtest.Job{Program: "allocations", Args: []string{"+p2", "+transport", transport}}).OK(t)
	}
}

const (
	flatTotal = 3000
	flatSlack = 160 << 10
)

var (
	splitAgain = threaded(func(_ *cell, c *ctx, _ none) {
		section := chare.Split[cell](c, c.Index()[0]%2, 0)
		for range 2 {
			chare.Allgather(c, 1, chare.Over(section))
		}
		if c.Index()[0] < 2 {
			section.Free(c)
		}
	})
	meetAndMove = threaded(func(e *cell, c *ctx, _ none) {
		e.Mark++
		chare.Barrier(c)
		chare.Scan(c, 1, chare.Sum[int]())
		chare.Allgather(c, 1, chare.Tag(e.Mark))
		c.MigrateTo(e.Mark * c.Index()[0] % c.NumPEs())
	})
	meetTwice = threaded(func(_ *cell, c *ctx, over chare.Section[cell]) {
		chare.Barrier(c, chare.Over(over))
		chare.Barrier(c, chare.Over(over))
	})
)

func repeated(work func(*cell, *ctx, none)) func(c *ctx) error {
	return func(c *ctx) error {
		a := chare.NewArray(c, chare.Shape{4}, idle, none{})
		return heaptest.Flat(c, flatTotal, 1, flatSlack, func(int) {
			chare.Finish(c, func() { chare.Broadcast(c, a, work, none{}) })
		})
	}
}

// flatJobs each return an error if the heap of a process grows.
var flatJobs = map[string]func(c *ctx) error{
	"splits": repeated(splitAgain),
	"moves":  repeated(meetAndMove),
	"sections that end with an array": func(c *ctx) error {
		lasting := chare.NewGroup(c, idle, none{})
		return heaptest.Flat(c, flatTotal, 1, flatSlack, func(int) {
			brief := chare.NewArray(c, chare.Shape{2}, idle, none{})
			section := chare.NewSection(c, []chare.Proxy[cell]{lasting.At(1), brief.At(0), lasting.At(0), brief.At(1)})
			chare.Finish(c, func() { chare.Broadcast(c, section, meetTwice, section) })
			chare.Finish(c, func() { brief.Destroy(c) })
		})
	},
}

func TestCollectivesRunInFlatMemory(t *testing.T) {
	for name := range flatJobs {
		t.Run(name, func(t *testing.T) { jobtest.Run(t, jobtest.Job{Program: "flat", Args: []string{"+p2", name}}).OK(t) })
	}
}
