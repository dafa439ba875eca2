package codec

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Floats are moved as their bits, so that a signalling NaN stays one.

func (o *output) scalar(p *Plan, v unsafe.Pointer) {
	switch k := p.Type.Kind(); {
	case k == reflect.Bool && *(*bool)(v):
		o.code(msgpcode.True)
	case k == reflect.Bool:
		o.code(msgpcode.False)
	case k <= reflect.Int64:
		unused := 64 - 8*p.Size
		o.signed(int64(loadBits(v, p.Size)) << unused >> unused)
	case k <= reflect.Uintptr:
		o.unsigned(loadBits(v, p.Size))
	case k <= reflect.Float64:
		o.float(v, p.Size)
	default:
		o.arrayOf(2)
		o.float(v, p.Size/2)
		o.float(unsafe.Add(v, p.Size/2), p.Size/2)
	}
}

func (o *output) float(v unsafe.Pointer, size int) {
	if size == 4 {
		o.b = binary.BigEndian.AppendUint32(append(o.b, msgpcode.Float), *(*uint32)(v))
		return
	}
	o.b = binary.BigEndian.AppendUint64(append(o.b, msgpcode.Double), *(*uint64)(v))
}

func (r *input) scalar(p *Plan, v unsafe.Pointer) {
	unused := 64 - 8*p.Size
	switch k := p.Type.Kind(); {
	case k == reflect.Bool:
		c := r.code()
		*(*bool)(v) = r.require(c == msgpcode.True || c == msgpcode.False) && c == msgpcode.True
	case k <= reflect.Int64:
		n := r.signed()
		r.require(n<<unused>>unused == n)
		storeBits(v, p.Size, uint64(n))
	case k <= reflect.Uintptr:
		n := r.unsigned()
		r.require(n<<unused>>unused == n)
		storeBits(v, p.Size, n)
	case k <= reflect.Float64:
		r.float(v, p.Size)
	case r.arrayOf(2):
		r.float(v, p.Size/2)
		r.float(unsafe.Add(v, p.Size/2), p.Size/2)
	}
}

func (r *input) float(v unsafe.Pointer, size int) {
	code, order := msgpcode.Double, byte(3)
	if size == 4 {
		code, order = msgpcode.Float, 2
	}
	if r.require(r.code() == code) {
		storeBits(v, size, r.bigEndian(order))
	}
}

func loadBits(v unsafe.Pointer, size int) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(v))
	case 2:
		return uint64(*(*uint16)(v))
	case 4:
		return uint64(*(*uint32)(v))
	}
	return *(*uint64)(v)
}

func storeBits(v unsafe.Pointer, size int, bits uint64) {
	switch size {
	case 1:
		*(*uint8)(v) = uint8(bits)
	case 2:
		*(*uint16)(v) = uint16(bits)
	case 4:
		*(*uint32)(v) = uint32(bits)
	default:
		*(*uint64)(v) = bits
	}
}
