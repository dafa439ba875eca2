package main

import "slices"

type (
	point [3]int
	span  struct{ lo, hi int }
	box   [3]span
)

func (s span) len() int { return s.hi - s.lo }

func (b box) overlap(other box) box {
	for axis := range b {
		b[axis] = span{max(b[axis].lo, other[axis].lo), min(b[axis].hi, other[axis].hi)}
	}
	return b
}

// points yields them in one order for all who ask.
func (b box) points(yield func(point) bool) {
	for x := b[0].lo; x < b[0].hi; x++ {
		for y := b[1].lo; y < b[1].hi; y++ {
			for z := b[2].lo; z < b[2].hi; z++ {
				if !yield(point{x, y, z}) {
					return
				}
			}
		}
	}
}

// grid has a value for each point of a box. Those of a line along its axis are together.
type grid struct {
	box
	axis   int
	values []complex128
}

func newGrid(b box, axis int) grid {
	return grid{b, axis, make([]complex128, b[0].len()*b[1].len()*b[2].len())}
}

func (g grid) at(p point) *complex128 {
	i := 0
	for turn := 1; turn <= len(p); turn++ {
		axis := (g.axis + turn) % len(p)
		i = i*g.box[axis].len() + p[axis] - g.box[axis].lo
	}
	return &g.values[i]
}

func (g grid) lines(yield func([]complex128) bool) {
	slices.Chunk(g.values, g.box[g.axis].len())(yield)
}
