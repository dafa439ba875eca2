package ident

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
)

// Index is the position of an element.
type Index = [6]int

// Shape packs up to six extents whose product fits in 63 bits. Digits has each
// extent without its leading one, end to end. Widths has the number of extents
// in 3 bits, then the length of each one's digits in 6.
type Shape struct{ Digits, Widths uint64 }

// PackShape checks and packs extents.
func PackShape(extents []int) (Shape, error) {
	if len(extents) < 1 || len(extents) > len(Index{}) {
		return Shape{}, fmt.Errorf("a shape needs 1 to 6 extents, not %d", len(extents))
	}
	s, at, size := Shape{Widths: uint64(len(extents))}, 0, uint64(1)
	for d, e := range extents {
		hi, lo := bits.Mul64(size, uint64(e))
		size = lo
		if e < 1 {
			return Shape{}, fmt.Errorf("shape %s has an extent below 1", brackets(extents))
		}
		if hi != 0 || lo > math.MaxInt64 {
			return Shape{}, fmt.Errorf("shape %s has more indices than fit in 63 bits", brackets(extents))
		}
		width := bits.Len64(uint64(e)) - 1
		s.Digits |= (uint64(e) &^ (1 << width)) << at
		s.Widths |= uint64(width) << (3 + 6*d)
		at += width
	}
	return s, nil
}

// dims returns the number of extents.
func (s Shape) dims() int { return int(s.Widths & 7) }

// cut returns the first extent, and the rest in a form fit only for cut.
func (s Shape) cut() (uint64, Shape) {
	width := s.Widths >> 3 & 63
	return s.Digits&(1<<width-1) | 1<<width, Shape{s.Digits >> width, s.Widths >> 6}
}

// Extents unpacks the shape.
func (s Shape) Extents() []int { return s.AppendExtents(nil) }

// AppendExtents appends the extents to dst.
func (s Shape) AppendExtents(dst []int) []int {
	for range s.dims() {
		var e uint64
		e, s = s.cut()
		dst = append(dst, int(e))
	}
	return dst
}

// Size returns the number of indices.
func (s Shape) Size() uint64 {
	size := uint64(1)
	for _, e := range s.Extents() {
		size *= uint64(e)
	}
	return size
}

// Key returns the key of an index, and panics if that is outside the shape.
func (s Shape) Key(index []int) uint64 {
	if len(index) == 1 && s.hasOnly(index[0]) {
		return uint64(index[0])
	}
	return s.key(index)
}

func (s Shape) key(index []int) (key uint64) {
	ok, rest := len(index) == s.dims() && len(index) > 0, s
	for _, i := range index {
		var e uint64
		e, rest = rest.cut()
		ok = ok && uint64(i) < e
		key = key*e + uint64(i)
	}
	if !ok {
		panic(s.refuse(index))
	}
	return key
}

// hasOnly reports whether i is in the shape's one dimension.
func (s Shape) hasOnly(i int) bool {
	return s.Widths&7 == 1 && uint64(i) < s.Digits|1<<(s.Widths>>3&63)
}

// KeyOf is Key for an index whose unused dimensions are 0.
func (s Shape) KeyOf(index Index) uint64 {
	n := len(index)
	for n > s.dims() && index[n-1] == 0 {
		n--
	}
	return s.Key(index[:n])
}

func (s Shape) refuse(index []int) error {
	switch {
	case s.dims() == 0:
		return ErrZero("Array")
	case len(index) != s.dims():
		return fmt.Errorf("index %s does not have the %d dimensions of shape %s", brackets(index), s.dims(), brackets(s.Extents()))
	}
	return fmt.Errorf("index %s is out of range for shape %s", brackets(index), brackets(s.Extents()))
}

// Index returns the index of an element. For a group's member it is the PE or
// the node, and for a single chare it is zero.
func (s Shape) Index(r Ref) (index Index) {
	dims, key := s.dims(), r.Key
	if r.IsSingle() {
		return index
	}
	if dims > 1 {
		var extents [len(index)]uint64
		for d := range dims {
			extents[d], s = s.cut()
		}
		for d := dims - 1; d > 0; d-- {
			index[d], key = int(key%extents[d]), key/extents[d]
		}
	}
	index[0] = int(key)
	return index
}

func brackets(numbers []int) string {
	var text strings.Builder
	for _, n := range numbers {
		fmt.Fprintf(&text, ",%d", n)
	}
	return "[" + strings.TrimPrefix(text.String(), ",") + "]"
}
