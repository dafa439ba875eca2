package main

import "github.com/charmgo-hpc/charmgo/chare"

// Fib is one call of fib, with no cut-off.
type Fib struct {
	parent         chare.Proxy[Fib]
	done           chare.Callback[int]
	pending, total int
}

// Call is the argument of a Fib.
type Call struct {
	N      int
	Parent chare.Proxy[Fib]
}

func init() {
	chare.Entry((*Fib).Root)
	chare.Entry((*Fib).Init)
	chare.Entry((*Fib).Result)
}

// Root starts the first call.
func (f *Fib) Root(c *chare.Ctx, job Job) {
	f.done = job.Done
	f.Init(c, Call{N: job.Count})
}

// Init makes the two calls below this one.
func (f *Fib) Init(c *chare.Ctx, call Call) {
	f.parent, f.pending = call.Parent, 2
	self := chare.Self[Fib](c)
	if call.N < 2 {
		f.pending = 1
		chare.Send(c, self, (*Fib).Result, 1)
		return
	}
	chare.New(c, (*Fib).Init, Call{call.N - 1, self})
	chare.New(c, (*Fib).Init, Call{call.N - 2, self})
}

// Result adds up the calls below, and passes their sum on.
func (f *Fib) Result(c *chare.Ctx, value int) {
	f.total += value
	if f.pending--; f.pending > 0 {
		return
	}
	if f.parent == (chare.Proxy[Fib]{}) {
		f.done.Send(c, f.total)
	} else {
		chare.Send(c, f.parent, (*Fib).Result, f.total)
	}
	c.Destroy()
}
