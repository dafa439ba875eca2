package codec

import (
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A block is flat values as raw bytes: one bin, or an array of their count and as many bins as
// they need, since a bin holds less than 4 GiB.
var maxChunkBytes = 1 << 30

const maxBin8 = 1<<8 - 1

// scratchBytes is the piece in which blocks are converted.
const scratchBytes = 64 << 10

var bytePlan = &Plan{Flat: true, Size: 1, Type: reflect.TypeFor[byte](), kind: kindScalar}

func (e *encoder) block(p *Plan, v unsafe.Pointer, n int) {
	left, room := n*p.Size, 0
	if p.Size == 0 || left > maxChunkBytes {
		e.arrayOf(1 + (left+maxChunkBytes-1)/maxChunkBytes)
		e.number(n)
	} else {
		room = left
		e.binOf(left)
	}
	write := func(b []byte) {
		for len(b) > 0 && e.err == nil {
			if room == 0 {
				room = min(left, maxChunkBytes)
				e.binOf(room)
			}
			k := min(room, len(b))
			e.write(b[:k])
			b, room, left = b[k:], room-k, left-k
		}
	}
	if e.portable == nil {
		write(bytesAt(v, left))
	} else {
		e.portable.zeroPadding(p, bytesAt(v, left), write)
	}
}

func (e *encoder) text(s string) {
	switch data := unsafe.Pointer(unsafe.StringData(s)); {
	case e.isFar(len(s)):
		e.number(len(s))
		e.putOff(bytesAt(data, len(s)))
	case len(s) > maxChunkBytes:
		e.block(bytePlan, data, len(s))
	default:
		e.stringOf(len(s))
		e.write(bytesAt(data, len(s)))
	}
}

// A block is being read.
type block struct {
	d      *decoder
	count  int
	chunks int // not yet begun
	room   int // left in the current one
}

// rawSize is the size of one of p's values in a block.
func (p *Plan) rawSize() int {
	if p.saved != nil {
		return p.saved.size
	}
	return p.Size
}

// keepsBytes reports whether the bytes of a block of p's values are those values.
func (p *Plan) keepsBytes() bool { return p.saved == nil || p.saved.same }

func (d *decoder) openBlock(p *Plan) block {
	b, size := block{d: d}, p.rawSize()
	if isArray(d.peek()) {
		b.chunks = d.arrayLen() - 1
		b.count = d.number()
	} else if b.room = d.bytesLen(); d.require(size > 0 && b.room%size == 0) {
		b.count = b.room / size
	}
	return b
}

func (b *block) read(dst []byte) {
	for len(dst) > 0 && b.d.err == nil {
		if b.room == 0 {
			b.chunks--
			b.d.require(b.chunks >= 0 && msgpcode.IsBin(b.d.peek()))
			b.room = b.d.bytesLen()
		}
		k := min(b.room, len(dst))
		b.d.read(dst[:k])
		dst, b.room = dst[k:], b.room-k
	}
}

// readInto reads the whole block into the zero values at v.
func (b *block) readInto(p *Plan, v unsafe.Pointer) {
	d, size := b.d, p.rawSize()
	if p.keepsBytes() {
		b.read(bytesAt(v, b.count*size))
	} else if size > 0 {
		batch, x := max(1, scratchBytes/size), d.more()
		for i := 0; i < b.count && d.err == nil; i += batch {
			n := min(batch, b.count-i)
			if cap(x.scratch) < n*size {
				x.scratch = make([]byte, n*size)
			}
			b.read(x.scratch[:n*size])
			for j := range n {
				convert(p, x.scratch[j*size:][:size], unsafe.Add(v, (i+j)*p.Size))
			}
		}
	}
	d.require(b.room == 0 && b.chunks == 0)
}

func (d *decoder) bytes() []byte {
	b := d.openBlock(bytePlan)
	if !d.claim(b.count, 1) {
		return nil
	}
	data := make([]byte, b.count)
	b.readInto(bytePlan, unsafe.Pointer(unsafe.SliceData(data)))
	return data
}

func (d *decoder) text() string {
	switch c := d.peek(); {
	case isShortString(c) || c == msgpcode.Str8:
		b := d.take(d.bytesLen())
		return d.slab.text(b, len(d.in)-d.at)
	case d.portable == nil && isNumber(c):
		return string(d.farBlock(d.number()))
	}
	b := d.bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}
