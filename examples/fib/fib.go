// Fib computes a Fibonacci number with a tree of short-lived chares. Idle PEs
// steal those that have not started, which spreads the work.
//
//	go run ./charmrun +p2 ./examples/fib -n 40
package main

import (
	"flag"
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Task asks for the Nth number.
type Task struct {
	N     int
	Grain int // numbers up to this one are not worth a chare
	Reply chare.Callback[int64]
}

// A Fib adds the answers of its two children.
type Fib struct {
	reply   chare.Callback[int64]
	sum     int64
	pending int
}

func init() {
	chare.Entry((*Fib).Init)
	chare.Entry((*Fib).Add)
}

// Init answers a small task, and splits a large one.
func (f *Fib) Init(c *chare.Ctx, t Task) {
	if t.N <= t.Grain {
		t.Reply.Send(c, fib(t.N))
		c.Destroy()
		return
	}
	f.reply, f.pending = t.Reply, 2
	add := chare.To(chare.Self[Fib](c), (*Fib).Add)
	chare.New(c, (*Fib).Init, Task{t.N - 1, t.Grain, add})
	chare.New(c, (*Fib).Init, Task{t.N - 2, t.Grain, add})
}

// Add takes a child's answer.
func (f *Fib) Add(c *chare.Ctx, v int64) {
	f.sum += v
	if f.pending--; f.pending == 0 {
		f.reply.Send(c, f.sum)
		c.Destroy()
	}
}

func fib(n int) int64 {
	if n < 2 {
		return int64(n)
	}
	return fib(n-1) + fib(n-2)
}

func main() {
	n := flag.Int("n", 40, "which number, from 0 to 92")
	grain := flag.Int("grain", 20, "the largest number that one chare computes alone")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		if *n < 0 || *n > 92 {
			return fmt.Errorf("-n %d: want 0 to 92, whose numbers fit in 64 bits", *n)
		}
		if *grain < 1 {
			return fmt.Errorf("-grain %d: want at least 1", *grain)
		}
		answer := chare.NewFuture[int64](c)
		chare.New(c, (*Fib).Init, Task{*n, *grain, answer.Callback()})
		fmt.Printf("fib(%d) = %d\n", *n, answer.Get(c))
		return nil
	})
}
