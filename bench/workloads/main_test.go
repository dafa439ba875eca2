package main

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

type sight struct {
	Worker
	pe int
}

func (w *Worker) look(c *chare.Ctx, _ chare.None) sight { return sight{*w, c.PE()} }

func init() { chare.Callable((*Worker).look) }

func TestEachWorkloadDoesItsWork(t *testing.T) {
	const count = 5
	for name, did := range map[string]func(c *chare.Ctx, first, second sight) bool{
		"pingpong":  func(_ *chare.Ctx, w, _ sight) bool { return w.job.Count == count && w.job.Size == 8 },
		"rate":      func(_ *chare.Ctx, _, w sight) bool { return w.seen == count*window },
		"allreduce": func(_ *chare.Ctx, _, w sight) bool { return w.job.Count == count && w.left == 0 }, // it checks each sum itself
		"stencil":   func(_ *chare.Ctx, _, w sight) bool { return w.step == count && w.value == 1 },
		"migrate":   func(_ *chare.Ctx, w, _ sight) bool { return w.pe == count%3 && len(w.state) == 1024 },
		"spawn": func(c *chare.Ctx, _, _ sight) bool {
			fib := chare.NewFuture[int](c)
			chare.New(c, (*Fib).Root, Job{Count: 10, Done: fib.Callback()})
			return fib.Get(c) == 89
		},
		"overlap": nil,
		"idle":    nil,
	} {
		err := chare.Run(chare.Config{PEs: 3}, func(c *chare.Ctx) error {
			_, job, err := parse([]string{name, fmt.Sprint(count)})
			if err != nil {
				return err
			}
			ready := chare.NewFuture[chare.None](c)
			workers := chare.NewArray(c, chare.Shape{6}, (*Worker).Init, ready.Callback())
			ready.Get(c)
			if _, err := pass(c, workers, name, job); err != nil {
				return err
			}
			chare.WaitQuiescence(c)
			look := func(i int) sight { return chare.Call(c, workers.At(i), (*Worker).look, chare.None{}).Get(c) }
			if did != nil && !did(c, look(0), look(1)) {
				return fmt.Errorf("the workers are %+v and %+v", look(0), look(1))
			}
			return nil
		})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
