// Collectives times one of the collectives of docs/performance.md twice, with a member
// on each PE, and prints the time of the second pass.
//
//	charmrun +p2 ./bench/collectives Alltoall 1000 65536
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Member is one of those that do the collective.
type Member struct{}

// Order says what to time.
type Order struct {
	Name          string
	Count, Floats int
	Took          chare.Callback[time.Duration]
}

func init() { chare.Entry((*Member).Time).Threaded() }

func main() { chare.Main(func(c *chare.Ctx) error { return run(c, os.Args[1:]) }) }

func run(c *chare.Ctx, args []string) error {
	if len(args) != 3 {
		return errors.New("usage: collectives COLLECTIVE COUNT BYTES")
	}
	if !slices.Contains([]string{"AllreduceInto", "Share", "Allgather", "Alltoall", "ReduceScatter"}, args[0]) {
		return fmt.Errorf("there is no collective %q", args[0])
	}
	count, err := strconv.Atoi(args[1])
	if err != nil || count < 1 {
		return fmt.Errorf("the count %q is not a positive number", args[1])
	}
	bytes, err := strconv.Atoi(args[2])
	if err != nil || bytes < 8 {
		return fmt.Errorf("the size %q is not a number of at least 8", args[2])
	}
	took := chare.NewFuture[time.Duration](c)
	chare.NewArray(c, chare.Shape{c.NumPEs()}, (*Member).Time, Order{args[0], count, bytes / 8, took.Callback()})
	fmt.Printf("%s %.1f ns/op\n", args[0], float64(took.Get(c))/float64(count))
	return nil
}

// Time runs both passes. One float is a float64, and more are a slice.
func (*Member) Time(c *chare.Ctx, o Order) {
	var round func(i int) (wrongBy float64)
	if o.Floats == 1 {
		round = rounds(c, o.Name, func() float64 { return 1 }, func(v *float64) *float64 { return v })
	} else {
		ones := func() []float64 { return slices.Repeat([]float64{1}, o.Floats) }
		round = rounds(c, o.Name, ones, func(v *[]float64) *float64 { return &(*v)[o.Floats-1] })
	}
	var took time.Duration
	for range 2 {
		chare.Barrier(c)
		began := time.Now()
		for i := range o.Count {
			if round(i) != 0 {
				c.Abort(fmt.Errorf("round %d has a wrong result", i))
			}
		}
		chare.Barrier(c)
		took = time.Since(began)
	}
	chare.Contribute(c, took, chare.Max[time.Duration](), o.Took)
}

// rounds returns the func that does round i, and says how far the last float of its result is from the right one.
func rounds[V any](c *chare.Ctx, name string, fresh func() V, last func(*V) *float64) func(i int) float64 {
	rank, size := chare.Rank(c)
	v, parts, ends := fresh(), make([]V, size), make([]*float64, size)
	for r := range parts {
		parts[r] = fresh()
		ends[r] = last(&parts[r])
	}
	switch name {
	case "AllreduceInto":
		return func(i int) float64 {
			*last(&v) = float64(rank + i)
			chare.AllreduceInto(c, &v, chare.Sum[V]())
			return *last(&v) - float64(size*i+size*(size-1)/2)
		}
	case "Share": // the members take turns as the root, or one of MPI's could run ahead of the others
		return func(i int) float64 {
			if i%size == rank {
				*last(&v) = float64(i)
			}
			chare.Share(c, i%size, &v)
			return *last(&v) - float64(i)
		}
	case "Allgather":
		return func(i int) float64 {
			*last(&v) = float64(rank + i)
			return *last(&chare.Allgather(c, v)[size-1]) - float64(size-1+i)
		}
	case "Alltoall":
		return func(i int) float64 {
			for r, end := range ends {
				*end = float64(rank*r + i)
			}
			return *last(&chare.Alltoall(c, parts)[size-1]) - float64((size-1)*rank+i)
		}
	}
	return func(i int) float64 {
		for r, end := range ends {
			*end = float64(r + i)
		}
		v = chare.ReduceScatter(c, parts, chare.Sum[V]())
		return *last(&v) - float64(size*(rank+i))
	}
}
