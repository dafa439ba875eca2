package runtime_test

import (
	"fmt"
	"log"

	"github.com/charmgo-hpc/charmgo/runtime"
)

// Each PE puts its square into a table on PE 0, which is told as each lands.
func Example() {
	err := runtime.Run(runtime.Config{PEs: 4}, func(pe *runtime.PE) error {
		squares := make([]int, pe.NumPEs())
		mine, err := runtime.Expose(pe, squares)
		if err != nil {
			return err
		}
		table := runtime.Allgather(pe, mine)[0]

		landed := 0
		pe.OnCompletion(func(runtime.Completion) { landed++ })
		put := table.Put(pe, pe.ID(), []int{pe.ID() * pe.ID()}, runtime.RemoteID(runtime.ID{}))
		if pe.ID() == 0 {
			pe.Until(func() bool { return landed == pe.NumPEs() })
			fmt.Println(squares)
		}
		return put.Wait()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 4 9]
}

// A request's handler replies to its sender.
func ExampleNewHandler() {
	err := runtime.Run(runtime.Config{PEs: 2}, func(pe *runtime.PE) error {
		reply := runtime.NewHandler(pe, func(m runtime.Message[int]) {
			fmt.Println("PE", m.From, "counted", m.Args)
		})
		count := runtime.NewHandler(pe, func(m runtime.Message[struct{}]) {
			reply.Send(runtime.ToPE(m.From), len(m.Payload), nil)
		})
		if pe.ID() == 0 {
			count.Send(runtime.ToPE(1), struct{}{}, []byte("hello"))
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: PE 1 counted 5
}
