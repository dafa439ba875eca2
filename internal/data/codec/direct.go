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
	n      int   // bytes for stepBytes and stepFiller, elements for stepArray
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
			steps = append(steps, step{oneByteOp(p), offset, 1, p.elem})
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

// measureDirect returns where the count values at v end if they start at at.
func measureDirect(p *Plan, v unsafe.Pointer, count, at int) int {
	for j := range count {
		value := unsafe.Add(v, j*p.Size)
		for i := range p.steps {
			s := &p.steps[i]
			part := unsafe.Add(value, s.offset)
			switch s.op {
			case stepBytes, stepFiller:
				at += s.n
			case stepString:
				n := len(*(*string)(part))
				at += lengthBytes(n) + n
			case stepFlatSlice:
				n := (*sliceHeader)(part).len
				at = alignUp(at+lengthBytes(n), s.elem.align) + n*s.elem.Size
			case stepSlice:
				h := (*sliceHeader)(part)
				at = measureDirect(s.elem, h.data, h.len, at+lengthBytes(h.len))
			case stepArray:
				at = measureDirect(s.elem, part, s.n, at)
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

// putDirect writes the count values at v to dst[at:] and returns where they end.
func putDirect(p *Plan, v unsafe.Pointer, count int, dst []byte, at int) int {
	for j := range count {
		value := unsafe.Add(v, j*p.Size)
		for i := range p.steps {
			s := &p.steps[i]
			part := unsafe.Add(value, s.offset)
			switch s.op {
			case stepBytes:
				copyFields(dst[at:at+s.n], bytesAt(part, s.n))
				at += s.n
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
				elems := bytesAt(h.data, h.len*s.elem.Size)
				if len(elems) < farBytes { // dst may end here: see Tail
					copy(dst[at:], elems)
				} else {
					bulk.Copy(dst[at:], elems)
				}
				at += len(elems)
			case stepSlice:
				h := (*sliceHeader)(part)
				at = putDirect(s.elem, h.data, h.len, dst, putSliceLength(dst, at, h))
			case stepArray:
				at = putDirect(s.elem, part, s.n, dst, at)
			}
		}
	}
	return at
}

// copyFields is copy for equal lengths, without a call for the most common one.
func copyFields(dst, src []byte) {
	if len(src) == 8 {
		binary.NativeEndian.PutUint64(dst, binary.NativeEndian.Uint64(src))
		return
	}
	copy(dst, src)
}

// fits reports whether n things of the given size fit in room bytes.
func fits(n, size, room int) bool {
	if n|size < 1<<15 {
		return n*size <= room
	}
	return room >= 0 && (size == 0 || n <= room/size)
}

// A directDecoder reads the direct form.
type directDecoder struct {
	src    []byte
	slab   slab
	borrow bool
}

// get fills the count zero values at v from src[at:]. It returns where they end, or -1.
func (d *directDecoder) get(p *Plan, v unsafe.Pointer, count, at int) int {
	for j := range count {
		value := unsafe.Add(v, j*p.Size)
		for i := range p.steps {
			s := &p.steps[i]
			part := unsafe.Add(value, s.offset)
			switch s.op {
			case stepBytes, stepFiller:
				if s.n > len(d.src)-at {
					return -1
				}
				if s.op == stepBytes {
					copyFields(bytesAt(part, s.n), d.src[at:at+s.n])
				}
				at += s.n
			case stepString:
				at = d.text((*string)(part), at)
			case stepFlatSlice:
				n, next := getLength(d.src, at)
				at = alignUp(next, s.elem.align)
				if next < 0 || !fits(max(n, 0), s.elem.Size, len(d.src)-at) {
					return -1
				}
				if n < 0 {
					continue
				}
				raw, h := d.src[at:at+n*s.elem.Size], (*sliceHeader)(part)
				at += len(raw)
				h.len, h.cap = n, n
				if d.borrow || d.slab.fewParts {
					h.data = adopt(raw, s.elem.align, d.borrow)
				} else {
					h.data = d.slab.clone(raw, len(d.src)-at)
				}
			case stepSlice:
				at = d.slice(s.elem, (*sliceHeader)(part), at)
			case stepArray:
				at = d.get(s.elem, part, s.n, at)
			}
			if at < 0 {
				return -1
			}
		}
	}
	return at
}

func (d *directDecoder) text(s *string, at int) int {
	n, at := getLength(d.src, at)
	if at < 0 || n < 0 || n > len(d.src)-at {
		return -1
	}
	*s = d.slab.text(d.src[at:at+n], len(d.src)-at-n)
	return at + n
}

func (d *directDecoder) slice(elem *Plan, h *sliceHeader, at int) int {
	n, at := getLength(d.src, at)
	if at < 0 || n < 0 {
		return at
	}
	if !fits(n, elem.minDirect, len(d.src)-at) {
		return -1
	}
	h.data, h.len, h.cap = newElements(elem, n), n, n
	return d.get(elem, h.data, n, at)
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
