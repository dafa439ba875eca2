package main

import (
	"image"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Block is the chare that owns one rectangle of the plate.
type Block struct {
	cur, old   Grid
	neighbours []neighbour
	step       int
	begun      int // how many of the block and its neighbours have begun this step
	goal       Goal
	column     []float64 // reused: Send copies its argument
}

type neighbour struct {
	block  chare.Proxy[Block]
	shared image.Rectangle // the cells of ours that are in its halo
}

// A Goal is a step to stop at. Change gets the largest change of a cell in it.
type Goal struct {
	Step   int
	Change chare.Callback[float64]
}

// An Edge is one side of its receiver's halo.
type Edge struct {
	Step  int
	Line  image.Rectangle
	Cells []float64
}

func init() {
	chare.Entry((*Block).Init)
	chare.Entry((*Block).Advance)
	chare.Entry((*Block).Report)
	// A neighbour may be a step ahead. The runtime holds its edge until it is due.
	chare.Entry((*Block).Edge).Borrowed().WhenTag(
		func(b *Block) int { return b.step },
		func(e Edge) int { return e.Step })
}

// Init takes the block's share of a size × size plate.
func (b *Block) Init(c *chare.Ctx, size int) {
	blocks := chare.ArrayOf[Block](c)
	rows, columns := blocks.Shape()[0], blocks.Shape()[1]
	share := func(p image.Point) image.Rectangle {
		return image.Rect(p.X*size/columns, p.Y*size/rows, (p.X+1)*size/columns, (p.Y+1)*size/rows)
	}
	here := image.Pt(c.Index()[1], c.Index()[0])
	b.cur = newGrid(share(here), size)
	b.old, b.column = b.cur.clone(), make([]float64, b.cur.Rect.Dy())

	for _, d := range []image.Point{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
		if there := here.Add(d); there.In(image.Rect(0, 0, columns, rows)) {
			shared := share(here).Intersect(share(there).Inset(-1))
			b.neighbours = append(b.neighbours, neighbour{blocks.At(there.Y, there.X), shared})
		}
	}
}

// Advance relaxes the block up to the goal. There is no barrier between steps.
func (b *Block) Advance(c *chare.Ctx, goal Goal) {
	b.goal = goal
	b.begin(c)
	b.proceed(c)
}

// Edge takes a neighbour's cells for this step.
func (b *Block) Edge(c *chare.Ctx, e Edge) {
	b.cur.setLine(e.Line, e.Cells)
	b.begun++
	b.proceed(c)
}

// Report gathers the grids of all blocks.
func (b *Block) Report(c *chare.Ctx, grids chare.Callback[[]Grid]) {
	chare.Gather(c, b.cur, grids)
}

func (b *Block) begin(c *chare.Ctx) {
	for _, n := range b.neighbours {
		chare.Send(c, n.block, (*Block).Edge, Edge{b.step, n.shared, b.cur.line(n.shared, b.column)})
	}
	b.begun++
}

// proceed takes every step that it has the edges for.
func (b *Block) proceed(c *chare.Ctx) {
	for b.begun == 1+len(b.neighbours) {
		b.cur, b.old = b.old, b.cur
		b.cur.relax(b.old)
		b.step, b.begun = b.step+1, 0
		if b.step < b.goal.Step {
			b.begin(c)
		} else {
			chare.Contribute(c, b.cur.distance(b.old), chare.Max[float64](), b.goal.Change)
		}
	}
}
