// Styles runs a ring of chares in one of the styles of docs/performance.md twice,
// and prints the time of the second pass. Words combine with a plus.
//
//	charmrun +p2 ./bench/styles two+moved+tagged 10000
package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const (
	elementsPerPE = 64
	haloFloats    = 32
	vectorFloats  = 131072
	sparseExtent  = math.MaxInt
)

// Style is a set of the ways in which a ring differs from the plain one.
type Style int

const (
	balanced Style = 1 << iota
	priority
	two
	sparse
	moved
	tagged
	nested
	threaded
	call
	vector
)

var words = map[string]Style{
	"plain": 0, "balanced": balanced, "priority": priority, "two": two, "sparse": sparse, "moved": moved,
	"tagged": tagged, "nested": nested, "threaded": threaded, "call": call, "vector": vector,
}

func (s Style) has(words Style) bool { return s&words != 0 }

func main() {
	chare.Main(func(c *chare.Ctx) error { return run(c, os.Args[1:]) })
}

func run(c *chare.Ctx, args []string) error {
	style, count, err := parse(args)
	if err != nil {
		return err
	}
	ring := newRing(c, style)
	var took time.Duration
	for range 2 {
		began := time.Now()
		ring.broadcast(c, (*Cell).Start, count)
		took = time.Since(began)
	}
	ops := count
	if !style.has(vector) {
		ops *= elementsPerPE
	}
	fmt.Printf("%s %.1f ns/op\n", args[0], float64(took)/float64(ops))
	return nil
}

func parse(args []string) (style Style, count int, err error) {
	if len(args) != 2 {
		return 0, 0, errors.New("usage: styles STYLE COUNT")
	}
	for word := range strings.SplitSeq(args[0], "+") {
		s, ok := words[word]
		if !ok {
			return 0, 0, fmt.Errorf("there is no style %q", word)
		}
		style |= s
	}
	if style.has(threaded) && style.has(priority) {
		return 0, 0, errors.New("threaded and priority do not mix: a channel's values have no priority")
	}
	if count, err = strconv.Atoi(args[1]); err != nil || count < 1 {
		return 0, 0, fmt.Errorf("the count %q is not a positive number", args[1])
	}
	return style, count, nil
}

// Ring is the arrays that have the even and the odd places, or one array that has them all.
type Ring struct {
	Arrays []chare.Array[Cell]
	Width  int // of each
}

func newRing(c *chare.Ctx, style Style) Ring {
	arrays := 1
	if style.has(two) {
		arrays = 2
	}
	r := Ring{Width: elementsPerPE * c.NumPEs() / arrays}
	if style.has(vector) {
		r.Width = c.NumPEs()
	}
	for range arrays {
		r.Arrays = append(r.Arrays, newArray(c, style, r.Width))
	}
	r.broadcast(c, (*Cell).Move, 0)
	return r
}

func newArray(c *chare.Ctx, style Style, width int) chare.Array[Cell] {
	var opts []chare.Option
	if style.has(balanced) {
		opts = append(opts, chare.Balanced())
	}
	if !style.has(sparse) {
		return chare.NewArray(c, chare.Shape{width}, (*Cell).Init, style, opts...)
	}
	a := chare.NewSparseArray[Cell](c, chare.Shape{sparseExtent}, opts...)
	for i := range width {
		chare.Insert(c, a.At(i), (*Cell).Init, style, chare.OnPE(i*c.NumPEs()/width))
	}
	a.DoneInserting(c)
	return a
}

// broadcast runs m on every cell, and waits until all have answered.
func (r Ring) broadcast(c *chare.Ctx, m func(*Cell, *chare.Ctx, Pass), count int) {
	var answers []chare.Future[chare.None]
	for _, a := range r.Arrays {
		done := chare.NewFuture[chare.None](c)
		chare.Broadcast(c, a, m, Pass{r, count, done.Callback()})
		answers = append(answers, done)
	}
	for _, done := range answers {
		done.Get(c)
	}
}

// at returns the cell at a place, which may be one turn of the ring out of range.
func (r Ring) at(place int) chare.Proxy[Cell] {
	n := len(r.Arrays)
	place = (place + n*r.Width) % (n * r.Width)
	return r.Arrays[place%n].At(place / n)
}
