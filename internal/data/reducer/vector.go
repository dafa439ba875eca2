package reducer

import (
	"reflect"
	"slices"
	"sort"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// Vector is a large value of a builtin reducer, which is combined where it lies, a range of its bytes at a time.
// A range must start and end at a [Vector.Cut]. Vectors that are combined must have one [Vector.Shape].
type Vector struct {
	sums     // only ExactSum has more than highs
	kind     Kind
	runs     []run // the bytes between them are lengths and padding
	sorted   bool  // the terms are
	tidiedTo int
}

type run struct {
	kind   reflect.Kind
	lo, hi int
}

// Reset makes v the wire form of a value of op, and keeps its own memory.
func (v *Vector) Reset(op *Op, wire []byte) error {
	v.start(op, wire)
	return eachRun(op.spec.Layout, wire, wire, func(kind reflect.Kind, lo, hi int) { v.runs = append(v.runs, run{kind, lo, hi}) })
}

// ResetToElements is Reset for the memory of a slice's elements. op must be [Op.OfPlainSlice].
func (v *Vector) ResetToElements(op *Op, elements []byte) {
	v.start(op, elements)
	v.runs = append(v.runs, run{op.spec.Layout[0].Runs[0].Kind, 0, len(elements)})
}

// OfPlainSlice reports whether op is a builtin one for a slice that has one kind of number, with no padding.
func (op *Op) OfPlainSlice() bool {
	l := op.spec.Layout
	return len(l) == 1 && l[0].Slice && isOneRun(&l[0])
}

// ElementBytes returns the size of an element of such a slice.
func (op *Op) ElementBytes() int { return op.spec.Layout[0].Size }

func (v *Vector) start(op *Op, memory []byte) {
	*v = Vector{sums: sums{memory, v.lows[:0], v.terms[:0]}, kind: op.spec.Kind, runs: v.runs[:0]}
}

// Forget lets go of the value's memory.
func (v *Vector) Forget() { v.highs = nil }

// Bytes returns the value's memory. A range of it has the result once that has been given to Finish.
func (v *Vector) Bytes() []byte { return v.highs }

// Shape sums up where the numbers lie.
func (v *Vector) Shape() (hash uint64) {
	for _, r := range v.runs {
		hash = mix.Bits(hash + uint64(r.lo)<<32 + uint64(r.hi))
	}
	return hash
}

// runsFrom returns the runs that end after at.
func (v *Vector) runsFrom(at int) []run {
	return v.runs[sort.Search(len(v.runs), func(i int) bool { return v.runs[i].hi > at }):]
}

// Cut returns the last place up to at that is not within a number.
func (v *Vector) Cut(at int) int {
	if runs := v.runsFrom(at); len(runs) > 0 && runs[0].lo < at {
		return at - (at-runs[0].lo)%leaves[runs[0].kind].size
	}
	return at
}

func (v *Vector) eachRun(lo, hi int, visit func(kind reflect.Kind, lo, hi int)) {
	for _, r := range v.runsFrom(lo) {
		if r.lo >= hi {
			return
		}
		visit(r.kind, max(r.lo, lo), min(r.hi, hi))
	}
}

// Partial returns a range as [Vector.Merge] takes it, once the parts are laid end to end. It is valid until v changes.
func (v *Vector) Partial(lo, hi int) (highs, lows, terms []byte) {
	if len(v.lows) == 0 {
		return v.highs[lo:hi], nil, nil
	}
	v.sortOnce()
	return v.highs[lo:hi], v.lows[lo:hi], raw.Bytes(v.termsIn(lo, hi))
}

func (v *Vector) sortOnce() {
	if !v.sorted {
		v.sortTerms()
		v.sorted = true
	}
}

// Merge combines a range with the same range of another vector.
func (v *Vector) Merge(lo, hi int, partial []byte) {
	other := sums{highs: partial[:hi-lo]}
	if rest := partial[hi-lo:]; len(rest) > 0 {
		other.lows, other.terms = rest[:hi-lo], raw.Elements[term](rest[hi-lo:])
	}
	v.merge(lo, hi, &other)
}

// Add combines all of v with all of other.
func (v *Vector) Add(other *Vector) { v.merge(0, len(v.highs), &other.sums) }

func (v *Vector) merge(lo, hi int, other *sums) {
	if v.kind != ExactSum {
		v.eachRun(lo, hi, func(kind reflect.Kind, from, to int) {
			leaves[kind].kernels[v.kind](v.highs[from:to], other.highs[from-lo:to-lo])
		})
		return
	}
	if len(v.lows) == 0 {
		v.lows = slices.Grow(v.lows, len(v.highs))[:len(v.highs)]
		clear(v.lows)
	}
	before := len(v.terms)
	v.eachRun(lo, hi, func(kind reflect.Kind, from, to int) { v.addRun(kind, from, to, other, lo) })
	v.terms = append(v.terms, other.terms...)
	v.sorted = v.sorted && len(v.terms) == before
	if len(v.terms) > 2*v.tidiedTo+len(v.highs)/8 {
		v.tidy()
		v.tidiedTo = len(v.terms)
	}
}

// Finish turns a range that has every contribution into the result.
func (v *Vector) Finish(lo, hi int) {
	if v.kind == ExactSum {
		v.sortOnce()
		v.eachRun(lo, hi, v.roundRun)
	}
}
