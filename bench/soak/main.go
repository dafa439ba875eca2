// Soak runs mixed traffic, migration, balancing, insertion and checkpoints for
// a long time. It fails unless every round has the right answer, and the memory,
// goroutines and descriptors of every process stay flat.
//
//	charmrun +p4 ./bench/soak -for 20m
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const (
	cellsPerPE      = 4
	checkpointEvery = 16 // rounds
	samples         = 20
)

var (
	length = flag.Duration("for", time.Minute, "how long to run")
	pace   = flag.Duration("pace", 0, "how long to sleep between rounds")
	dir    = flag.String("dir", "", "a folder for checkpoints that every process sees (default: a temporary one)")
)

func main() {
	flag.Parse()
	chare.Main(soak)
}

// state is the root of a checkpoint.
type state struct {
	Cells  chare.Array[Cell]
	Guests chare.Array[Guest]
	Gauges chare.Group[Gauge]
	Rounds int
	Sum    uint64 // what the cells must hold between them
}

func soak(c *chare.Ctx) error {
	if *length <= 0 || *pace < 0 || flag.NArg() > 0 {
		return errors.New("usage: soak [-for DURATION] [-pace DURATION] [-dir FOLDER]")
	}
	if *dir == "" {
		temporary, err := os.MkdirTemp("", "soak")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temporary)
		*dir = temporary
	}
	var s state
	if !chare.Restored(c, &s) {
		s.Guests = chare.NewSparseArray[Guest](c, chare.Shape{1 << 62})
		s.Cells = chare.NewArray(c, chare.Shape{cellsPerPE * c.NumPEs()}, (*Cell).Init, s.Guests, chare.Balanced())
		s.Gauges = chare.NewNodeGroup(c, (*Gauge).Init, chare.None{})
	}
	var last report
	history, began := make([][]reading, c.NumNodes()), time.Now()
	for n := 1; n <= samples; n++ {
		for more := true; more; more = time.Since(began) < *length/samples*time.Duration(n) {
			var err error
			if last, err = s.cycle(c); err != nil {
				return err
			}
		}
		readings := chare.NewFuture[[]reading](c)
		chare.Broadcast(c, s.Gauges, (*Gauge).Read, readings.Callback())
		for node, r := range readings.Get(c) {
			history[node] = append(history[node], r)
			fmt.Printf("%v, round %d, process %d: %v\n", time.Since(began).Round(time.Second), s.Rounds, node, r)
		}
	}
	if c.NumPEs() > 1 && last.Moves == 0 {
		return errors.New("no cell moved")
	}
	var growth error
	for node, readings := range history {
		growth = errors.Join(growth, checkFlat(node, c.NumPEs()/c.NumNodes(), readings))
	}
	if growth == nil {
		fmt.Printf("right and flat after %d rounds, %d MiB of parcels, %d moves and %d checkpoints\n",
			s.Rounds, last.Bytes>>20, last.Moves, s.Rounds/checkpointEvery)
	}
	return growth
}

// cycle runs the rounds up to a checkpoint, and writes it.
func (s *state) cycle(c *chare.Ctx) (got report, err error) {
	for range checkpointEvery {
		done := chare.NewFuture[report](c)
		chare.Broadcast(c, s.Cells, (*Cell).Round, round{s.Rounds, done.Callback()})
		s.Sum += roundSum(s.Rounds, s.Cells.Shape()[0])
		if got = done.Get(c); got.Sum != s.Sum {
			return got, fmt.Errorf("round %d gave %#x, want %#x", s.Rounds, got.Sum, s.Sum)
		}
		if s.Rounds++; *pace > 0 {
			awake := chare.NewFuture[chare.None](c)
			c.After(*pace, awake.Callback())
			awake.Get(c)
		}
	}
	s.Guests.DoneInserting(c)
	return got, chare.Checkpoint(c, *dir, *s)
}
