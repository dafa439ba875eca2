// Jacobi2d-direct is Jacobi relaxation on a square plate, with halos that travel
// by direct channels: from one block's buffer into its neighbour's, with no
// message around them. It checks the result against a sequential solve, bit for bit.
//
//	go run ./charmrun +p2 ./examples/jacobi2d-direct
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	width = flag.Int("width", 192, "cells along a side of a block")
	side  = flag.Int("blocks", 4, "blocks along a side of the plate")
	steps = flag.Int("steps", 1000, "relaxation steps")
)

func main() {
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		if min(*width, *side, *steps) < 1 {
			return fmt.Errorf("-width %d -blocks %d -steps %d: want at least 1 of each", *width, *side, *steps)
		}
		start, result := time.Now(), chare.NewFuture[[]Square](c)
		chare.NewArray(c, chare.Shape{*side, *side}, (*Block).Init, Task{*width, *steps, result.Callback()})
		squares := result.Get(c)
		fmt.Fprintf(os.Stderr, "%d steps in %.2f s\n", *steps, time.Since(start).Seconds())

		plate, old := newSquare(0, 0, *width**side), newSquare(0, 0, *width**side)
		for range *steps {
			plate, old = old, plate
			plate.relax(old)
		}
		for i, square := range squares {
			top, left := i / *side * *width, i%*side**width
			for y := 1; y <= *width; y++ {
				if !slices.Equal(square[y][1:][:*width], plate[top+y][left+1:][:*width]) {
					return fmt.Errorf("row %d of block %d differs from the sequential solve", y, i)
				}
			}
		}
		fmt.Printf("%d blocks, %d steps: matches the sequential solve\n", len(squares), *steps)
		return nil
	})
}

// A Square holds the rows of a part of the plate, with a halo one cell wide.
type Square [][]float64

// newSquare returns the first state of width × width cells. The plate's own halo
// never changes.
func newSquare(top, left, width int) Square {
	s := make(Square, width+2)
	for y := range s {
		s[y] = make([]float64, width+2)
		for x := range s[y] {
			s[y][x] = float64((top + y) ^ (left + x))
		}
	}
	return s
}

// relax sets each cell to the mean of its four neighbours in old.
func (s Square) relax(old Square) {
	for y := 1; y < len(s)-1; y++ {
		row, above, level, below := s[y], old[y-1], old[y], old[y+1]
		for x := 1; x < len(row)-1; x++ {
			row[x] = (above[x] + below[x] + level[x-1] + level[x+1]) / 4
		}
	}
}

// The sides of a square. Flipping the low bit gives the opposite one.
const (
	north = iota
	south
	west
	east
)

// along returns the ith cell along a side: of the halo at depth 0, and of the
// square's own edge at depth 1.
func (s Square) along(side, depth, i int) *float64 {
	if side == south || side == east {
		depth = len(s) - 1 - depth
	}
	if side == north || side == south {
		return &s[depth][1+i]
	}
	return &s[1+i][depth]
}
