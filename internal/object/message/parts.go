package message

import "github.com/charmgo-hpc/charmgo/internal/data/codec"

// WordBytes is the alignment of a body and of its parts.
const WordBytes = 8

// Padded rounds n up to whole words.
func Padded(n int) int { return (n + WordBytes - 1) &^ (WordBytes - 1) }

// Pad appends zeros to b, up to whole words.
func Pad(b []byte) []byte {
	for len(b)%WordBytes != 0 {
		b = append(b, 0)
	}
	return b
}

// CutPart returns a part of n bytes, and the parts after it.
func CutPart(parts []byte, n int) (part, rest []byte) {
	return parts[:n:n], parts[min(Padded(n), len(parts)):]
}

// Pack appends the wire form of one of the runtime's own values to dst, whose length
// must be whole words.
func Pack[V any](p *Port, dst []byte, v *V) []byte {
	wire, err := codec.Append(codec.For[V](), dst, v)
	p.Must(err)
	return wire
}

// Unpack is the inverse of Pack. No bytes give the zero value.
func Unpack[V any](p *Port, wire []byte) (v V) {
	if len(wire) > 0 {
		p.Must(codec.Decode(codec.For[V](), wire, &v, false))
	}
	return v
}
