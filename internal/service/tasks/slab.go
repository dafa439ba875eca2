package tasks

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

const slabBytes = 4 << 10

// slab is memory for small inputs and results, so that each need not be allocated.
type slab struct{ free []byte }

func (s *slab) clone(wire []byte) []byte {
	size := message.Padded(len(wire))
	if size > slabBytes/8 {
		return bytes.Clone(wire)
	}
	if size > len(s.free) {
		s.free = make([]byte, slabBytes)
	}
	n := copy(s.free, wire)
	clone := s.free[:n:n]
	s.free = s.free[size:]
	return clone
}
