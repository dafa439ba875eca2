// Barneshut simulates a star cluster with a tree code. Each piece of the cluster
// walks the trees of all pieces, and fetches the nodes that it must open through a
// cache in its process. Priorities hide the fetches behind local work, and
// quiescence ends a step. The last accelerations are checked by direct summation.
//
//	go run ./charmrun +p2 ./examples/barneshut -bodies 20000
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
	bodyCount  = flag.Int("bodies", 20000, "stars")
	pieceCount = flag.Int("pieces", 32, "chares that share them")
	steps      = flag.Int("steps", 4, "time steps")
	theta      = flag.Float64("theta", 0.5, "the opening angle, from 0 (exact) to 1")
)

func main() {
	flag.Parse()
	chare.Main(run)
}

func run(c *chare.Ctx) error {
	if *pieceCount < 1 || *pieceCount > *bodyCount || *steps < 1 || !(*theta >= 0 && *theta <= 1) {
		return errors.New("want -pieces from 1 to -bodies, -steps of at least 1, and -theta from 0 to 1")
	}
	cl := newCluster(c, plummer(*bodyCount), *pieceCount, *theta)
	start := time.Now()
	for step := range *steps {
		if step > 0 {
			chare.Broadcast(c, cl.pieces, (*Piece).Move, chare.None{})
		}
		stats := cl.accelerate(c)
		fmt.Fprintf(os.Stderr, "step %d of %d, %d nodes fetched for %d waits, %.2f s\n",
			step+1, *steps, stats.Fetched, stats.Waits, time.Since(start).Seconds())
	}

	// The first term that a node leaves out grows with the square of the angle.
	angle := *theta
	got, limit := relativeError(cl.bodies(c)), 1e-12+0.1*angle*angle
	if !(got < limit) {
		return fmt.Errorf("the accelerations differ from direct summation by %.2g, want under %.2g", got, limit)
	}
	fmt.Printf("%d bodies, %d steps, matches direct summation to %.1e\n", *bodyCount, *steps, got)
	return nil
}

type cluster struct {
	pieces chare.Array[Piece]
	caches chare.Group[Cache]
}

func newCluster(c *chare.Ctx, bodies []Body, n int, theta float64) cluster {
	caches := chare.NewNodeGroup(c, (*Cache).Init, chare.None{})
	// Each piece has an argument of its own, so they are inserted one by one.
	pieces := chare.NewSparseArray[Piece](c, chare.Shape{n}, chare.Placed(chare.Blocks()))
	for i, group := range divide(bodies, n) {
		chare.Insert(c, pieces.At(i), (*Piece).Init, PieceSetup{group, theta, caches})
	}
	pieces.DoneInserting(c)
	return cluster{pieces, caches}
}

// accelerate computes the acceleration of every body.
func (cl cluster) accelerate(c *chare.Ctx) CacheStats {
	chare.Broadcast(c, cl.pieces, (*Piece).Build, chare.None{})
	chare.WaitQuiescence(c) // no piece knows how many requests it has yet to answer
	stats := chare.NewFuture[CacheStats](c)
	chare.Broadcast(c, cl.caches, (*Cache).Clear, stats.Callback())
	return stats.Get(c)
}

func (cl cluster) bodies(c *chare.Ctx) []Body {
	bodies := chare.NewFuture[[][]Body](c)
	chare.Broadcast(c, cl.pieces, (*Piece).Report, bodies.Callback())
	return slices.Concat(bodies.Get(c)...)
}

// relativeError compares the accelerations of about a thousand bodies with direct
// sums over all, and returns the norm of the errors over that of the sums.
func relativeError(bodies []Body) float64 {
	var sample, direct []Body
	for i := 0; i < len(bodies); i += 1 + len(bodies)/1000 {
		sample, direct = append(sample, bodies[i]), append(direct, Body{Position: bodies[i].Position})
	}
	for _, b := range bodies {
		attract(direct, b.Position, b.Mass)
	}
	var wrong, whole float64
	for i, want := range direct {
		wrong = math.Hypot(wrong, distance(sample[i].Acceleration, want.Acceleration))
		whole = math.Hypot(whole, distance(want.Acceleration, [3]float64{}))
	}
	return wrong / max(whole, math.SmallestNonzeroFloat64) // a lone body feels no pull
}
