package main

import "slices"

// A Part is one block's rows of the system Ax = b. Its columns are numbered afresh: first those of
// its own rows, and then the others that it needs, in order.
type Part struct {
	Rows
	B          []float64
	Width      int // the number of those columns
	Neighbours []Neighbour
}

// A Neighbour is a block that needs some of this one's entries of a vector. The matrix is
// symmetric, so the need is mutual.
type Neighbour struct {
	Block int
	Wants []int32
}

// cut returns the part of a block, when each has so many rows.
func cut(a *Rows, b []float64, block, rows int) Part {
	first, end := int32(block*rows), int32(min((block+1)*rows, len(b)))
	from, to := a.Start[first], a.Start[end]
	isOwn := func(column int32) bool { return first <= column && column < end }
	others := slices.DeleteFunc(slices.Clone(a.Columns[from:to]), isOwn)
	slices.Sort(others)
	others = slices.Compact(others)

	p := Part{B: b[first:end], Width: int(end-first) + len(others)}
	p.Start, p.Values, p.Diagonal = []int32{0}, a.Values[from:to], a.Diagonal[first:end]
	wants := map[int][]int32{}
	for row := first; row < end; row++ {
		for _, column := range a.Columns[a.Start[row]:a.Start[row+1]] {
			place := column - first
			if !isOwn(column) {
				i, _ := slices.BinarySearch(others, column)
				place = end - first + int32(i)
				wants[int(column)/rows] = append(wants[int(column)/rows], row-first)
			}
			p.Columns = append(p.Columns, place)
		}
		p.Start = append(p.Start, int32(len(p.Columns)))
	}
	for neighbour, rows := range wants {
		p.Neighbours = append(p.Neighbours, Neighbour{neighbour, slices.Compact(rows)})
	}
	slices.SortFunc(p.Neighbours, func(a, b Neighbour) int { return a.Block - b.Block })
	return p
}
