// Area estimates the area of the Mandelbrot set from random points. It is the
// program that docs/tutorial.md arrives at: balanced and checkpointed.
//
//	go run ./charmrun +p2 ./examples/area +LBDebug -checkpoint saved
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	rounds     = flag.Int("rounds", 5, "the round to stop after")
	samples    = flag.Int("samples", 20000, "points for each strip in a round")
	checkpoint = flag.String("checkpoint", "", "save each round in this directory")
)

// The upper half of the set lies in a rectangle, which is cut into strips.
const strips, width, height = 64, 2.5, 1.25

// A Tally counts points.
type Tally struct{ Inside, All int }

// A Strip samples one strip.
type Strip struct {
	random rand.PCG
	tally  Tally
	total  chare.Callback[Tally]
}

func init() {
	chare.Entry((*Strip).Init)
	chare.Entry((*Strip).Sample)
	chare.Entry((*Strip).Report)
}

// Init gives each strip its own random numbers.
func (s *Strip) Init(c *chare.Ctx, seed uint64) {
	s.random.Seed(seed, uint64(c.Index()[0]))
}

// Sample tries more points.
func (s *Strip) Sample(c *chare.Ctx, total chare.Callback[Tally]) {
	random := rand.New(&s.random)
	for range *samples {
		x := random.Float64()*width - 2
		y := (random.Float64() + float64(c.Index()[0])) * height / strips
		if inside(complex(x, y)) {
			s.tally.Inside++
		}
		s.tally.All++
	}
	s.total = total
	chare.AtSync(c, (*Strip).Report)
}

// Report runs after balancing, perhaps on another PE.
func (s *Strip) Report(c *chare.Ctx, _ chare.None) {
	chare.Contribute(c, s.tally, chare.Sum[Tally](), s.total)
}

func inside(p complex128) bool {
	var z complex128
	for range 1000 {
		if z = z*z + p; real(z)*real(z)+imag(z)*imag(z) > 4 {
			return false
		}
	}
	return true
}

func estimate(c *chare.Ctx, all chare.Array[Strip]) float64 {
	total := chare.NewFuture[Tally](c)
	chare.Broadcast(c, all, (*Strip).Sample, total.Callback())
	t := total.Get(c)
	return 2 * width * height * float64(t.Inside) / float64(t.All)
}

func run(c *chare.Ctx) error {
	var state struct {
		Strips chare.Array[Strip]
		Round  int
	}
	if !chare.Restored(c, &state) {
		state.Strips = chare.NewArray(c, chare.Shape{strips}, (*Strip).Init, 1, chare.Balanced())
	}
	for state.Round < *rounds {
		state.Round++
		fmt.Printf("round %d: area %.4f\n", state.Round, estimate(c, state.Strips))
		if *checkpoint != "" {
			if err := chare.Checkpoint(c, *checkpoint, state); err != nil {
				return err
			}
		}
	}
	return nil
}

func main() {
	flag.Parse()
	chare.Main(run)
}
