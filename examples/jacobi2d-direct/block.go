package main

import "github.com/charmgo-hpc/charmgo/chare"

// A Block is the chare that owns one square of the plate.
type Block struct {
	task      Task
	cur, old  Square
	borders   map[int]*border // by side
	connected int
	events    int // in this step: halos that have landed, and edges that have left
}

// A border is a pair of channels, to and from one neighbour.
type border struct {
	halo, edge []float64
	in         chare.Direct[float64]
	out        chare.Source
}

// A Task says what the blocks do.
type Task struct {
	Width, Steps int
	Result       chare.Callback[[]Square]
}

// An Offer is a neighbour's channel for the edge on one side of its receiver.
type Offer struct {
	Side    int
	Channel chare.Direct[float64]
}

func init() {
	chare.Entry((*Block).Init)
	chare.Entry((*Block).Connect)
	chare.Entry((*Block).Landed)
	chare.Entry((*Block).Sent)
}

// Init offers each neighbour a channel into a halo.
func (b *Block) Init(c *chare.Ctx, task Task) {
	blocks, row, column, n := chare.ArrayOf[Block](c), c.Index()[0], c.Index()[1], task.Width
	b.task, b.borders = task, map[int]*border{}
	b.cur, b.old = newSquare(row*n, column*n, n), newSquare(row*n, column*n, n)

	region, halos := chare.Allocate[float64](c, 4*n)
	landed := chare.To(chare.Self[Block](c), (*Block).Landed)
	for side, at := range [...][2]int{north: {row - 1, column}, south: {row + 1, column}, west: {row, column - 1}, east: {row, column + 1}} {
		if min(at[0], at[1]) >= 0 && max(at[0], at[1]) < blocks.Shape()[0] {
			in := chare.NewDirect(c, region, side*n, (side+1)*n, landed)
			b.borders[side] = &border{halo: halos[side*n:][:n], edge: make([]float64, n), in: in}
			chare.Send(c, blocks.At(at[0], at[1]), (*Block).Connect, Offer{side ^ 1, in})
		}
	}
	b.proceed(c) // a lone block has nothing to wait for
}

// Connect names the buffer that goes to a neighbour.
func (b *Block) Connect(c *chare.Ctx, offer Offer) {
	border := b.borders[offer.Side]
	border.out = offer.Channel.From(c, border.edge)
	if b.connected++; b.connected == len(b.borders) {
		b.putEdges(c)
	}
}

// Landed is told that a halo is in its buffer.
func (b *Block) Landed(c *chare.Ctx, _ chare.None) {
	b.events++
	b.proceed(c)
}

// Sent is told that an edge's buffer is free again.
func (b *Block) Sent(c *chare.Ctx, err error) {
	if err != nil {
		c.Abort(err)
	}
	b.events++
	b.proceed(c)
}

// putEdges needs no barrier: a put waits until its neighbour is ready for it.
func (b *Block) putEdges(c *chare.Ctx) {
	sent := chare.To(chare.Self[Block](c), (*Block).Sent)
	for side, border := range b.borders {
		for i := range border.edge {
			border.edge[i] = *b.cur.along(side, 1, i)
		}
		border.out.Put(c, sent)
	}
}

func (b *Block) proceed(c *chare.Ctx) {
	for b.events == 2*len(b.borders) {
		for side, border := range b.borders {
			for i, t := range border.halo {
				*b.cur.along(side, 0, i) = t
			}
			border.in.Ready(c)
		}
		b.cur, b.old, b.events = b.old, b.cur, 0
		b.cur.relax(b.old)
		if b.task.Steps--; b.task.Steps == 0 {
			chare.Gather(c, b.cur, b.task.Result)
			return
		}
		b.putEdges(c)
	}
}
