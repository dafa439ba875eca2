package codec

import (
	"slices"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
)

// On the wire, the graph form has only the count of a large block. The bytes lie far away, after all
// the rest: the first block last, and each at a multiple of farAlign. So they are copied once, into
// room of the right size, the last can be sent from where it lies, and all can be borrowed.
const (
	farBytes = 1 << 10
	farAlign = 8
)

// Pieces is a wire form whose large blocks still lie in the value that it was made from.
type Pieces struct {
	Head  []byte
	start int // of the wire form, in Head
	far   [][]byte
}

// add appends the graph form of the value at v, which is an argument if state is nil. After an
// error w is as it was.
func (w *Pieces) add(p *Plan, v unsafe.Pointer, state *backings) error {
	var e encoder
	e.b, e.cyclic = w.Head, state != nil
	if err := e.root(p, v, state); err != nil {
		return err
	}
	if w.Head = e.b; e.rare != nil {
		w.far = e.rare.far
	}
	return nil
}

// Whole reports whether there are no large blocks, so that Head has all of the wire form.
func (w *Pieces) Whole() bool { return len(w.far) == 0 }

// Len returns the size of the wire form.
func (w *Pieces) Len() int {
	n := len(w.Head) - w.start
	for _, block := range slices.Backward(w.far) {
		n = alignUp(n, farAlign) + len(block)
	}
	return n
}

// Tail returns the block that ends the wire form, if one does.
func (w *Pieces) Tail() []byte {
	if w.Whole() {
		return nil
	}
	return w.far[0]
}

// Put writes the wire form to dst, which has its length or is shorter by the tail.
func (w *Pieces) Put(dst []byte) { w.putFar(dst, copy(dst, w.Head[w.start:])) }

func (w *Pieces) putFar(dst []byte, at int) {
	for _, block := range slices.Backward(w.far) {
		start := alignUp(at, farAlign)
		clear(dst[at:start])
		bulk.Copy(dst[start:], block)
		at = start + len(block)
	}
}

// joined returns Head with the blocks appended, and room for a few more bytes.
func (w *Pieces) joined() []byte {
	if w.Whole() {
		return w.Head
	}
	n := w.Len()
	dst := slices.Grow(w.Head, w.start+n-len(w.Head)+farAlign)[:w.start+n]
	w.putFar(dst[w.start:], len(w.Head)-w.start)
	return dst
}

// isFar reports whether a block of so many bytes goes after the rest.
func (e *encoder) isFar(bytes int) bool { return e.portable == nil && bytes >= farBytes }

func (e *encoder) putOff(block []byte) { e.more().far = append(e.more().far, block) }

// farSequence is flatSequence for a large block.
func (d *decoder) farSequence(elem *Plan, spare int) (data unsafe.Pointer, n int) {
	if n = d.number(); !d.claim(n, max(elem.Size, 1)) {
		return nil, 0
	}
	raw := d.farBlock(n * elem.Size)
	if d.err != nil {
		return nil, 0
	}
	if spare == 0 {
		return adopt(raw, elem.align, d.borrow), n
	}
	data = newElements(elem, n+spare)
	copy(bytesAt(data, len(raw)), raw)
	return data, n
}

// farBlock takes the next block from the end of the input.
func (d *decoder) farBlock(bytes int) []byte {
	start := (d.farStart - bytes) &^ (farAlign - 1)
	isLast := d.farStart == len(d.in)
	if !d.require(bytes >= farBytes && start >= 0 && (!isLast || start+bytes == len(d.in))) {
		return nil
	}
	d.farStart = start
	return d.in[start : start+bytes]
}

// atEnd reports whether all of the input has been used.
func (d *decoder) atEnd() bool {
	if d.farStart == len(d.in) {
		return d.at == len(d.in)
	}
	return alignUp(d.at, farAlign) == d.farStart
}
