package main

import (
	"context"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Cell struct {
	ch chan int `chare:"-"`
}

func nap() {
	time.Sleep(1) // want block `the entry Cell.Block`
}

func doze() { time.Sleep(1) }

func (cell *Cell) Block(c *chare.Ctx, n int) {
	time.Sleep(1)       // want block `^the entry Cell.Block blocks its whole PE in time.Sleep; use Ctx.After, or sleep in chare.Go$`
	cell.ch <- n        // want block `a send on a Go channel; do that in chare.Go`
	<-cell.ch           // want block `a receive from a Go channel`
	<-time.After(1)     // want block `a receive`
	for range cell.ch { // want block `a receive`
	}
	select { // want block `a select without a default`
	case <-cell.ch:
	case <-context.Background().Done():
	}
	c.Span("", nap)
	chare.ParallelFor(c, n, func(int, int) { <-cell.ch }) // want block `a receive`
}

func (cell *Cell) Fine(c *chare.Ctx, n int) {
	go doze()
	go func() { cell.ch <- n }()
	chare.Go(c, func() int {
		doze()
		return <-cell.ch
	})
	select {
	case cell.ch <- n:
	case <-cell.ch:
	default:
	}
	select {
	case <-cell.ch:
	default:
	}
	roomy := make(chan int, 1)
	roomy <- n
	close(roomy)
}

func (cell *Cell) Arrived(*chare.Ctx) { <-cell.ch } // want block `the method Cell.Arrived`

func main() {
	chare.Entry((*Cell).Block).Threaded()
	chare.Entry((*Cell).Fine)
	chare.Main(func(*chare.Ctx) error {
		doze()
		return nil
	})
}
