package offload_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func run(t *testing.T, body func(*chare.Ctx) error) {
	t.Helper()
	if err := chare.Run(chare.Config{PEs: 1}, body); err != nil {
		t.Fatal(err)
	}
}

// With a limit on the pool, this would hang.
func TestGoFunctionsMayWaitForEachOther(t *testing.T) {
	run(t, func(c *chare.Ctx) error {
		var started sync.WaitGroup
		results := make([]chare.Future[int], 300)
		started.Add(len(results))
		for i := range results {
			results[i] = chare.Go(c, func() int {
				started.Done()
				started.Wait()
				return i
			})
		}
		for i, result := range results {
			if got := result.Get(c); got != i {
				t.Errorf("function %d gave %d", i, got)
			}
		}
		return nil
	})
}

type worker struct{}

var release chan struct{}

func init() { chare.Entry((*worker).WorkAndDie) }

func (*worker) WorkAndDie(c *chare.Ctx, started chare.Callback[chare.None]) {
	chare.Go(c, func() struct{} { return <-release })
	c.Destroy()
	started.Send(c, chare.None{})
}

func TestAChareOutlivesItsWork(t *testing.T) {
	release = make(chan struct{})
	run(t, func(c *chare.Ctx) error {
		started := chare.NewFuture[chare.None](c)
		w := chare.New(c, (*worker).WorkAndDie, started.Callback())
		started.Get(c)
		during := w.Local(c) != nil
		close(release)
		chare.WaitQuiescence(c)
		if after := w.Local(c) != nil; !during || after {
			t.Errorf("it lives during its work: %v, and afterwards: %v", during, after)
		}
		return nil
	})
}

// A goroutine would keep a seed from replaying.
func TestSimulatedWorkRunsBetweenMethods(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		ran := false
		chare.Go(c, func() bool { ran = true; return ran })
		if ran {
			return errors.New("the work ran inside its method")
		}
		chare.WaitQuiescence(c)
		if !ran {
			return errors.New("the job was quiescent before the work ran")
		}
		return nil
	})
}

func TestANegativeCountAborts(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
		chare.ParallelFor(c, -1, func(int, int) {})
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "ParallelFor was given a count of -1") {
		t.Errorf("got %v", err)
	}
}
