package chare_test

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Tourist visits every PE. Its fields move with it.
type Tourist struct {
	visited []int
	home    chare.Callback[[]int]
}

func init() { chare.Entry((*Tourist).Init) }

func (t *Tourist) Init(c *chare.Ctx, home chare.Callback[[]int]) {
	t.home = home
	t.Arrived(c)
}

// Arrived runs after each move.
func (t *Tourist) Arrived(c *chare.Ctx) {
	t.visited = append(t.visited, c.PE())
	if len(t.visited) < c.NumPEs() {
		c.MigrateTo((c.PE() + 1) % c.NumPEs())
	} else {
		t.home.Send(c, t.visited)
	}
}

func ExampleCtx_MigrateTo() {
	err := chare.Run(chare.Config{PEs: 4}, func(c *chare.Ctx) error {
		visited := chare.NewFuture[[]int](c)
		chare.New(c, (*Tourist).Init, visited.Callback(), chare.OnPE(2))
		fmt.Println(visited.Get(c))
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: [2 3 0 1]
}
