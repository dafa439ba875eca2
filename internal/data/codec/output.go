package codec

import (
	"bufio"
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// output appends MessagePack's items to a buffer, each in its shortest form.
type output struct {
	b    []byte
	file *bufio.Writer // takes the buffer now and then; nil on the wire
	err  error
}

// spillBytes is how much gathers before it goes to a file. A block of that size passes straight through.
const spillBytes = 4 << 10

func (o *output) check(err error) {
	if err != nil && o.err == nil {
		o.err = err
	}
}

func (o *output) spill() {
	_, err := o.file.Write(o.b)
	o.check(err)
	o.b = o.b[:0]
}

func (o *output) write(b []byte) {
	if o.file == nil || len(b) < spillBytes {
		o.b = append(o.b, b...)
		return
	}
	o.spill()
	_, err := o.file.Write(b)
	o.check(err)
}

func (o *output) code(c byte) { o.b = append(o.b, c) }

func (o *output) null() { o.code(msgpcode.Nil) }

func (o *output) number(n int) { o.unsigned(uint64(n)) }

func (o *output) unsigned(n uint64) {
	switch {
	case n <= math.MaxInt8:
		o.code(byte(n))
	case n <= math.MaxUint32:
		o.sized(msgpcode.Uint8, int64(n))
	default:
		o.b = binary.BigEndian.AppendUint64(append(o.b, msgpcode.Uint64), n)
	}
}

func (o *output) signed(n int64) {
	switch {
	case n >= 0:
		o.unsigned(uint64(n))
	case n >= -32:
		o.code(byte(n))
	case n >= math.MinInt8:
		o.b = append(o.b, msgpcode.Int8, byte(n))
	case n >= math.MinInt16:
		o.b = binary.BigEndian.AppendUint16(append(o.b, msgpcode.Int16), uint16(n))
	case n >= math.MinInt32:
		o.b = binary.BigEndian.AppendUint32(append(o.b, msgpcode.Int32), uint32(n))
	default:
		o.b = binary.BigEndian.AppendUint64(append(o.b, msgpcode.Int64), uint64(n))
	}
}

// sized writes n after code8 or one of the two next codes, which are for 16 and 32 bits.
func (o *output) sized(code8 byte, n int64) {
	if n <= math.MaxUint8 {
		o.b = append(o.b, code8, byte(n))
		return
	}
	o.wide(code8+1, n)
}

// wide writes n after code16 or the next code, which is for 32 bits.
func (o *output) wide(code16 byte, n int64) {
	if n <= math.MaxUint16 {
		o.b = binary.BigEndian.AppendUint16(append(o.b, code16), uint16(n))
		return
	}
	o.b = binary.BigEndian.AppendUint32(append(o.b, code16+1), uint32(n))
}

// The counts below these lie in an item's first byte.
const (
	shortCounts  = 16
	shortStrings = 32
)

func (o *output) arrayOf(n int) {
	if n < shortCounts {
		o.code(msgpcode.FixedArrayLow | byte(n))
		return
	}
	o.wide(msgpcode.Array16, int64(n))
}

func (o *output) mapOf(n int) {
	if n < shortCounts {
		o.code(msgpcode.FixedMapLow | byte(n))
		return
	}
	o.wide(msgpcode.Map16, int64(n))
}

func (o *output) binOf(n int) { o.sized(msgpcode.Bin8, int64(n)) }

func (o *output) stringOf(n int) {
	if n < shortStrings {
		o.code(msgpcode.FixedStrLow | byte(n))
		return
	}
	o.sized(msgpcode.Str8, int64(n))
}
