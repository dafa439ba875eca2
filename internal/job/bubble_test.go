package job_test

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/runtime"
)

func TestJobsRunInABubble(t *testing.T) {
	dir := t.TempDir()
	waitAnHour := func(c *ctx) error {
		start := time.Now()
		sleep(c, time.Hour)
		if took := time.Since(start); took != time.Hour {
			t.Errorf("a timer of an hour took %v", took)
		}
		return nil
	}
	// With a wave or a look of the watcher every few milliseconds, this would not end in time.
	blockForLong := func(c *ctx) error {
		chare.New(c, (*cell).Block, 365*24*time.Hour, lastPE(c))
		chare.WaitQuiescence(c)
		chare.New(c, (*cell).Fetch, 5*time.Hour, lastPE(c)) // the pool's own clock ticks meanwhile
		chare.WaitQuiescence(c)
		return nil
	}
	work := func(c *ctx) error {
		counter := chare.New(c, (*cell).Add, none{}, lastPE(c))
		chare.ParallelFor(c, 100, func(int, int) {})
		chare.Send(c, counter, (*cell).Fetch, time.Millisecond)
		chare.WaitQuiescence(c)
		if n := chare.Call(c, counter, (*cell).Count, none{}).Get(c); n != 1 {
			t.Errorf("counted %d", n)
		}
		return chare.Checkpoint(c, filepath.Join(dir, "saved"), 0)
	}
	neverIdle := func(c *ctx) error {
		chare.New(c, (*cell).Spin, none{}, lastPE(c))
		chare.New(c, (*cell).Bounce, chare.New(c, (*cell).Add, none{}, chare.OnPE(0)), lastPE(c))
		sleep(c, 5*time.Millisecond)
		return nil
	}
	run := func(t *testing.T, body func(*ctx) error, args ...string) {
		if err := chare.Run(chare.Config{PEs: 2, Args: append(args, "+warn-after", "0")}, body); err != nil {
			t.Error(err)
		}
	}
	for range 2 { // so each kind of run follows the other
		synctest.Test(t, func(t *testing.T) {
			run(t, waitAnHour)
			run(t, blockForLong)
			run(t, work)
			run(t, work, "+trace", filepath.Join(dir, "run.trace"), "+monitor", "0")
			run(t, neverIdle)
			charetest.Run(t, charetest.Config{Seeds: 2}, work)
		})
		run(t, work)
	}
}

func TestADeadlockInABubbleIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := runtime.Run(runtime.Config{PEs: 2}, func(pe *runtime.PE) error {
			pe.WaitQuiescence()
			pe.Until(func() bool { return false })
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "the body waits in Until") {
			t.Errorf("got %v", err)
		}
	})
}
