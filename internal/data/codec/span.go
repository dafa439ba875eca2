package codec

import (
	"reflect"
	"slices"
	"unsafe"
)

// A span is count values that lie end to end. Its unit is never a Go array, so a slice of
// [3]float64 and a slice that is cut from one of those are both spans of float64.
type span struct {
	unit  *Plan
	at    unsafe.Pointer
	count int
}

// spanOf returns the span of n values of p.
func spanOf(p *Plan, at unsafe.Pointer, n int) span {
	for p.kind == kindArray {
		p, n = p.elem, n*p.count
	}
	return span{p, at, n}
}

func (s span) bytes() int     { return s.count * s.unit.Size }
func (s span) start() uintptr { return uintptr(s.at) }
func (s span) end() uintptr   { return s.start() + uintptr(s.bytes()) }

// unitsTo returns how many units start before an address.
func (s span) unitsTo(address uintptr) int {
	return (int(address-s.start()) + s.unit.Size - 1) / s.unit.Size
}

// from returns the part of s that starts at its unit i, which must exist.
func (s span) from(i int) span { return span{s.unit, unsafe.Add(s.at, i*s.unit.Size), s.count - i} }

// field returns field i of the first unit.
func (s span) field(i int) span {
	f := s.unit.fields[i]
	return spanOf(f.plan, unsafe.Add(s.at, f.offset), 1)
}

// pathTo appends the way to inner: the index of a unit, then for each struct that inner lies in, the
// index of a field and of a unit of that. It fails if inner is not a copied part of s.
func (s span) pathTo(inner span, path []int) (_ []int, ok bool) {
	for inner.start() >= s.start() && inner.end() <= s.end() {
		offset := int(inner.start() - s.start())
		index, within := offset/s.unit.Size, offset%s.unit.Size
		path = append(path, index)
		if within == 0 && alike(s.unit, inner.unit) {
			return path, true
		}
		i := slices.IndexFunc(s.unit.fields, func(f field) bool { return f.offset <= within && within < f.offset+f.plan.Size })
		if i < 0 || s.unit.kind != kindStruct {
			break
		}
		path = append(path, i)
		s = s.from(index).field(i)
	}
	return nil, false
}

func (s span) holds(inner span) bool {
	var room [8]int
	_, ok := s.pathTo(inner, room[:0])
	return ok
}

// alike reports whether Go lets a pointer to one type be converted to a pointer to the other.
func alike(a, b *Plan) bool {
	return a.Type == b.Type ||
		a.Size == b.Size && a.Type.Kind() == b.Type.Kind() && reflect.PointerTo(a.Type).ConvertibleTo(reflect.PointerTo(b.Type))
}

// nesting counts the types that start at a value's first byte.
func nesting(p *Plan) (n int) {
	if p.kind == kindArray {
		n = nesting(p.elem)
	}
	for _, f := range p.fields {
		if f.offset == 0 {
			n = max(n, nesting(f.plan))
		}
	}
	return n + 1
}
