// Package raw views values as bytes and back, so that the packages above it need
// not import unsafe.
//
// The caller keeps two rules. A type that is viewed as bytes holds no pointer, so
// the collector misses nothing. And memory that is viewed as a type is aligned for
// it, as a message's payload is, to 8 bytes. Lengths are checked here, except by Span.
package raw

import (
	"strings"
	"unsafe"
)

// SizeOf returns the bytes in a T.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*(*T)(nil))) }

// BytesOf returns the memory of *v.
func BytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Bytes returns the memory of s.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*SizeOf[T]())
}

// Elements is the inverse of Bytes. A T must have a size.
func Elements[T any](mem []byte) []T {
	if len(mem) < SizeOf[T]() { // a pointer to one would reach beyond mem
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem))), len(mem)/SizeOf[T]())
}

// View returns the start of mem as a T, which must have a size.
func View[T any](mem []byte) *T {
	_ = mem[unsafe.Sizeof(*(*T)(nil))-1]
	return (*T)(unsafe.Pointer(unsafe.SliceData(mem)))
}

// Span is mem[at:at+n] for a caller who has checked those bounds, and that at lies within mem even
// if n is 0. A slice expression would cost a message's path a tenth of its time.
func Span(mem []byte, at, n int) (span []byte) {
	*(*sliceHeader)(unsafe.Pointer(&span)) = sliceHeader{unsafe.Add(unsafe.Pointer(unsafe.SliceData(mem)), at), n, n}
	return span
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// Store writes v at the start of mem.
func Store[T any](mem []byte, v T) {
	if unsafe.Sizeof(v) > 0 {
		_ = mem[unsafe.Sizeof(v)-1]
		*(*T)(unsafe.Pointer(unsafe.SliceData(mem))) = v
	}
}

// Copy is Store for a value that is in memory already.
func Copy[T any](mem []byte, v *T) {
	if unsafe.Sizeof(*v) > 0 {
		_ = mem[unsafe.Sizeof(*v)-1]
		*(*T)(unsafe.Pointer(unsafe.SliceData(mem))) = *v
	}
}

// Load is the inverse of Store.
func Load[T any](mem []byte) (v T) {
	if unsafe.Sizeof(v) > 0 {
		_ = mem[unsafe.Sizeof(v)-1]
		v = *(*T)(unsafe.Pointer(unsafe.SliceData(mem)))
	}
	return v
}

// Open returns a copy of the header that starts a message, and the rest. The
// message need not be aligned.
func Open[H any](body []byte) (header H, rest []byte) {
	n := unsafe.Sizeof(header)
	copy(BytesOf(&header), body[:n])
	return header, body[n:]
}

// Unzeroed returns n new bytes of any content, for a caller who fills them all.
func Unzeroed(n int) []byte {
	var b strings.Builder // the one way to ask Go for such memory
	b.Grow(n + 1)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), n)
}

// Address returns where mem starts, for comparing with other addresses.
func Address(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// Pointer is the address of a value whose type is known elsewhere. Its zero value
// points at nothing.
type Pointer struct{ At unsafe.Pointer }

// PointerTo forgets the type of v.
func PointerTo[T any](v *T) Pointer { return Pointer{unsafe.Pointer(v)} }

// As is the inverse of PointerTo. T must be the type that was forgotten.
func As[T any](p Pointer) *T { return (*T)(p.At) }
