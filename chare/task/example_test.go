package task_test

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

var parseAndSquare = task.Register(func(_ *chare.Ctx, text string) (int, error) {
	n, err := strconv.Atoi(text)
	return n * n, err
})

func Example() {
	// A program calls chare.Main, which takes its PEs from the command line.
	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		for square, err := range parseAndSquare.Map(c, slices.Values([]string{"3", "four", "5"})) {
			fmt.Println(square, err)
		}
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// 9 <nil>
	// 0 strconv.Atoi: parsing "four": invalid syntax
	// 25 <nil>
}
