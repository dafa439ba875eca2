// App is a chare program for the launcher's tests. Its first argument says what
// it does.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Member is one per PE.
type Member struct {
	heard int
}

// Init announces the PE.
func (*Member) Init(c *chare.Ctx, _ chare.None) { fmt.Println("pid", os.Getpid(), "PE", c.PE()) }

// Sum adds up the PEs' numbers.
func (*Member) Sum(c *chare.Ctx, done chare.Callback[int]) {
	chare.Contribute(c, c.PE(), chare.Sum[int](), done)
}

// Talk sends to every PE, and is Sum once it has heard from all.
func (*Member) Talk(c *chare.Ctx, done chare.Callback[int]) {
	for pe := range c.NumPEs() {
		chare.Send(c, chare.GroupOf[Member](c).At(pe), (*Member).Hear, done)
	}
}

// Hear is the other half of Talk.
func (m *Member) Hear(c *chare.Ctx, done chare.Callback[int]) {
	if m.heard++; m.heard == c.NumPEs() {
		m.Sum(c, done)
	}
}

// Toil is Sum after a long method on the last PE. Under
// GODEBUG=asyncpreemptoff=1 its loops also keep the collector's pauses waiting.
func (m *Member) Toil(c *chare.Ctx, done chare.Callback[int]) {
	for end := time.Now().Add(5 * time.Second); c.PE() == c.NumPEs()-1 && time.Now().Before(end); {
		go runtime.GC()
		for i := range 1 << 31 {
			m.heard ^= i
		}
	}
	m.Sum(c, done)
}

// Panic fails on the last PE.
func (*Member) Panic(c *chare.Ctx, _ chare.Callback[int]) {
	if c.PE() == c.NumPEs()-1 {
		panic("on purpose")
	}
}

// Abort ends the job from the last PE.
func (*Member) Abort(c *chare.Ctx, _ chare.Callback[int]) {
	if c.PE() == c.NumPEs()-1 {
		c.Abort(errors.New("on purpose"))
	}
}

// Swallow takes a part of a flood.
func (*Member) Swallow(*chare.Ctx, []byte) {}

// flood waits for a line of input, and then sends the last PE more than a small
// socket buffer holds.
func flood(c *chare.Ctx, members chare.Group[Member]) {
	_, _ = fmt.Scanln()
	for range 256 {
		chare.Send(c, members.At(c.NumPEs()-1), (*Member).Swallow, make([]byte, 8<<10))
	}
	sum := chare.NewFuture[int](c)
	chare.Broadcast(c, members, (*Member).Sum, sum.Callback())
	fmt.Println("flooded", sum.Get(c))
}

var rounds = map[string]func(*Member, *chare.Ctx, chare.Callback[int]){
	"sum": (*Member).Sum, "talk": (*Member).Talk, "toil": (*Member).Toil, "panic": (*Member).Panic, "abort": (*Member).Abort,
}

func main() {
	chare.Entry((*Member).Init)
	chare.Entry((*Member).Hear)
	chare.Entry((*Member).Swallow)
	for _, name := range []string{"sum", "talk", "toil", "panic", "abort"} {
		chare.Entry(rounds[name])
	}
	chare.Main(func(c *chare.Ctx) error {
		if os.Args[1] == "steps" {
			return steps(c)
		}
		sum := chare.NewFuture[int](c)
		members := chare.NewGroup(c, (*Member).Init, chare.None{})
		chare.Broadcast(c, members, rounds[os.Args[1]], sum.Callback())
		fmt.Println("sum", sum.Get(c))
		if slices.Contains(os.Args, "flood") {
			flood(c, members)
		}
		if slices.Contains(os.Args, "again") { // with the round that the input names
			name := chare.Go(c, func() (name string) { // a blocked PE would delay the end
				_, _ = fmt.Scanln(&name)
				return name
			}).Get(c)
			sum = chare.NewFuture[int](c)
			chare.Broadcast(c, members, rounds[name], sum.Callback())
			sum.Get(c)
		}
		_, err := io.Copy(io.Discard, os.Stdin) // the test looks at the job meanwhile
		return err
	})
}
