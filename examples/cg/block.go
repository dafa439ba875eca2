package main

import (
	"fmt"
	"math"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Block has some rows of the system, and its piece of each vector. A move or a checkpoint comes
// between two steps, and takes all of its fields.
type Block struct {
	Part
	x, r   []float64 // the solution so far, and its residual
	p      []float64 // the direction: the block's own piece, and then what its neighbours send
	rz, bb float64   // r·z in the last step, and b·b
	Status

	z, q, packed []float64 `chare:"-"` // scratch
}

// Status is how far the solver has come. Every block has the same.
type Status struct {
	Iterations int
	Residual   float64 // |r| / |b|
	Curvature  float64 // p·Ap in the last step
}

// A Task starts a block.
type Task struct {
	Part
	Done chare.Callback[chare.None]
}

// An Outcome is what a block has found.
type Outcome struct {
	Status
	X []float64
}

func init() {
	chare.Entry((*Block).Init)
	chare.Entry((*Block).Start)
	chare.Callable((*Block).Step).Threaded()
	chare.Callable((*Block).Outcome)
}

// Init leaves the block empty until Start.
func (b *Block) Init(*chare.Ctx, chare.None) {}

// Start begins the loop at x = 0.
func (b *Block) Start(c *chare.Ctx, t Task) {
	b.Part, b.r = t.Part, t.B
	b.B = nil
	b.x, b.p = make([]float64, len(b.r)), make([]float64, b.Width)
	b.Arrived(c)
	chare.Iterate(c, (*Block).Step, t.Done)
}

// Arrived makes the scratch space, also after a move or a restart.
func (b *Block) Arrived(*chare.Ctx) {
	b.z, b.q = make([]float64, len(b.r)), make([]float64, len(b.r))
}

// Step is one iteration of conjugate gradients, with the diagonal as the preconditioner. Its sums
// are exact, so the result has the same bits wherever the blocks are.
func (b *Block) Step(c *chare.Ctx, iteration int) bool {
	for i, r := range b.r {
		b.z[i] = r / b.Diagonal[i]
	}
	sums := chare.Allreduce(c, [2]float64{dot(b.r, b.z), dot(b.r, b.r)}, chare.ExactSum[[2]float64]())
	rz, rr := sums[0], sums[1]
	if iteration == 0 {
		b.rz, b.bb = rz, rr
	}
	b.Iterations, b.Residual = iteration, math.Sqrt(rr/b.bb)
	if c.Index()[0] == 0 && *report > 0 && iteration%*report == 0 {
		fmt.Printf("iteration %d: residual %.3e\n", iteration, b.Residual)
	}
	if b.Residual <= *tolerance || iteration >= *limit {
		return false
	}

	beta := rz / b.rz
	for i, z := range b.z {
		b.p[i] = z + beta*b.p[i]
	}
	b.exchange(c)
	b.multiply(b.q, b.p)
	b.rz, b.Curvature = rz, chare.Allreduce(c, dot(b.q, b.p), chare.ExactSum[float64]())
	if !b.canGoOn() {
		return false
	}

	alpha := rz / b.Curvature
	for i, q := range b.q {
		b.x[i] += alpha * b.p[i]
		b.r[i] -= alpha * q
	}
	return true
}

func (s Status) canGoOn() bool { return s.Curvature > 0 && !math.IsInf(s.Curvature, 0) }

// exchange gives each neighbour the entries of p that its rows need, and gets its own.
func (b *Block) exchange(c *chare.Ctx) {
	for _, n := range b.Neighbours {
		b.packed = b.packed[:0]
		for _, i := range n.Wants {
			b.packed = append(b.packed, b.p[i])
		}
		channelTo(c, n).Send(c, b.packed)
	}
	rest := b.p[len(b.r):]
	for _, n := range b.Neighbours {
		rest = rest[copy(rest, channelTo(c, n).Recv(c)):]
	}
}

func channelTo(c *chare.Ctx, n Neighbour) chare.Channel[[]float64] {
	return chare.NewChannel[[]float64](c, chare.ArrayOf[Block](c).At(n.Block), 0)
}

// Outcome returns what the block has found.
func (b *Block) Outcome(*chare.Ctx, chare.None) Outcome { return Outcome{b.Status, b.x} }

// dot takes as much of y as x is long.
func dot(x, y []float64) (sum float64) {
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}
