package codec

import (
	"bytes"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Unmarshal is [msgpack.Unmarshal] for input that cannot be trusted. The library allocates whatever
// a length asks for and recurses without limit, so both are checked first.
func Unmarshal(b []byte, v any) error {
	src := bytes.NewReader(b)
	d := decoder{in: src, mp: msgpack.NewDecoder(src)}
	if d.skip(src, 0); d.err != nil {
		return d.err
	}
	if src.Len() > 0 {
		return errTrailing
	}
	return msgpack.Unmarshal(b, v)
}

func (d *decoder) skip(src *bytes.Reader, depth int) {
	parts := 0
	switch c := d.peek(); {
	case !d.require(depth < 16 && !msgpcode.IsExt(c)):
	case isArray(c):
		parts = d.length(d.mp.DecodeArrayLen())
	case msgpcode.IsFixedMap(c) || c == msgpcode.Map16 || c == msgpcode.Map32:
		parts = 2 * d.length(d.mp.DecodeMapLen())
	case msgpcode.IsString(c) || msgpcode.IsBin(c):
		n := d.length(d.mp.DecodeBytesLen())
		if n > src.Len() {
			d.check(errShort)
		}
		_, err := src.Seek(int64(n), io.SeekCurrent)
		d.check(err)
	default:
		d.check(d.mp.Skip())
	}
	for ; parts > 0 && d.err == nil; parts-- {
		d.skip(src, depth+1)
	}
}
