package chare_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// adder sums long vectors, round after round.
type adder struct {
	job   adding
	round int
	mine  []float64
}

type adding struct {
	Floats, Rounds int
	Priority       int64
	Custom, Moves  bool
	Done           chare.Callback[none]
}

var addVectors = chare.NewReducer(func(a, b []float64) []float64 {
	for i := range a {
		a[i] += b[i]
	}
	return a
})

func init() {
	chare.Entry((*adder).start)
	chare.Entry((*adder).summed).Borrowed()
	chare.Entry((*adder).loop).Threaded()
	scenarios["long vectors are summed"] = func(c *ctx) {
		for _, job := range []adding{{}, {Priority: -1}, {Priority: 1}, {Custom: true}, {Moves: true}} {
			job.Floats, job.Rounds = 1501, 3
			runAdders(c, 2*c.NumPEs(), (*adder).start, job)
			runAdders(c, 2*c.NumPEs(), (*adder).loop, job)
		}
	}
}

func runAdders(c *ctx, n int, init func(*adder, *ctx, adding), job adding) {
	done := chare.NewFuture[none](c)
	job.Done = done.Callback()
	chare.NewArray(c, chare.Shape{n}, init, job)
	done.Get(c)
}

func (a *adder) fill() chare.Reducer[[]float64] {
	a.mine = slices.Grow(a.mine[:0], a.job.Floats)[:a.job.Floats]
	for i := range a.mine {
		a.mine[i] = float64(i + a.round)
	}
	if a.job.Custom {
		return addVectors
	}
	return chare.Sum[[]float64]()
}

func (a *adder) check(c *ctx, total []float64) {
	n := chare.ArrayOf[adder](c).Shape()[0]
	expect(c, "the length", len(total), a.job.Floats)
	for i, got := range total {
		if got != float64(n*(i+a.round)) {
			c.Abort(fmt.Errorf("round %d has %v at %d", a.round, got, i))
		}
	}
	a.round++
}

func (a *adder) start(c *ctx, job adding) {
	a.job = job
	op := a.fill()
	chare.Contribute(c, a.mine, op, chare.ToAll(chare.ArrayOf[adder](c), (*adder).summed, chare.Priority(job.Priority)))
	clear(a.mine)
	if job.Moves {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	}
}

// summed reads the total after it has contributed again, which must not change that.
func (a *adder) summed(c *ctx, total []float64) {
	if a.round+1 < a.job.Rounds {
		a.round++
		a.start(c, a.job)
		a.round--
	} else {
		chare.Arrive(c, a.job.Done)
	}
	a.check(c, total)
}

func (a *adder) loop(c *ctx, job adding) {
	for a.job = job; a.round < job.Rounds; {
		op := a.fill()
		a.check(c, chare.Allreduce(c, a.mine, op))
	}
	chare.Arrive(c, job.Done)
}

// checkBytes fails if work takes more than so many bytes from Go's heap and the pool together.
func checkBytes(t *testing.T, c *ctx, what string, most uint64, work func()) {
	t.Helper()
	taken := func() uint64 {
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return m.TotalAlloc + (*object.Context)(c).Check().Sched().Node().Config().Pool.Stats().PeakBytes
	}
	before := taken()
	work()
	if got := taken() - before; got > most {
		t.Errorf("%s took %d KiB, want at most %d", what, got>>10, most>>10)
	}
}

func TestSumsOfLongVectorsReuseTheirMemory(t *testing.T) {
	const floats, rounds = 1 << 15, 200
	for pes := 1; pes <= 3; pes++ {
		run(t, pes, func(c *ctx) {
			checkBytes(t, c, "the rounds", rounds/2*8*floats, func() {
				runAdders(c, 2*pes, (*adder).start, adding{Floats: floats, Rounds: rounds})
			})
		})
	}
}
