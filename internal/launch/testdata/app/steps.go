package main

import (
	"fmt"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Cell's value depends on every step so far.
type Cell struct{ value int }

// Init gives each cell a value of its own.
func (e *Cell) Init(c *chare.Ctx, _ chare.None) { e.value = c.Index()[0] }

type step struct {
	total int
	done  chare.Callback[int]
}

// Step mixes in the last step's total.
func (e *Cell) Step(c *chare.Ctx, s step) {
	e.value = (e.value*31 + s.total + 1) % 1_000_003
	chare.Contribute(c, e.value, chare.Sum[int](), s.done)
}

// Announce tells the test which process runs the cell.
func (*Cell) Announce(c *chare.Ctx, n int) {
	fmt.Printf("pid %d at step %d on PE %d/%d\n", os.Getpid(), n, c.PE(), c.NumPEs())
}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Step)
	chare.Entry((*Cell).Announce)
}

// steps takes 10 steps, with a checkpoint after each. While a file hold-N
// exists, it stays after step N and saves that again and again.
func steps(c *chare.Ctx) error {
	var s struct {
		Cells    chare.Array[Cell]
		N, Total int
	}
	if !chare.Restored(c, &s) {
		s.Cells = chare.NewArray(c, chare.Shape{16}, (*Cell).Init, chare.None{})
	}
	fmt.Println("begins at step", s.N)
	for announced := -1; s.N < 10; {
		if err := chare.Checkpoint(c, "ckpt", s); err != nil {
			return err
		}
		if _, err := os.Stat(fmt.Sprint("hold-", s.N)); err == nil {
			if announced != s.N {
				announced = s.N
				chare.Broadcast(c, s.Cells, (*Cell).Announce, s.N)
			}
			time.Sleep(10 * time.Millisecond)
			continue
		}
		total := chare.NewFuture[int](c)
		chare.Broadcast(c, s.Cells, (*Cell).Step, step{s.Total, total.Callback()})
		s.N, s.Total = s.N+1, total.Get(c)
	}
	fmt.Println("result", s.Total)
	return nil
}
