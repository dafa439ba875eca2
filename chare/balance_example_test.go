package chare_test

import (
	"fmt"
	"log"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Tile reports where one balancing step puts it.
type Tile struct{ placed chare.Callback[[]int] }

func (t *Tile) Init(c *chare.Ctx, placed chare.Callback[[]int]) {
	t.placed = placed
	chare.AtSync(c, (*Tile).Resume)
}

func (t *Tile) Resume(c *chare.Ctx, _ chare.None) { chare.Gather(c, c.PE(), t.placed) }

func ExampleRegisterBalancer() {
	chare.Entry((*Tile).Init)
	chare.Entry((*Tile).Resume)
	err := chare.Run(chare.Config{PEs: 3, Args: []string{"+balancer", "stripes"}}, func(c *chare.Ctx) error {
		placed := chare.NewFuture[[]int](c)
		chare.NewArray(c, chare.Shape{6}, (*Tile).Init, placed.Callback(), chare.Balanced())
		fmt.Println(placed.Get(c))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 2 0 1 2]
}

func init() {
	chare.RegisterBalancer("stripes", func(elements []chare.Load, background []float64) []int {
		to := make([]int, len(elements))
		for i, e := range elements {
			to[i] = e.Index[0] % len(background)
		}
		return to
	})
}
