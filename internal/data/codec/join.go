package codec

import "unsafe"

// Join returns the wire form of a slice, given those of its elements. It needs no plan, so a
// process that has never met the type can finish a gather. align is the element's [Plan.FlatAlign].
//
// Elements that are not flat are kept apart: joinedMark, a count, then each with its length.
func Join(align int, elems [][]byte) []byte {
	size := 16
	for _, e := range elems {
		size += lengthBytes(len(e)) + len(e)
	}
	dst := make([]byte, size)
	at := 0
	if align == 0 {
		dst[0], at = joinedMark, 1
	}
	at = alignUp(putLength(dst, at, len(elems)), max(align, 1))
	for _, e := range elems {
		if align == 0 {
			at = putLength(dst, at, len(e))
		}
		at += copy(dst[at:], e)
	}
	return dst[:at]
}

// FlatAlign is the alignment of a flat type, and 0 for any other.
func (p *Plan) FlatAlign() int {
	if p.Flat {
		return p.align
	}
	return 0
}

func isJoined(p *Plan, src []byte) bool {
	return p.kind == kindSlice && len(src) > 0 && src[0] == joinedMark
}

func decodeJoined(p *Plan, src []byte, v unsafe.Pointer) error {
	least := p.elem.minGraph
	if p.elem.direct {
		least = p.elem.minDirect
	}
	n, at := getLength(src, 1)
	if at < 0 || n < 0 || !fits(n, 1+least, len(src)-at) {
		return decodeError(p, errShort)
	}
	data := newElements(p.elem, n)
	*(*sliceHeader)(v) = sliceHeader{data, n, n}
	for i := range n {
		var size int
		if size, at = getLength(src, at); at < 0 || size < 0 || size > len(src)-at || isJoined(p.elem, src[at:at+size]) {
			return decodeError(p, errShort)
		}
		if err := decode(p.elem, src[at:at+size], unsafe.Add(data, i*p.elem.Size), false); err != nil {
			return err
		}
		at += size
	}
	if at != len(src) {
		return decodeError(p, errTrailing)
	}
	return nil
}
