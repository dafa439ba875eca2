package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
)

// The direct form lays a value's parts end to end. A flat part is its bytes. A string or slice is
// a length and then its contents; flat elements start at a multiple of their alignment from the
// start of the value, so that they can be borrowed. A length is one byte below shortLengths,
// nilLength, or longLength and eight bytes.
const (
	shortLengths = 0x80
	nilLength    = 0xc0
	joinedMark   = 0xc1 // see Join; MessagePack never uses it
	longLength   = 0xcf
)

var (
	errShort    = errors.New("the data ends early, or a length in it is false")
	errTrailing = errors.New("bytes are left over")
)

// A step copies one part of a value. Structs are flattened, and adjacent flat fields are one step.
type step struct {
	op     stepOp
	offset int
	n      int   // bytes for stepBytes, elements for stepArray
	elem   *Plan // for slices and arrays
}

type stepOp uint8

const (
	stepBytes stepOp = iota
	stepString
	stepFlatSlice
	stepSlice
	stepArray
	stepFiller // a byte for a value whose fields are all skipped, so that a count of them has a bound
)

// compileSteps returns p's steps and the fewest bytes they produce.
func compileSteps(p *Plan) (steps []step, least int) {
	var add func(p *Plan, offset int)
	add = func(p *Plan, offset int) {
		switch last := len(steps) - 1; {
		case p.isFlat():
			least += p.Size
			if last >= 0 && steps[last].op == stepBytes && steps[last].offset+steps[last].n == offset {
				steps[last].n += p.Size
			} else if p.Size > 0 {
				steps = append(steps, step{op: stepBytes, offset: offset, n: p.Size})
			}
		case p.kind == kindArray:
			_, each := compileSteps(p.elem)
			least += p.count * each
			steps = append(steps, step{stepArray, offset, p.count, p.elem})
		case len(p.fields) > 0:
			before := least
			for _, f := range p.fields {
				add(f.plan, offset+f.offset)
			}
			if least > before {
				break
			}
			fallthrough
		default:
			least++
			steps = append(steps, step{op: oneByteOp(p), offset: offset, elem: p.elem})
		}
	}
	add(p, 0)
	return steps, least
}

func oneByteOp(p *Plan) stepOp {
	switch {
	case p.kind == kindString:
		return stepString
	case p.kind != kindSlice:
		return stepFiller
	case p.elem.isFlat():
		return stepFlatSlice
	}
	return stepSlice
}

func alignUp(n, align int) int { return (n + align - 1) &^ (align - 1) }

func lengthBytes(n int) int {
	if n < shortLengths {
		return 1
	}
	return 9
}

func putLength(dst []byte, at, n int) int {
	if n < shortLengths {
		dst[at] = byte(n)
		return at + 1
	}
	dst[at] = longLength
	binary.LittleEndian.PutUint64(dst[at+1:], uint64(n))
	return at + 9
}

// getLength returns -1 for nil, and a negative next for bad input.
func getLength(src []byte, at int) (n, next int) {
	if at >= len(src) {
		return 0, -1
	}
	switch b := src[at]; {
	case b < shortLengths:
		return int(b), at + 1
	case b == nilLength:
		return -1, at + 1
	case b == longLength && len(src)-at >= 9:
		if u := binary.LittleEndian.Uint64(src[at+1:]); u >= shortLengths && u <= math.MaxInt {
			return int(u), at + 9
		}
	}
	return 0, -1
}

// measureDirect returns where the value at v ends if it starts at at.
func measureDirect(p *Plan, v unsafe.Pointer, at int) int {
	for i := range p.steps {
		s := &p.steps[i]
		part := unsafe.Add(v, s.offset)
		switch s.op {
		case stepBytes:
			at += s.n
		case stepFiller:
			at++
		case stepString:
			n := len(*(*string)(part))
			at += lengthBytes(n) + n
		case stepFlatSlice:
			n := (*sliceHeader)(part).len
			at = alignUp(at+lengthBytes(n), s.elem.align) + n*s.elem.Size
		default:
			n := s.n
			if s.op == stepSlice {
				h := (*sliceHeader)(part)
				part, n, at = h.data, h.len, at+lengthBytes(h.len)
			}
			for j := range n {
				at = measureDirect(s.elem, unsafe.Add(part, j*s.elem.Size), at)
			}
		}
	}
	return at
}

