package codec

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// In every function here, p must be the plan of the value's type.

// Measure returns the exact size of v's wire form, if that is cheap to know: v's type must not
// be recursive nor hold pointers, maps, interfaces or marshalers.
func Measure[T any](p *Plan, v *T) (n int, ok bool) {
	if p.Flat {
		return p.Size, true
	}
	if !p.direct {
		return 0, false
	}
	return measureDirect(p, unsafe.Pointer(v), 1, 0), true
}

// Put writes v's wire form to dst, whose length [Measure] gave.
func Put[T any](p *Plan, dst []byte, v *T) {
	if p.Flat {
		copy(dst, bytesAt(unsafe.Pointer(v), int(unsafe.Sizeof(*v))))
		return
	}
	putDirect(p, unsafe.Pointer(v), 1, dst, 0)
}

// Tail returns the memory of the flat slice that ends v's wire form, if one does. [Measure] must
// know v's size. [Put] may be given a dst that is shorter by the tail.
func Tail[T any](p *Plan, v *T) []byte {
	if len(p.steps) == 0 || p.steps[len(p.steps)-1].op != stepFlatSlice {
		return nil
	}
	last := &p.steps[len(p.steps)-1]
	h := (*sliceHeader)(unsafe.Add(unsafe.Pointer(v), last.offset))
	return bytesAt(h.data, h.len*last.elem.Size)
}

// Append adds the wire form of the argument v to dst. After an error dst is returned as it was.
func Append[T any](p *Plan, dst []byte, v *T) ([]byte, error) {
	if p.direct {
		return appendDirect(p, dst, unsafe.Pointer(v)), nil
	}
	pieces := Pieces{Head: dst, start: len(dst)}
	err := Split(p, &pieces, v)
	return pieces.joined(), err
}

// Split is [Append] without the copy of large blocks, for a value whose size [Measure] does not know.
// The Head of to is room to reuse, and must be empty.
func Split[T any](p *Plan, to *Pieces, v *T) error {
	if !p.exposed {
		return to.add(p, unwatched(unsafe.Pointer(v)), nil)
	}
	onHeap := *v // so that v itself does not escape. What it points at does, as unwatched needs
	return to.add(p, unsafe.Pointer(&onHeap), nil)
}

// Decode sets *v from src, which must be exactly one wire form. With borrow, slices of flat
// values may point into src; strings never do.
func Decode[T any](p *Plan, src []byte, v *T, borrow bool) error {
	if p.Flat && len(src) == int(unsafe.Sizeof(*v)) {
		copy(bytesAt(unsafe.Pointer(v), len(src)), src)
		return nil
	}
	if !p.exposed {
		var zero T
		*v = zero
		if p.direct && !isJoined(p, src) {
			return decodeDirect(p, src, unsafe.Pointer(v), borrow)
		}
		return decode(p, src, unwatched(unsafe.Pointer(v)), borrow)
	}
	onHeap := new(T)
	err := decode(p, src, unsafe.Pointer(onHeap), borrow)
	*v = *onHeap
	return err
}

// The last byte of a state says which form it has: only the graph form has views.
const (
	directState byte = iota
	graphState
)

// AppendState is like [Append] for the chare state at v, where pointers may form cycles, and slices
// and pointers that overlap stay joined.
func AppendState(p *Plan, dst []byte, v unsafe.Pointer) ([]byte, error) {
	if p.err != nil {
		return dst, p.err
	}
	if p.direct && plainlyApart(p, v) {
		return append(appendDirect(p, dst, v), directState), nil
	}
	state := explored(p, v)
	defer state.release()
	if p.direct && !state.needed {
		return append(appendDirect(p, dst, v), directState), nil
	}
	pieces := Pieces{Head: dst, start: len(dst)}
	if err := pieces.add(p, v, state); err != nil {
		return dst, err
	}
	return append(pieces.joined(), graphState), nil
}

// DecodeState fills the zero value at v, which must not be copied elsewhere afterwards.
func DecodeState(p *Plan, src []byte, v unsafe.Pointer) error {
	switch last := len(src) - 1; {
	case p.err != nil:
		return p.err
	case last >= 0 && src[last] == directState && p.direct:
		return decodeDirect(p, src[:last], v, false)
	case last >= 0 && src[last] == graphState:
		return decodeGraph(p, src[:last], v, stateRoot, false)
	}
	return decodeError(p, errMalformed)
}

// AppendValue is [Append] for a value whose type is known only at run time.
func AppendValue(p *Plan, dst []byte, v reflect.Value) ([]byte, error) {
	onHeap := reflect.New(p.Type)
	onHeap.Elem().Set(v)
	if p.direct {
		return appendDirect(p, dst, onHeap.UnsafePointer()), nil
	}
	pieces := Pieces{Head: dst, start: len(dst)}
	err := pieces.add(p, onHeap.UnsafePointer(), nil)
	return pieces.joined(), err
}

// DecodeValue is [Decode] into an addressable value. It never borrows.
func DecodeValue(p *Plan, src []byte, v reflect.Value) error {
	v.SetZero()
	return decode(p, src, v.Addr().UnsafePointer(), false)
}

func appendDirect(p *Plan, dst []byte, v unsafe.Pointer) []byte {
	if p.Flat {
		return append(dst, bytesAt(v, p.Size)...)
	}
	if p.short != nil {
		n := p.short.Measure(v)
		dst = slices.Grow(dst, n+1) // a state has one more byte
		p.short.Put(dst[len(dst):len(dst)+n], v)
		return dst[:len(dst)+n]
	}
	n := measureDirect(p, v, 1, 0)
	dst = slices.Grow(dst, n+1)
	putDirect(p, v, 1, dst[len(dst):len(dst)+n], 0)
	return dst[:len(dst)+n]
}

func decode(p *Plan, src []byte, v unsafe.Pointer, borrow bool) error {
	switch {
	case p.err != nil:
		return p.err
	case isJoined(p, src):
		return decodeJoined(p, src, v)
	case p.direct:
		return decodeDirect(p, src, v, borrow)
	}
	return decodeGraph(p, src, v, argumentRoot, borrow)
}

func decodeDirect(p *Plan, src []byte, v unsafe.Pointer, borrow bool) error {
	if p.short != nil && p.short.Decode(src, v, borrow) {
		return nil
	}
	var d directDecoder
	d.src, d.borrow, d.slab.fewParts = src, borrow, p.fewParts
	switch end := d.get(p, v, 1, 0); {
	case end == len(src):
		return nil
	case end < 0:
		return decodeError(p, errShort)
	}
	return decodeError(p, errTrailing)
}

func decodeError(p *Plan, err error) error {
	if err == nil {
		return nil
	}
	return decodeFailure(p, err)
}

//go:noinline
func decodeFailure(p *Plan, err error) error { return fmt.Errorf("decoding %v: %w", p.Type, err) }
