package iterate_test

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A looper's done starts its next loop, for ever.
type looper struct{}

func init() {
	chare.Entry((*looper).Solve)
	chare.Callable((*looper).Step).Threaded()
}

func (*looper) Solve(c ctx, _ none) {
	chare.Iterate(c, (*looper).Step, chare.ToAll(chare.ArrayOf[looper](c), (*looper).Solve))
}

func (*looper) Step(c ctx, i int) bool { return chare.Allreduce(c, i, chare.Max[int]()) < 2 }

func TestACheckpointHaltsLoopsThatFollowEachOther(t *testing.T) {
	var wait time.Duration
	charetest.Run(t, charetest.Config{PEs: 3, MaxSteps: 200_000}, func(c ctx) error {
		wait += 37 * time.Microsecond
		chare.NewArray(c, chare.Shape{4}, (*looper).Solve, none{})
		chare.NewFuture[none](c).GetWithin(c, wait)
		return chare.Checkpoint(c, t.TempDir(), 0)
	})
}
