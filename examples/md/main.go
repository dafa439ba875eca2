// Md simulates a Lennard-Jones liquid in a periodic box. A 3-D array of cells owns
// the atoms, and a sparse 6-D array of pairs computes the forces between cells.
// The run must conserve energy and match a sequential one, bit for bit.
//
//	go run ./charmrun +p2 ./examples/md -steps 100 -checkpoint saved
//	go run ./charmrun +p3 ./examples/md -steps 200 +restart saved
package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	cellCount  = flag.Int("cells", 4, "cells along a side of the box, at least 3")
	atomCount  = flag.Int("atoms", 5, "atoms along a side of a cell, at least 3")
	steps      = flag.Int("steps", 100, "the step to stop at")
	every      = flag.Int("every", 20, "steps between reports, balancing and checkpoints")
	checkpoint = flag.String("checkpoint", "", "save the run in this `directory`")
	check      = flag.Bool("check", true, "compare with a sequential run")
)

// maxDrift is how much the energy may change, for each atom.
const maxDrift = 0.005

// A Simulation is all that the body needs to go on from a checkpoint.
type Simulation struct {
	Box         Box
	Cells       chare.Array[Cell]
	Pairs       chare.Array[Pair]
	Step        int
	FirstEnergy float64
}

func main() {
	flag.Parse()
	chare.Main(run)
}

func run(c *chare.Ctx) error {
	if *cellCount < 3 || *atomCount < 3 || *every < 1 || *steps < 1 {
		return errors.New("want -cells and -atoms of at least 3, and -every and -steps of at least 1")
	}
	start := time.Now()
	var s Simulation
	if chare.Restored(c, &s) {
		fmt.Printf("restarted at step %d\n", s.Step)
	} else {
		s = newSimulation(c, Box{*cellCount, *atomCount})
		s.FirstEnergy = s.advance(c, 1)
	}

	atoms := math.Pow(float64(s.Box.Cells*s.Box.Atoms), 3)
	worst := 0.0
	for s.Step < *steps {
		s.balance(c)
		energy := s.advance(c, min(s.Step-s.Step%*every+*every, *steps))
		fmt.Fprintf(os.Stderr, "step %d of %d, energy %.5f per atom, %.3f s\n", s.Step, *steps, energy/atoms, time.Since(start).Seconds())
		if worst = max(worst, math.Abs(energy-s.FirstEnergy)/atoms); !(worst < maxDrift) {
			return fmt.Errorf("the energy has drifted by %g per atom", worst)
		}
		if *checkpoint != "" {
			if err := chare.Checkpoint(c, *checkpoint, s); err != nil {
				return err
			}
		}
	}
	fmt.Printf("%.0f atoms, %d steps, energy conserved to %.1e per atom\n", atoms, s.Step, worst)

	if *check {
		start = time.Now()
		if err := s.compare(c); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "sequential run, %.3f s\n", time.Since(start).Seconds())
		fmt.Println("matches the sequential run")
	}
	return nil
}

func newSimulation(c *chare.Ctx, box Box) Simulation {
	n := box.Cells
	// Blocks starts each pair near its first cell.
	pairs := chare.NewSparseArray[Pair](c, chare.Shape{n, n, n, n, n, n}, chare.Placed(chare.Blocks()), chare.Balanced())
	for _, cell := range box.cells() {
		for _, d := range offsets[:14] {
			chare.Insert(c, pairs.AtIndex(pairIndex(cell, box.neighbour(cell, d))), (*Pair).Init, PairSetup{box, d})
		}
	}
	pairs.DoneInserting(c)
	cells := chare.NewArray(c, chare.Shape{n, n, n}, (*Cell).Init, CellSetup{box, pairs})
	return Simulation{Box: box, Cells: cells, Pairs: pairs}
}

// advance runs up to a later step, and returns the energy.
func (s *Simulation) advance(c *chare.Ctx, step int) float64 {
	energy := chare.NewFuture[float64](c)
	chare.Broadcast(c, s.Cells, (*Cell).Advance, Goal{step, energy.Callback()})
	s.Step = step
	return energy.Get(c)
}

func (s *Simulation) balance(c *chare.Ctx) {
	done := chare.NewFuture[chare.None](c)
	chare.Broadcast(c, s.Pairs, (*Pair).Balance, done.Callback())
	done.Get(c)
}

func (s *Simulation) compare(c *chare.Ctx) error {
	got := chare.NewFuture[[][]Atom](c)
	chare.Broadcast(c, s.Cells, (*Cell).Report, got.Callback())
	atoms := got.Get(c)
	want, err := simulateSequentially(s.Box, s.Step)
	if err == nil && !slices.EqualFunc(atoms, want, slices.Equal) {
		err = errors.New("the atoms differ from the sequential run's")
	}
	return err
}
