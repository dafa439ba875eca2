package chare_test

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Neighbour is written as sequential code that waits.
type Neighbour struct{}

func init() { chare.Entry((*Neighbour).Run).Threaded() }

func (*Neighbour) Run(c *chare.Ctx, report chare.Callback[[]string]) {
	i := c.Index()[0]
	partner := chare.NewChannel[int](c, chare.ArrayOf[Neighbour](c).At(i^1), 0)
	partner.Send(c, 10*i)
	got := partner.Recv(c)
	largest := chare.Allreduce(c, got, chare.Max[int]())
	chare.Gather(c, fmt.Sprintf("%d got %d of at most %d", i, got, largest), report)
}

// Threaded methods exchange values over channels, and wait for a reduction.
func Example_threaded() {
	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		report := chare.NewFuture[[]string](c)
		chare.NewArray(c, chare.Shape{4}, (*Neighbour).Run, report.Callback())
		for _, line := range report.Get(c) {
			fmt.Println(line)
		}
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// 0 got 10 of at most 30
	// 1 got 0 of at most 30
	// 2 got 30 of at most 30
	// 3 got 20 of at most 30
}
