// Particles follows a dense cloud as it drifts through a thin gas. Nearly all the
// work is in the few cells that hold the cloud, so it needs load balancing.
//
//	go run . +p4 +LBDebug
//	go run . +p4 +balancer none
//	go run . +p4 +LBPeriod 0.1 -every 0
package main

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Setup is the same for every cell.
type Setup struct {
	Side, Particles int
	Steps, Every    int
	Done            chare.Callback[Summary]
}

// Summary adds up over the cells.
type Summary struct {
	Particles, Moves int
	Checksum         uint64
}

// Handover is the particles that enter a cell from one neighbour in one step.
type Handover struct {
	Step      int
	Particles []Particle
}

// Cell owns the particles in one unit square of a periodic grid.
type Cell struct {
	setup       Setup
	particles   []Particle
	entering    []Particle // kept apart: neighbours may resume, and send, before this cell does
	step, heard int
	moves       int
}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Advance)
	chare.Entry((*Cell).Receive).WhenTag(func(e *Cell) int { return e.step }, func(h Handover) int { return h.Step })
}

// Init makes the cell's first particles.
func (e *Cell) Init(c *chare.Ctx, s Setup) {
	e.setup, e.particles = s, scatter(c.Index()[0], c.Index()[1], s.Side, s.Particles)
	e.Advance(c, chare.None{})
}

// Advance moves the particles, and hands each to the cell that it is now in.
func (e *Cell) Advance(c *chare.Ctx, _ chare.None) {
	x, y, side := c.Index()[0], c.Index()[1], e.setup.Side
	for i, leaving := range advance(e.particles) {
		to := chare.ArrayOf[Cell](c).At(neighbour(x, y, i, side))
		chare.Send(c, to, (*Cell).Receive, Handover{e.step, leaving})
	}
}

// Receive ends the step once the cell has heard from itself and its neighbours.
func (e *Cell) Receive(c *chare.Ctx, h Handover) {
	e.entering = append(e.entering, h.Particles...)
	if e.heard++; e.heard < neighbours {
		return
	}
	e.step, e.heard = e.step+1, 0
	e.particles, e.entering = e.entering, e.particles[:0]
	switch s := e.setup; {
	case e.step == s.Steps:
		chare.Contribute(c, Summary{len(e.particles), e.moves, checksum(e.particles)}, chare.Sum[Summary](), s.Done)
	case s.Every > 0 && (e.step-1)%s.Every == 0:
		chare.AtSync(c, (*Cell).Advance)
	default:
		e.Advance(c, chare.None{})
	}
}

// Arrived runs after each move.
func (e *Cell) Arrived(*chare.Ctx) { e.moves++ }

func main() {
	var s Setup
	flag.IntVar(&s.Side, "cells", 16, "cells along each side")
	flag.IntVar(&s.Particles, "particles", 400, "particles in the fullest cell")
	flag.IntVar(&s.Steps, "steps", 200, "time steps")
	flag.IntVar(&s.Every, "every", 20, "steps between calls of AtSync; 0 for none")
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		if s.Side < 1 || s.Particles < 1 || s.Steps < 1 || s.Every < 0 {
			return errors.New("-cells, -particles and -steps must be at least 1, and -every at least 0")
		}
		done, start := chare.NewFuture[Summary](c), time.Now()
		s.Done = done.Callback()
		chare.NewArray(c, chare.Shape{s.Side, s.Side}, (*Cell).Init, s, chare.Balanced())
		sum := done.Get(c)
		fmt.Printf("%d particles, checksum %016x\n", sum.Particles, sum.Checksum)
		fmt.Printf("%d steps on %d PEs in %v, with %d moves\n", s.Steps, c.NumPEs(), time.Since(start).Round(time.Millisecond), sum.Moves)
		return nil
	})
}
