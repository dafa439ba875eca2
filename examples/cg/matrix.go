package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// asymmetry is by how much an entry may differ from its mirror image, as after rounding. It is a share of
// the entry, or if that is only what is left of a cancellation, of the lesser of its two diagonal entries.
const asymmetry = 1e-12

// Rows are some rows of a sparse matrix. The nonzeros of row i are at Start[i] up to Start[i+1].
type Rows struct {
	Start    []int32
	Columns  []int32
	Values   []float64
	Diagonal []float64
}

// multiply sets y to the product with x.
func (a *Rows) multiply(y, x []float64) {
	for i := range y {
		sum := 0.0
		for k := a.Start[i]; k < a.Start[i+1]; k++ {
			sum += a.Values[k] * x[a.Columns[k]]
		}
		y[i] = sum
	}
}

// digest returns a short name for some numbers, which differs if any bit of them does.
func digest(integers []int32, floats []float64) string {
	h := sha256.New()
	_ = binary.Write(h, binary.LittleEndian, integers) // a hash takes all that it is given
	_ = binary.Write(h, binary.LittleEndian, floats)
	return fmt.Sprintf("%.8x", h.Sum(nil))
}

// String describes a whole matrix, alike however its file was written.
func (a *Rows) String() string {
	return fmt.Sprintf("%d rows, %d nonzeros, digest %s", len(a.Diagonal), len(a.Values), digest(slices.Concat(a.Start, a.Columns), a.Values))
}

func byPlace(a, b entry) int {
	return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.column, b.column))
}

func (e entry) mirror() entry {
	e.row, e.column = e.column, e.row
	return e
}

func (e entry) place() string { return fmt.Sprintf("(%d, %d)", e.row+1, e.column+1) }

// matrix returns the matrix of a file, if that is symmetric and has a positive diagonal.
func (m *market) matrix() (*Rows, error) {
	entries, err := m.withMirrors(m.merged())
	if err != nil {
		return nil, err
	}
	a := &Rows{Start: make([]int32, m.size+1), Diagonal: make([]float64, m.size)}
	for _, e := range entries {
		if math.IsInf(e.value, 0) {
			return nil, fmt.Errorf("line %d: the entries at %s add up to more than a float64 holds", e.line, e.place())
		}
		if e.row == e.column && e.value <= 0 {
			return nil, fmt.Errorf("line %d: the matrix is not positive definite: its diagonal has %g at %s", e.line, e.value, e.place())
		}
		if e.row == e.column {
			a.Diagonal[e.row] = e.value
		}
		if e.value != 0 {
			a.Columns, a.Values = append(a.Columns, e.column), append(a.Values, e.value)
			a.Start[e.row+1] = int32(len(a.Values))
		}
	}
	if i := slices.Index(a.Diagonal, 0); i >= 0 {
		return nil, fmt.Errorf("the matrix is not positive definite: its diagonal has no entry at (%d, %[1]d)", i+1)
	}
	return a, nil
}

// merged sorts the entries and adds up those at one place, as when finite elements are assembled.
// In a pattern they stay 1.
func (m *market) merged() []entry {
	slices.SortFunc(m.entries, func(a, b entry) int { return cmp.Or(byPlace(a, b), cmp.Compare(a.line, b.line)) })
	merged := m.entries[:1]
	for _, e := range m.entries[1:] {
		if last := &merged[len(merged)-1]; byPlace(*last, e) != 0 {
			merged = append(merged, e)
		} else if m.field != "pattern" {
			last.value += e.value
		}
	}
	return merged
}

// entryAt returns the one at e's place among sorted ones. Its value is 0 if there is none.
func entryAt(entries []entry, e entry) (_ entry, found bool) {
	i, found := slices.BinarySearchFunc(entries, e, byPlace)
	if !found {
		return entry{}, false
	}
	return entries[i], true
}

// withMirrors returns sorted entries with both triangles. A symmetric file should have the lower
// one, but some programs write the upper. Of a general file it takes the lower, so that rounding
// leaves no asymmetry.
func (m *market) withMirrors(given []entry) (entries []entry, err error) {
	diagonal := make([]float64, m.size)
	for _, e := range given {
		if e.row == e.column {
			diagonal[e.row] = math.Abs(e.value)
		}
	}
	for _, e := range given {
		switch other, found := entryAt(given, e.mirror()); {
		case e.row == e.column:
			entries = append(entries, e)
		case m.symmetric && found:
			return nil, fmt.Errorf("line %d: a symmetric file has only one triangle, but this has %s and, on line %d, %s; if it has both, its header must say general",
				e.line, e.place(), other.line, other.place())
		case !m.symmetric && math.Abs(e.value-other.value) > asymmetry*max(math.Abs(e.value), min(diagonal[e.row], diagonal[e.column])):
			return nil, fmt.Errorf("line %d: the matrix is not symmetric: it has %g at %s, but %g at %s", e.line, e.value, e.place(), other.value, e.mirror().place())
		case m.symmetric || e.row > e.column:
			entries = append(entries, e, e.mirror())
		}
	}
	slices.SortFunc(entries, byPlace)
	return entries, nil
}
