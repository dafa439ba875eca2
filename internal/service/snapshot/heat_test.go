package snapshot_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	"github.com/charmgo-hpc/charmgo/chare"
)

// heat is a program whose result depends on every bit of its state: noisy diffusion on a ring.

type strip struct {
	cells      []float64
	noise      rand.PCG
	step, seen int
	edges      [2]float64
	plan       stint
}

type stint struct {
	until int
	done  chare.Callback[float64]
}

type edge struct {
	step, side int
	value      float64
}

func init() {
	chare.Entry((*strip).Init)
	chare.Entry((*strip).Run)
	chare.Entry((*strip).Edge).When(func(s *strip, e edge) bool { return e.step == s.step && s.step < s.plan.until })
}

func (s *strip) Init(c *ctx, cells int) {
	s.cells = make([]float64, cells)
	s.noise.Seed(uint64(c.Index()[0]), 1)
	s.sendEdges(c)
}

func (s *strip) Run(_ *ctx, plan stint) { s.plan = plan }

// sendEdges runs ahead of the next stint, so every checkpoint has held messages.
func (s *strip) sendEdges(c *ctx) {
	ring := chare.ArrayOf[strip](c)
	i, n := c.Index()[0], ring.Shape()[0]
	chare.Send(c, ring.At((i+1)%n), (*strip).Edge, edge{s.step, 0, s.cells[len(s.cells)-1]})
	chare.Send(c, ring.At((i+n-1)%n), (*strip).Edge, edge{s.step, 1, s.cells[0]})
}

func (s *strip) Edge(c *ctx, e edge) {
	if s.edges[e.side], s.seen = e.value, s.seen+1; s.seen < 2 {
		return
	}
	left, total := s.edges[0], 0.0
	for i, here := range s.cells {
		right := s.edges[1]
		if i+1 < len(s.cells) {
			right = s.cells[i+1]
		}
		s.cells[i], left = (left+here+right)/3+float64(s.noise.Uint64()>>40), here
		total += s.cells[i]
	}
	s.step, s.seen = s.step+1, 0
	if s.sendEdges(c); s.step == s.plan.until {
		chare.Contribute(c, total, chare.ExactSum[float64](), s.plan.done)
		c.MigrateTo((c.Index()[0] + s.step) % c.NumPEs())
	}
}

type heatRoot struct {
	ring chare.Array[strip]
	step int
}

func heat() {
	flags := flag.NewFlagSet("heat", flag.ExitOnError)
	dir := flags.String("dir", "", "where to save after every 2 steps")
	steps := flags.Int("steps", 40, "")
	hang := flags.Int("hang", 0, "a step after which to wait, unsaved, to be killed")
	_ = flags.Parse(os.Args[1:])
	chare.Main(func(c *ctx) error {
		var s heatRoot
		if !chare.Restored(c, &s) {
			s.ring = chare.NewArray(c, chare.Shape{12}, (*strip).Init, 2000)
		}
		fmt.Printf("start at %d on %d PEs, pid %d\n", s.step, c.NumPEs(), os.Getpid())
		for s.step < *steps {
			s.step += 2
			total := chare.NewFuture[float64](c)
			chare.Broadcast(c, s.ring, (*strip).Run, stint{s.step, total.Callback()})
			fmt.Printf("step %d: %016x\n", s.step, math.Float64bits(total.Get(c)))
			if s.step == *hang {
				chare.NewFuture[none](c).GetWithin(c, math.MaxInt32*1000)
			}
			if *dir != "" {
				if err := chare.Checkpoint(c, *dir, s); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
