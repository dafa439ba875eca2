package main

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Edge struct {
	Step  int
	Name  string
	At    time.Time
	Reply chare.Callback[[]float64]
	Cells []float64
}

type Cell struct {
	a, b, c, d, e []float64
	rows          [][]float64
	bySide        map[int][]float64
	last          Edge
	held          []Edge
	edge          *Edge
	first         *float64
	header        Edge
	text          string
	line          []byte
}

func (cell *Cell) keep(cells []float64) { cell.e = cells }

func inner[E any](s []E) []E { return s[1 : len(s)-1] }

func (cell *Cell) Slice(c *chare.Ctx, cells []float64) {
	cell.a = cells                                        // want borrowed `^the entry Cell.Slice is Borrowed, .* kept in the chare's state \(a\); keep a copy`
	cell.b = cells[1:]                                    // want borrowed `\(b\)`
	cell.c = append(cells, 1)                             // want borrowed `\(c\)`
	cell.d = inner(cells)                                 // want borrowed `\(d\)`
	cell.keep(cells)                                      // want borrowed `\(e\), at borrowed/main.go:\d+`
	cell.rows = append(cell.rows, cells)                  // want borrowed `\(rows\)`
	cell.bySide[0] = cells                                // want borrowed `\(bySide\[\]\)`
	cell.first = &cells[0]                                // want borrowed `\(first\)`
	chare.Go(c, func() float64 { return cells[0] })       // want borrowed `chare.Go`
	go sum(cells)                                         // want borrowed `a goroutine`
	chare.Lend(c, cells, 1, chare.Callback[chare.None]{}) // want borrowed `chare.Lend`
}

func (cell *Cell) Struct(_ *chare.Ctx, e Edge) {
	cell.a = e.Cells                   // want borrowed `\(a\)`
	cell.last = e                      // want borrowed `\(last\)`
	cell.held = append(cell.held, e)   // want borrowed `\(held\)`
	cell.edge = &e                     // want borrowed `\(edge\)`
	cell.header = Edge{Cells: e.Cells} // want borrowed `\(header`
}

func (cell *Cell) Nested(_ *chare.Ctx, edges []Edge) {
	for _, e := range edges {
		cell.bySide[e.Step] = e.Cells // want borrowed `bySide`
		cell.text = e.Name
	}
	cell.held = append(cell.held, edges...) // want borrowed `\(held\)`
}

func (cell *Cell) Bytes(_ *chare.Ctx, b []byte) {
	cell.text = string(b)
	cell.line = bytes.TrimSpace(b) // want borrowed `\(line\)`
}

func sum(cells []float64) (total float64) {
	for _, v := range cells {
		total += v
	}
	return total
}

func own(e Edge) Edge {
	e.Cells = slices.Clone(e.Cells)
	return e
}

func (cell *Cell) Copies(c *chare.Ctx, e Edge) {
	cell.a = slices.Clone(e.Cells)
	cell.b = append(cell.b[:0], e.Cells...)
	cell.c = append(e.Cells[:0:0], e.Cells...)
	copy(cell.d, e.Cells)
	cell.keep(append([]float64(nil), e.Cells...))
	cell.header = Edge{Step: e.Step, Name: e.Name, At: e.At, Reply: e.Reply}
	cell.held = append(cell.held, own(e))
	cell.a[0] = sum(e.Cells)
	e.Reply.Send(c, e.Cells)
	chare.ParallelFor(c, len(e.Cells), func(lo, hi int) { sum(e.Cells[lo:hi]) })
	chare.Go(c, func() int { return e.Step })
}

func (cell *Cell) Replaced(c *chare.Ctx, e Edge) {
	if e.Cells != nil {
		e.Cells = slices.Clone(e.Cells)
	}
	cell.last = e
	cell.edge = &e
	chare.Go(c, func() float64 { return sum(e.Cells) })
}

func (cell *Cell) Mended(_ *chare.Ctx, e Edge) {
	cell.last = e
	cell.last.Cells = slices.Clone(e.Cells)
	cell.a = e.Cells
	sum(cell.a)
	cell.a = nil
}

func (cell *Cell) Ghost(_ *chare.Ctx, e Edge) {
	if e.Step == 0 {
		cell.a = e.Cells // want borrowed `\(a\)`
	} else {
		cell.b = e.Cells // want borrowed `\(b\)`
	}
	if cell.a != nil && cell.b != nil {
		cell.a, cell.b = nil, nil
	}
}

func (cell *Cell) Queued(_ *chare.Ctx, e Edge) {
	cell.held = append(cell.held, e) // want borrowed `\(held\)`
	if len(cell.held) < 4 {
		return
	}
	cell.held = nil
}

func (cell *Cell) Cleared(c *chare.Ctx, e Edge) {
	cell.last = e
	if e.Cells != nil {
		cell.last.Cells = slices.Clone(e.Cells)
	}
	cell.a = e.Cells
	switch e.Step {
	case 0:
		cell.a = nil
		return
	case 1:
		c.Destroy()
		return
	case 2:
		panic(e.Name)
	}
	cell.a = nil
}

func (cell *Cell) Pieces(c *chare.Ctx, cells []float64) {
	cell.a = slices.Compact(cells) // want borrowed `\(a\)`
	cell.b = slices.Insert(cell.b, 0, cells...)
	cell.held = slices.Insert(cell.held, 0, Edge{Cells: cells}) // want borrowed `\(held\)`
	for row := range slices.Chunk(cells, 4) {
		cell.rows = append(cell.rows, row) // want borrowed `\(rows\)`
		cell.c = append(cell.c, row...)
	}
	chare.Region[float64]{}.Get(c, 0, cells, chare.Callback[error]{}) // want borrowed `chare.Region.Get`
}

func (cell *Cell) Joined(_ *chare.Ctx, cells []float64) {
	var all sync.WaitGroup
	all.Go(func() { sum(cells) })
	all.Wait()
}

func (cell *Cell) Owned(_ *chare.Ctx, cells []float64) { cell.keep(cells) }

func main() {
	chare.Entry((*Cell).Slice).Borrowed()
	handle := chare.Entry((*Cell).Struct)
	handle.Borrowed()
	chare.Entry((*Cell).Nested).Borrowed()
	chare.Entry((*Cell).Bytes).Borrowed()
	chare.Entry((*Cell).Copies).Borrowed()
	chare.Entry((*Cell).Replaced).Borrowed()
	chare.Entry((*Cell).Mended).Borrowed()
	chare.Entry((*Cell).Ghost).Borrowed()
	chare.Entry((*Cell).Queued).Borrowed()
	chare.Entry((*Cell).Cleared).Borrowed()
	chare.Entry((*Cell).Pieces).Borrowed()
	chare.Entry((*Cell).Joined).Borrowed()
	chare.Entry((*Cell).Owned)
}
