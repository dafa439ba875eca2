// Area estimates the area of the Mandelbrot set from random points. It is the
// program that docs/tutorial.md arrives at: balanced and checkpointed.
//
//	go run ./charmrun +p2 ./examples/area +LBDebug -checkpoint saved
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	rounds     = flag.Int("rounds", 5, "the round to stop after")
	samples    = flag.Int("samples", 20000, "points for each strip in a round")
	checkpoint = flag.String("checkpoint", "", "save the run in this directory")
)

// The upper half of the set lies in a rectangle, which is cut into strips.
const strips, width, height = 64, 2.5, 1.25

// A Strip samples one strip.
type Strip struct {
	random rand.PCG
	round  int
	area   float64 // the sum of its rounds' estimates
}

func init() {
	chare.Entry((*Strip).Start)
	chare.Callable((*Strip).Sample).Threaded()
}

// Start begins the strip's loop. A new strip first gets its own random numbers.
func (s *Strip) Start(c *chare.Ctx, done chare.Callback[chare.None]) {
	if s.round == 0 {
		s.random.Seed(1, uint64(c.Index()[0]))
	}
	chare.Iterate(c, (*Strip).Sample, done)
}

// Sample is one round. It reports whether the loop goes on.
func (s *Strip) Sample(c *chare.Ctx, _ int) bool {
	if s.round >= *rounds {
		return false
	}
	s.round++
	random, strip := rand.New(&s.random), float64(c.Index()[0])
	for range *samples {
		if inside(complex(random.Float64()*width-2, (random.Float64()+strip)*height/strips)) {
			s.area += 2 * width * height / strips / float64(*samples)
		}
	}
	if sum := chare.Allreduce(c, s.area, chare.ExactSum[float64]()); strip == 0 {
		fmt.Printf("round %d: area %.4f\n", s.round, sum/float64(s.round))
	}
	return true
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

func run(c *chare.Ctx) (err error) {
	var job struct {
		Strips chare.Array[Strip]
		Done   chare.Future[chare.None]
		Ended  bool
	}
	if !chare.Restored(c, &job) {
		job.Done = chare.NewFuture[chare.None](c)
		job.Strips = chare.NewArray(c, chare.Shape{strips}, (*Strip).Start, job.Done.Callback(), chare.Balanced())
	} else if job.Ended { // this run may want more rounds
		job.Done, job.Ended = chare.NewFuture[chare.None](c), false
		chare.Broadcast(c, job.Strips, (*Strip).Start, job.Done.Callback())
	}
	for !job.Ended && err == nil {
		if _, job.Ended = job.Done.GetWithin(c, time.Second); *checkpoint != "" {
			err = chare.Checkpoint(c, *checkpoint, job)
		}
	}
	return err
}

func main() {
	flag.Parse()
	chare.Main(run)
}
