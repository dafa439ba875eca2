package codec

import (
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A block is flat values as raw bytes: one bin, or an array of their count and as many bins as
// they need, since a bin holds less than 4 GiB.
var maxChunkBytes = 1 << 30

// scratchBytes is the piece in which blocks are converted.
const scratchBytes = 64 << 10

var bytePlan = &Plan{Flat: true, Size: 1, Type: reflect.TypeFor[byte](), kind: kindScalar}

func (e *encoder) block(p *Plan, v unsafe.Pointer, n int) {
	left, room := n*p.Size, 0
	if p.Size == 0 || left > maxChunkBytes {
		e.check(e.mp.EncodeArrayLen(1 + (left+maxChunkBytes-1)/maxChunkBytes))
		e.check(e.mp.EncodeUint(uint64(n)))
	} else {
		room = left
		e.check(e.mp.EncodeBytesLen(left))
	}
	write := func(b []byte) {
		for len(b) > 0 && e.err == nil {
			if room == 0 {
				room = min(left, maxChunkBytes)
				e.check(e.mp.EncodeBytesLen(room))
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
	if e.isFar(len(s)) {
		e.number(len(s))
		e.far = append(e.far, unsafe.Slice(unsafe.StringData(s), len(s)))
		return
	}
	if len(s) > maxChunkBytes {
		e.block(bytePlan, unsafe.Pointer(unsafe.StringData(s)), len(s))
		return
	}
	e.check(e.mp.EncodeString(s))
}

func (e *encoder) scalar(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Bool:
		e.check(e.mp.EncodeBool(v.Bool()))
	case v.CanInt():
		e.check(e.mp.EncodeInt(v.Int()))
	case v.CanUint():
		e.check(e.mp.EncodeUint(v.Uint()))
	case v.Kind() == reflect.Float32: // not through a float64, which would change a signalling NaN
		e.check(e.mp.EncodeFloat32(*(*float32)(v.Addr().UnsafePointer())))
	case v.CanFloat():
		e.check(e.mp.EncodeFloat64(v.Float()))
	default:
		e.check(e.mp.EncodeArrayLen(2))
		for _, half := range halves(v) {
			e.scalar(half)
		}
	}
}

// halves returns the real and imaginary parts of a complex number.
func halves(v reflect.Value) [2]reflect.Value {
	pair := reflect.TypeFor[[2]float64]()
	if v.Kind() == reflect.Complex64 {
		pair = reflect.TypeFor[[2]float32]()
	}
	v = reflect.NewAt(pair, v.Addr().UnsafePointer()).Elem()
	return [2]reflect.Value{v.Index(0), v.Index(1)}
}

func (d *decoder) scalar(v reflect.Value) {
	var err error
	switch at := v.Addr().UnsafePointer(); {
	case v.Kind() == reflect.Bool:
		*(*bool)(at), err = d.mp.DecodeBool()
	case v.CanInt():
		var n int64
		n, err = d.mp.DecodeInt64()
		d.require(!v.OverflowInt(n))
		v.SetInt(n)
	case v.CanUint():
		var n uint64
		n, err = d.mp.DecodeUint64()
		d.require(!v.OverflowUint(n))
		v.SetUint(n)
	case v.Kind() == reflect.Float32:
		*(*float32)(at), err = d.mp.DecodeFloat32()
	case v.CanFloat():
		*(*float64)(at), err = d.mp.DecodeFloat64()
	case d.arrayOf(2):
		for _, half := range halves(v) {
			d.scalar(half)
		}
	}
	d.check(err)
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

func (d *decoder) openBlock(p *Plan) block {
	b, size := block{d: d}, p.rawSize()
	if isArray(d.peek()) {
		b.chunks = d.length(d.mp.DecodeArrayLen()) - 1
		b.count = d.number()
	} else if b.room = d.length(d.mp.DecodeBytesLen()); d.require(size > 0 && b.room%size == 0) {
		b.count = b.room / size
	}
	return b
}

func (b *block) read(dst []byte) {
	for len(dst) > 0 && b.d.err == nil {
		if b.room == 0 {
			b.chunks--
			b.d.require(b.chunks >= 0 && msgpcode.IsBin(b.d.peek()))
			b.room = b.d.length(b.d.mp.DecodeBytesLen())
		}
		k := min(b.room, len(dst))
		b.d.read(dst[:k])
		dst, b.room = dst[k:], b.room-k
	}
}

// readInto reads the whole block into the zero values at v.
func (b *block) readInto(p *Plan, v unsafe.Pointer) {
	d, size := b.d, p.rawSize()
	if p.saved == nil || p.saved.same {
		b.read(bytesAt(v, b.count*size))
	} else if size > 0 {
		batch := max(1, scratchBytes/size)
		for i := 0; i < b.count && d.err == nil; i += batch {
			n := min(batch, b.count-i)
			if cap(d.scratch) < n*size {
				d.scratch = make([]byte, n*size)
			}
			b.read(d.scratch[:n*size])
			for j := range n {
				convert(p, d.scratch[j*size:][:size], unsafe.Add(v, (i+j)*p.Size))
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
	if d.portable == nil && isNumber(d.peek()) {
		return string(d.farBlock(d.number()))
	}
	b := d.bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}
