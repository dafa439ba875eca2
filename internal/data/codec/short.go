package codec

import (
	"encoding/binary"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
)

// Short is the direct form of a type that is some flat fields and then one flat slice, as most
// halos and blocks are. Its methods do what direct.go would, in straight lines.
type Short struct {
	head, sliceAt, elemSize, align int
	data                           int // where the elements start, after a length of one byte
}

// Short returns nil for a type of any other shape.
func (p *Plan) Short() *Short { return p.short }

func shortOf(p *Plan) *Short {
	n := len(p.steps)
	if !p.direct || n == 0 || n > 2 || p.steps[n-1].op != stepFlatSlice {
		return nil
	}
	last := p.steps[n-1]
	s := &Short{sliceAt: last.offset, elemSize: last.elem.Size, align: last.elem.align}
	if n == 2 {
		s.head = p.steps[0].n
	}
	if n == 2 && (p.steps[0].op != stepBytes || p.steps[0].offset != 0) || s.head%8 != 0 || s.elemSize == 0 {
		return nil
	}
	s.data = alignUp(s.head+1, s.align)
	return s
}

// Measure is [Measure] for the value at v.
func (s *Short) Measure(v unsafe.Pointer) int {
	n := (*sliceHeader)(unsafe.Add(v, s.sliceAt)).len
	return alignUp(s.head+lengthBytes(n), s.align) + n*s.elemSize
}

// Put is [Put] for the value at v.
func (s *Short) Put(dst []byte, v unsafe.Pointer) {
	h := (*sliceHeader)(unsafe.Add(v, s.sliceAt))
	if uint(h.len-1) < shortLengths-1 && s.data == s.head+8 { // one word has the length and its padding
		binary.LittleEndian.PutUint64(dst[s.head:], uint64(h.len))
		s.copyHead(unsafe.Pointer(unsafe.SliceData(dst)), v)
		copy(dst[s.data:], bytesAt(h.data, h.len*s.elemSize))
		return
	}
	at := putSliceLength(dst, s.head, h) // which checks that the head fits
	s.copyHead(unsafe.Pointer(unsafe.SliceData(dst)), v)
	for ; at&(s.align-1) != 0; at++ {
		dst[at] = 0
	}
	if elems := bytesAt(h.data, h.len*s.elemSize); h.len < shortLengths {
		copy(dst[at:], elems)
	} else {
		bulk.Copy(dst[at:], elems)
	}
}

// Borrow is Decode with borrow, for a short slice that is not empty. It calls nothing.
func (s *Short) Borrow(src []byte, v unsafe.Pointer) bool {
	if uint(s.data) >= uint(len(src)) {
		return false
	}
	from := unsafe.Pointer(unsafe.SliceData(src))
	n, data := int(*(*byte)(unsafe.Add(from, s.head))), unsafe.Add(from, s.data)
	if n >= shortLengths || s.data+n*s.elemSize != len(src) || uintptr(data)&uintptr(s.align-1) != 0 {
		return false
	}
	s.copyHead(v, from)
	h := (*sliceHeader)(unsafe.Add(v, s.sliceAt))
	h.data, h.len, h.cap = data, n, n
	return true
}

func (s *Short) copyHead(to, from unsafe.Pointer) {
	for at, head := 0, s.head; at < head; at += 8 {
		*(*[8]byte)(unsafe.Add(to, at)) = *(*[8]byte)(unsafe.Add(from, at))
	}
}

// Decode is [Decode] into the zero value at v. It reports false for anything but a whole, plain
// wire form, and leaves that to Decode.
func (s *Short) Decode(src []byte, v unsafe.Pointer, borrow bool) bool {
	if at := s.data; !borrow && at < len(src) && src[s.head] < shortLengths && at+int(src[s.head])*s.elemSize == len(src) {
		n, h := int(src[s.head]), (*sliceHeader)(unsafe.Add(v, s.sliceAt))
		s.copyHead(v, unsafe.Pointer(unsafe.SliceData(src)))
		h.len, h.cap = n, n
		h.data = cloneFlat(src[at:])
		return true
	}
	return s.decodeAnyLength(src, v, borrow)
}

func (s *Short) decodeAnyLength(src []byte, v unsafe.Pointer, borrow bool) bool {
	n, at := getLength(src, s.head)
	if n < 0 || at < 0 {
		return false
	}
	if at = alignUp(at, s.align); !fits(n, s.elemSize, len(src)-at) || at+n*s.elemSize != len(src) {
		return false
	}
	s.copyHead(v, unsafe.Pointer(unsafe.SliceData(src)))
	h := (*sliceHeader)(unsafe.Add(v, s.sliceAt))
	h.data, h.len, h.cap = adopt(src[at:], s.align, borrow), n, n
	return true
}
