package reducer

import (
	"fmt"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// A kernel folds the numbers in b into those in a, which has the same length.
type kernel func(a, b []byte)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type number interface{ integer | float32 | float64 }

// numbers views b as numbers. They hold no pointers, any bits are valid, and the supported
// processors need no alignment.
func numbers[N number](b []byte) []N {
	return raw.Elements[N](b)
}

func sum[N number](a, b []byte) {
	x, y := numbers[N](a), numbers[N](b)
	for ; len(x) > 8 && len(y) > 8; x, y = x[8:], y[8:] { // the compiler does not unroll
		x[0] += y[0]
		x[1] += y[1]
		x[2] += y[2]
		x[3] += y[3]
		x[4] += y[4]
		x[5] += y[5]
		x[6] += y[6]
		x[7] += y[7]
	}
	for i, v := range y[:len(x)] {
		x[i] += v
	}
}

// The built-in min and max treat NaN and -0 alike in any order.
func least[N number](a, b []byte) {
	x := numbers[N](a)
	for i, y := range numbers[N](b)[:len(x)] {
		x[i] = min(x[i], y)
	}
}

func greatest[N number](a, b []byte) {
	x := numbers[N](a)
	for i, y := range numbers[N](b)[:len(x)] {
		x[i] = max(x[i], y)
	}
}

func and(a, b []byte) {
	x := numbers[uint64](a)
	for i, y := range numbers[uint64](b)[:len(x)] {
		x[i] &= y
	}
	for i := 8 * len(x); i < len(a); i++ {
		a[i] &= b[i]
	}
}

func or(a, b []byte) {
	x := numbers[uint64](a)
	for i, y := range numbers[uint64](b)[:len(x)] {
		x[i] |= y
	}
	for i := 8 * len(x); i < len(a); i++ {
		a[i] |= b[i]
	}
}

// A leaf has the kernels for one kind of number; nil where a reducer does not apply.
type leaf struct {
	size    int
	kernels [builtinKinds]kernel
}

func integerLeaf[N integer]() leaf {
	return leaf{raw.SizeOf[N](), [...]kernel{sum[N], least[N], greatest[N], and, or, sum[N]}}
}

func floatLeaf[N float32 | float64]() leaf {
	// ExactSum has more than one number for each float (sums.go).
	return leaf{raw.SizeOf[N](), [builtinKinds]kernel{Sum: sum[N], Min: least[N], Max: greatest[N]}}
}

var leaves = [...]leaf{
	reflect.Bool: {1, [builtinKinds]kernel{Min: and, Max: or, And: and, Or: or}},
	reflect.Int8: integerLeaf[int8](), reflect.Uint8: integerLeaf[uint8](),
	reflect.Int16: integerLeaf[int16](), reflect.Uint16: integerLeaf[uint16](),
	reflect.Int32: integerLeaf[int32](), reflect.Uint32: integerLeaf[uint32](),
	reflect.Int64: integerLeaf[int64](), reflect.Uint64: integerLeaf[uint64](),
	reflect.Float32: floatLeaf[float32](), reflect.Float64: floatLeaf[float64](),
}

func newLeafwise(s spec, err error) *Op {
	op := &Op{spec: s}
	if err == nil {
		err = checkLeaves(s.Kind, s.Layout)
	}
	if err != nil {
		op.err = fmt.Errorf("%v does not apply: %w; use chare.NewReducer", op, err)
		return op
	}
	if len(s.Layout) == 1 && s.Kind != ExactSum {
		if part := &s.Layout[0]; !part.Slice && part.Count == 1 && isOneRun(part) {
			op.kernel = leaves[part.Runs[0].Kind].kernels[s.Kind]
			if k := part.Runs[0].Kind; s.Kind == Sum && part.Size == 8 && (k == reflect.Float64 || k == reflect.Int64) {
				op.Adds = k
			}
		}
	}
	return op
}

func checkLeaves(kind Kind, layout codec.Layout) error {
	for _, part := range layout {
		for _, r := range part.Runs {
			if r.Complex && kind != Sum && kind != ExactSum {
				return fmt.Errorf("%s holds a complex number", part.Path)
			}
			if leaves[r.Kind].kernels[kind] == nil && (kind != ExactSum || !isFloat(r.Kind)) {
				return fmt.Errorf("%s holds a %v", part.Path, r.Kind)
			}
		}
		if err := checkLeaves(kind, part.Elem); err != nil {
			return err
		}
	}
	return nil
}

func isOneRun(part *codec.Part) bool {
	return len(part.Runs) == 1 && part.Runs[0].Count*leaves[part.Runs[0].Kind].size == part.Size
}

// eachRun calls visit with the bounds of each run of numbers that a and b have in common.
func eachRun(layout codec.Layout, a, b []byte, visit func(kind reflect.Kind, lo, hi int)) error {
	return layout.Zip(a, b, func(part *codec.Part, at, n int) {
		if isOneRun(part) {
			visit(part.Runs[0].Kind, at, at+n*part.Size)
			return
		}
		for ; n > 0; n, at = n-1, at+part.Size {
			for _, r := range part.Runs {
				visit(r.Kind, at+r.Offset, at+r.Offset+r.Count*leaves[r.Kind].size)
			}
		}
	})
}

func combineLeaves(kind Kind, layout codec.Layout, a, b []byte) error {
	return eachRun(layout, a, b, func(of reflect.Kind, lo, hi int) {
		leaves[of].kernels[kind](a[lo:hi], b[lo:hi])
	})
}
