package main

import (
	"bytes"
	"errors"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const transferBytes = 1 << 20

type receiver struct{ dst []byte }

func init() {
	chare.Entry((*receiver).init)
	chare.Entry((*receiver).take)
	chare.Callable((*receiver).has)
	chare.Callable((*receiver).copies)
}

func (r *receiver) init(*chare.Ctx, chare.None) { r.dst = make([]byte, transferBytes) }

func (r *receiver) take(c *chare.Ctx, loan chare.Loan[byte]) {
	loan.Take(c, r.dst, chare.Callback[error]{})
}

func (r *receiver) has(_ *chare.Ctx, fill byte) bool {
	return bytes.Count(r.dst, []byte{fill}) == transferBytes
}

// copies times plain copies, on the core and into the memory that transfers use.
func (r *receiver) copies(_ *chare.Ctx, n int) time.Duration {
	src := bytes.Repeat([]byte{0xff}, transferBytes)
	copy(r.dst, src)
	start := time.Now()
	for range n {
		copy(r.dst, src)
	}
	return time.Since(start)
}

// zeroCopy makes one transfer at a time, from the send until its source is free.
// The three kinds take turns, so that they see the same machine.
func zeroCopy(c *chare.Ctx) error {
	if c.NumPEs() != 2 {
		return errPEs
	}
	to := chare.New(c, (*receiver).init, chare.None{}, chare.OnPE(1))
	_, allocated := chare.Allocate[byte](c, transferBytes)
	transfer := func(src []byte, n int) time.Duration {
		start := time.Now()
		for range n {
			free := chare.NewFuture[chare.None](c)
			chare.Send(c, to, (*receiver).take, chare.Lend(c, src, 1, free.Callback()))
			free.Get(c)
		}
		return time.Since(start)
	}

	const turns = 10
	var elapsed [3]time.Duration
	sources, n := [][]byte{allocated, make([]byte, transferBytes)}, (*transfers+turns-1)/turns
	for turn := range turns {
		for i, src := range sources {
			fill := byte(1 + 2*turn + i)
			copy(src, bytes.Repeat([]byte{fill}, transferBytes))
			transfer(src, 1)
			if elapsed[i] += transfer(src, n); !chare.Call(c, to, (*receiver).has, fill).Get(c) {
				return errors.New("a transfer delivered the wrong data")
			}
		}
		elapsed[2] += chare.Call(c, to, (*receiver).copies, n).Get(c)
	}
	for i, name := range []string{"zerocopy", "zerocopy-heap", "copy"} {
		report(name, elapsed[i], turns*n)
	}
	return nil
}
