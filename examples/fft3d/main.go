// Fft3d transforms a cube of complex numbers that a 2-D array holds in pencils. Each
// element transforms whole lines along one axis. Between two axes, the elements of a
// row or a column trade blocks with an Alltoall. Every coefficient is then checked
// against a formula.
//
// It is a module of its own, so build it in its folder:
//
//	go -C examples/fft3d build && go run ./charmrun +p2 ./examples/fft3d/fft3d
package main

import (
	"flag"
	"fmt"
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	side    = flag.Int("n", 64, "points along each axis")
	rows    = flag.Int("rows", 4, "rows of pencils")
	columns = flag.Int("columns", 4, "columns of pencils")
)

// Pencil is an element of the array.
type Pencil struct{}

func init() { chare.Entry((*Pencil).Run).Threaded() }

func main() {
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
		}
		if min(*rows, *columns) < 1 || max(*rows, *columns) > *side {
			return fmt.Errorf("-rows %d -columns %d: each must be from 1 to -n, which is %d", *rows, *columns, *side)
		}
		worst := chare.NewFuture[float64](c)
		chare.NewArray(c, chare.Shape{*rows, *columns}, (*Pencil).Run, worst.Callback())
		wrongBy := worst.Get(c)
		if !(wrongBy < 1e-9) { // which a NaN is not
			return fmt.Errorf("a coefficient is wrong by %.1e of its size", wrongBy)
		}
		fmt.Printf("%d³ points in %d pencils: matches the formula, to %.0e\n", *side, *rows**columns, wrongBy)
		return nil
	})
}

// boxOf returns the points that the element at a row and a column has while the lines are along an axis.
func boxOf(axis, row, column int) box {
	whole, ofRow, ofColumn := span{0, *side}, share(row, *rows), share(column, *columns)
	return [...]box{{whole, ofRow, ofColumn}, {ofRow, whole, ofColumn}, {ofRow, ofColumn, whole}}[axis]
}

func share(i, n int) span { return span{*side * i / n, *side * (i + 1) / n} }

// Run does the whole transform, and contributes the largest relative error of its coefficients.
func (*Pencil) Run(c *chare.Ctx, worst chare.Callback[float64]) {
	row, column := c.Index()[0], c.Index()[1]
	sameColumn, sameRow := chare.Split[Pencil](c, column, row), chare.Split[Pencil](c, row, column)

	g := newGrid(boxOf(0, row, column), 0)
	for p := range g.points {
		*g.at(p) = signal(p)
	}
	g.transform()
	g = turn(c, g, sameColumn, func(axis, other int) box { return boxOf(axis, other, column) })
	g.transform()
	g = turn(c, g, sameRow, func(axis, other int) box { return boxOf(axis, row, other) })
	g.transform()

	wrongBy := 0.0
	for p := range g.points {
		wrongBy = max(wrongBy, cmplx.Abs(*g.at(p)/spectrum(p)-1))
	}
	if row == 0 {
		sameColumn.Free(c)
	}
	if column == 0 {
		sameRow.Free(c)
	}
	chare.Contribute(c, wrongBy, chare.Max[float64](), worst)
}

func (g grid) transform() {
	fft := fourier.NewCmplxFFT(*side)
	for line := range g.lines {
		fft.Coefficients(line, line)
	}
}

// turn trades blocks within a section, and returns the grid whose lines are along the next axis.
func turn(c *chare.Ctx, g grid, among chare.Section[Pencil], boxOf func(axis, rank int) box) grid {
	rank, size := chare.Rank(c, chare.Over(among))
	next, parts := newGrid(boxOf(g.axis+1, rank), g.axis+1), make([][]complex128, size)
	for to := range parts {
		for p := range g.overlap(boxOf(next.axis, to)).points {
			parts[to] = append(parts[to], *g.at(p))
		}
	}
	for from, part := range chare.Alltoall(c, parts, chare.Over(among)) {
		for p := range next.overlap(boxOf(g.axis, from)).points {
			*next.at(p), part = part[0], part[1:]
		}
	}
	return next
}

// The signal is a product of three geometric series, whose transforms have a closed form. Their ratios differ, so
// that a mix-up of axes shows.
func ratio(axis int) complex128 {
	n := float64(*side)
	return cmplx.Rect(math.Pow(0.2*float64(axis+1), 1/n), float64(axis+1)/7)
}

func signal(p point) complex128 {
	value := complex(1, 0)
	for axis, i := range p {
		value *= cmplx.Pow(ratio(axis), complex(float64(i), 0))
	}
	return value
}

func spectrum(p point) complex128 {
	value, n := complex(1, 0), float64(*side)
	for axis, k := range p {
		r := ratio(axis)
		value *= (1 - cmplx.Pow(r, complex(n, 0))) / (1 - r*cmplx.Rect(1, -2*math.Pi*float64(k)/n))
	}
	return value
}