func putSliceLength(dst []byte, at int, h *sliceHeader) int {
	if h.data == nil {
		dst[at] = nilLength
		return at + 1
	}
	return putLength(dst, at, h.len)
}

// putDirect writes the value at v to dst[at:] and returns where it ends.
func putDirect(p *Plan, v unsafe.Pointer, dst []byte, at int) int {
	for i := range p.steps {
		s := &p.steps[i]
		part := unsafe.Add(v, s.offset)
		switch s.op {
		case stepBytes:
			at += copy(dst[at:at+s.n], bytesAt(part, s.n))
		case stepFiller:
			dst[at] = 0
			at++
		case stepString:
			text := *(*string)(part)
			at = putLength(dst, at, len(text))
			at += copy(dst[at:at+len(text)], text)
		case stepFlatSlice:
			h := (*sliceHeader)(part)
			for at = putSliceLength(dst, at, h); at&(s.elem.align-1) != 0; at++ {
				dst[at] = 0
			}
			n := h.len * s.elem.Size
			bulk.Copy(dst[at:], bytesAt(h.data, n)) // dst may end here: see Tail
			at += n
		default:
			n := s.n
			if s.op == stepSlice {
				h := (*sliceHeader)(part)
				part, n, at = h.data, h.len, putSliceLength(dst, at, h)
			}
			for j := range n {
				at = putDirect(s.elem, unsafe.Add(part, j*s.elem.Size), dst, at)
			}
		}
	}
	return at
}

// fits reports whether n things of the given size fit in room bytes.
func fits(n, size, room int) bool {
	if n|size < 1<<15 {
		return n*size <= room
	}
	return room >= 0 && (size == 0 || n <= room/size)
}

// getDirect fills the zero value at v from src[at:]. It returns where that ends, or -1.
func getDirect(p *Plan, v unsafe.Pointer, src []byte, at int, parts *slab, borrow bool) int {
	for i := range p.steps {
		s := &p.steps[i]
		part := unsafe.Add(v, s.offset)
		n := s.n
		if s.op >= stepString && s.op <= stepSlice {
			if n, at = getLength(src, at); at < 0 {
				return -1
			}
		}
		switch s.op {
		case stepBytes:
			if n > len(src)-at {
				return -1
			}
			at += copy(bytesAt(part, n), src[at:])
		case stepFiller:
			if at++; at > len(src) {
				return -1
			}
		case stepString:
			if n < 0 || n > len(src)-at {
				return -1
			}
			*(*string)(part) = parts.text(src[at:at+n], len(src)-at-n)
			at += n
		case stepFlatSlice:
			at = alignUp(at, s.elem.align)
			if !fits(max(n, 0), s.elem.Size, len(src)-at) {
				return -1
			}
			if n >= 0 {
				raw := src[at : at+n*s.elem.Size]
				at += len(raw)
				h := (*sliceHeader)(part)
				if h.len, h.cap = n, n; borrow {
					h.data = adopt(raw, s.elem.align, true)
				} else {
					h.data = parts.clone(raw, len(src)-at)
				}
			}
		default:
			if s.op == stepSlice && n >= 0 {
				if !fits(n, s.elem.minDirect, len(src)-at) {
					return -1
				}
				data := newElements(s.elem, n)
				*(*sliceHeader)(part) = sliceHeader{data, n, n}
				part = data
			}
			for j := range n {
				if at = getDirect(s.elem, unsafe.Add(part, j*s.elem.Size), src, at, parts, borrow); at < 0 {
					return -1
				}
			}
		}
	}
	return at
}

// adopt returns raw itself if it may be borrowed and is aligned, or else a copy.
func adopt(raw []byte, align int, borrow bool) unsafe.Pointer {
	if len(raw) == 0 {
		return unsafe.Pointer(&nothing)
	}
	if data := unsafe.Pointer(&raw[0]); borrow && uintptr(data)&uintptr(align-1) == 0 {
		return data
	}
	return cloneFlat(raw)
}
