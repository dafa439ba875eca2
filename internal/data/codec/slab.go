package codec

import (
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// A slab is pointer-free memory from which a value's short strings and flat slices are cut, to save
// an allocation for each. No byte is handed out twice, and a slice gets no capacity beyond its
// length, so the parts are as separate as if each had its own. But a part that is kept keeps its slab.
type slab struct {
	base unsafe.Pointer
	free int // parts are cut from the end

	fewParts bool // whether each part gets an allocation of its own instead
}

const (
	slabBytes    = 512
	maxPartBytes = slabBytes / 2
	partAlign    = 8
)

// cut returns room for n bytes, which must be from 1 to s.free.
func (s *slab) cut(n int) unsafe.Pointer {
	s.free = (s.free - n) &^ ((n - 1) &^ n & (partAlign - 1)) // aligned as its size demands, as by the allocator
	return unsafe.Add(s.base, s.free)
}

// clone returns a copy of the bytes of flat values. rest is the most that later parts can take.
func (s *slab) clone(b []byte, rest int) unsafe.Pointer {
	n := len(b)
	if n == 0 {
		return unsafe.Pointer(&nothing)
	}
	if n > s.free {
		if n > maxPartBytes || s.fewParts || rest == 0 {
			return cloneFlat(b)
		}
		s.free = min(alignUp(n+rest, partAlign), slabBytes)
		s.base = unsafe.Pointer(unsafe.SliceData(make([]byte, s.free)))
		spin.ClaimAt(uintptr(s.base)+uintptr(2*s.free), s.free) // new memory is cold, and Go hands it out in order
	}
	part := s.cut(n)
	copy(bytesAt(part, n), b)
	return part
}

func (s *slab) text(b []byte, rest int) string { return stringAt(s.clone(b, rest), len(b)) }
