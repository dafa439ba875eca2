// Transpose times the block transpose of docs/performance.md twice, and prints
// the time of the second pass. The workloads "paced" and "naive" do the same work
// as "transpose", each written in another [Way].
//
//	charmrun +p2 ./bench/transpose transpose 50 8
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

func main() { chare.Main(func(c *chare.Ctx) error { return run(c, os.Args[1:]) }) }

func run(c *chare.Ctx, args []string) error {
	if len(args) == 2 {
		args = append([]string{"transpose"}, args...)
	}
	if len(args) != 3 {
		return errors.New("usage: transpose [transpose|paced|naive] COUNT ELEMENTS_PER_PE")
	}
	way, known := ways[args[0]]
	if !known {
		return fmt.Errorf("there is no workload %q", args[0])
	}
	count, err := strconv.Atoi(args[1])
	if err != nil || count < 1 {
		return fmt.Errorf("the count %q is not a positive number", args[1])
	}
	perPE, err := strconv.Atoi(args[2])
	if err != nil || perPE < 1 || perPE > order || order/tile%(perPE*c.NumPEs()) != 0 {
		return fmt.Errorf("%q elements on each of %d PEs do not divide %d rows of tiles", args[2], c.NumPEs(), order/tile)
	}
	ready := chare.NewFuture[chare.None](c)
	slabs := chare.NewArray(c, chare.Shape{perPE * c.NumPEs()}, (*Slab).Init, Setup{way, ready.Callback()})
	ready.Get(c)
	pass(c, slabs, count)
	took := pass(c, slabs, count)
	pass(c, slabs, 1) // an even number of transposes would hide one that did nothing
	wrong := chare.NewFuture[int](c)
	chare.Broadcast(c, slabs, (*Slab).Check, wrong.Callback())
	if n := wrong.Get(c); n > 0 {
		return fmt.Errorf("%d entries are wrong", n)
	}
	fmt.Printf("%s %.1f ns/op\n", args[0], float64(took)/float64(count))
	return nil
}

func pass(c *chare.Ctx, slabs chare.Array[Slab], count int) time.Duration {
	done, began := chare.NewFuture[chare.None](c), time.Now()
	chare.Broadcast(c, slabs, (*Slab).Start, Pass{count, done.Callback()})
	done.Get(c)
	return time.Since(began)
}
