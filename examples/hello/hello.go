// Hello makes an array of chares and asks each where it lives.
//
//	go run ./charmrun +p2 ./examples/hello -n 8
package main

import (
	"flag"
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Greeter is a chare: a plain struct whose methods the runtime calls.
type Greeter struct {
	number int
}

func init() {
	chare.Entry((*Greeter).Init)
	chare.Entry((*Greeter).Greet)
}

// Init runs on each element before any other message.
func (g *Greeter) Init(c *chare.Ctx, _ chare.None) {
	g.number = c.Index()[0]
}

// Greet adds one line to those that reply will get.
func (g *Greeter) Greet(c *chare.Ctx, reply chare.Callback[[]string]) {
	chare.Gather(c, fmt.Sprintf("hello from chare %d on PE %d", g.number, c.PE()), reply)
}

func main() {
	n := flag.Int("n", 8, "chares")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		greeters := chare.NewArray(c, chare.Shape{*n}, (*Greeter).Init, chare.None{})
		lines := chare.NewFuture[[]string](c)
		chare.Broadcast(c, greeters, (*Greeter).Greet, lines.Callback())
		for _, line := range lines.Get(c) {
			fmt.Println(line)
		}
		return nil
	})
}
