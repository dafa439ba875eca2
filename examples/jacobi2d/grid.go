package main

import (
	"image"
	"image/color"
	"math"
	"slices"
)

// A Grid holds the temperatures of a rectangle of the plate, and of a halo one
// cell wide around it.
type Grid struct {
	Rect  image.Rectangle
	Cells []float64 // row by row
}

// newGrid returns a part of a size × size plate as it is at the start: rings
// that grow finer away from the centre. The plate's own halo never changes.
func newGrid(r image.Rectangle, size int) Grid {
	g := Grid{r, make([]float64, (r.Dx()+2)*(r.Dy()+2))}
	for y := r.Min.Y - 1; y <= r.Max.Y; y++ {
		for x := r.Min.X - 1; x <= r.Max.X; x++ {
			u, v := float64(x)/float64(size)-0.4, float64(y)/float64(size)-0.45
			g.Cells[g.offset(x, y)] = (1 + math.Cos(60*(u*u+v*v))) / 2
		}
	}
	return g
}

func (g Grid) clone() Grid { return Grid{g.Rect, slices.Clone(g.Cells)} }

func (g Grid) stride() int { return g.Rect.Dx() + 2 }

func (g Grid) offset(x, y int) int {
	return (y-g.Rect.Min.Y+1)*g.stride() + x - g.Rect.Min.X + 1
}

// row returns row y without its halo.
func (g Grid) row(y int) []float64 {
	return g.Cells[g.offset(g.Rect.Min.X, y):][:g.Rect.Dx()]
}

// line returns the cells of r, which is a row or a column. It copies a column to
// scratch.
func (g Grid) line(r image.Rectangle, scratch []float64) []float64 {
	cells := g.Cells[g.offset(r.Min.X, r.Min.Y):]
	if r.Dy() == 1 {
		return cells[:r.Dx()]
	}
	column, stride := scratch[:r.Dy()], g.stride()
	for i := range column {
		column[i] = cells[i*stride]
	}
	return column
}

func (g Grid) setLine(r image.Rectangle, line []float64) {
	cells := g.Cells[g.offset(r.Min.X, r.Min.Y):]
	if r.Dy() == 1 {
		copy(cells, line)
		return
	}
	stride := g.stride()
	for i, t := range line {
		cells[i*stride] = t
	}
}

// relax sets each cell of g to the mean of its four neighbours in old.
func (g Grid) relax(old Grid) {
	stride := g.stride()
	for start := stride + 1; start < len(g.Cells)-stride; start += stride {
		row := g.Cells[start:][:stride-2]
		// Slices of one length let the compiler drop the bounds checks.
		up, down := old.Cells[start-stride:][:len(row)], old.Cells[start+stride:][:len(row)]
		left, right := old.Cells[start-1:][:len(row)], old.Cells[start+1:][:len(row)]
		for x := range row {
			row[x] = (up[x] + down[x] + left[x] + right[x]) / 4
		}
	}
}

// distance returns the largest difference between g and the same cells of other.
func (g Grid) distance(other Grid) (d float64) {
	for y := g.Rect.Min.Y; y < g.Rect.Max.Y; y++ {
		theirs := other.Cells[other.offset(g.Rect.Min.X, y):]
		for x, t := range g.row(y) {
			d = max(d, math.Abs(t-theirs[x]))
		}
	}
	return d
}

// paint draws g on img, from blue for cold to yellow for hot.
func (g Grid) paint(img *image.RGBA) {
	for y := g.Rect.Min.Y; y < g.Rect.Max.Y; y++ {
		for x, t := range g.row(y) {
			img.SetRGBA(g.Rect.Min.X+x, y, color.RGBA{uint8(255 * math.Sqrt(t)), uint8(230 * t * t), uint8(120 * (1 - t)), 255})
		}
	}
}

// solveSequentially returns the whole plate after some steps.
func solveSequentially(size, steps int) Grid {
	cur := newGrid(image.Rect(0, 0, size, size), size)
	old := cur.clone()
	for range steps {
		cur, old = old, cur
		cur.relax(old)
	}
	return cur
}
