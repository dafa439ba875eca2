package codec

import (
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Unmarshal is [msgpack.Unmarshal] for input that cannot be trusted. The library allocates whatever
// a length asks for and recurses without limit, so both are checked first.
func Unmarshal(b []byte, v any) error {
	r := input{in: b}
	if r.skip(0); r.err != nil {
		return r.err
	}
	if r.left() > 0 {
		return errTrailing
	}
	return msgpack.Unmarshal(b, v)
}

func (r *input) skip(depth int) {
	parts := uint64(0)
	switch c := r.peek(); {
	case !r.require(depth < 16):
	case isArray(c):
		parts = uint64(r.arrayLen())
	case isShortMap(c) || c == msgpcode.Map16 || c == msgpcode.Map32:
		parts = 2 * uint64(r.mapLen())
	case msgpcode.IsString(c) || msgpcode.IsBin(c):
		r.take(r.bytesLen())
	case c == msgpcode.Nil || c == msgpcode.False || c == msgpcode.True:
		r.take(1)
	case c == msgpcode.Float:
		r.take(1 + 4)
	case c == msgpcode.Double:
		r.take(1 + 8)
	case isNumber(c):
		r.unsigned()
	default:
		r.signed() // which refuses an extension
	}
	for ; parts > 0 && r.err == nil; parts-- {
		r.skip(depth + 1)
	}
}
