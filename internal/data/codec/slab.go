package codec

import "unsafe"

// A slab is pointer-free memory from which a value's short strings and flat slices are cut, to save
// an allocation for each. No byte is handed out twice, and a slice gets no capacity beyond its
// length, so the parts are as separate as if each had its own. But a part that is kept keeps its slab.
type slab struct {
	base unsafe.Pointer
	free int // parts are cut from the end
}

const (
	slabBytes    = 512
	maxPartBytes = slabBytes / 2
	partAlign    = 8
)

// cut returns room for n > 0 bytes. rest is the most that later parts can take.
func (s *slab) cut(n, rest int) unsafe.Pointer {
	if n > s.free {
		size := min(alignUp(n+rest, partAlign), slabBytes)
		s.base, s.free = unsafe.Pointer(unsafe.SliceData(make([]byte, size))), size
	}
	s.free = (s.free - n) &^ ((n - 1) &^ n & (partAlign - 1)) // aligned as its size demands, as by the allocator
	return unsafe.Add(s.base, s.free)
}

// clone returns a copy of the bytes of flat values.
func (s *slab) clone(b []byte, rest int) unsafe.Pointer {
	switch n := len(b); {
	case n == 0:
		return unsafe.Pointer(&nothing)
	case n > maxPartBytes || n > s.free && rest == 0:
		return cloneFlat(b)
	}
	part := s.cut(len(b), rest)
	copy(bytesAt(part, len(b)), b)
	return part
}

func (s *slab) text(b []byte, rest int) string {
	if len(b) <= 1 {
		return string(b) // which does not allocate
	}
	return unsafe.String((*byte)(s.clone(b, rest)), len(b))
}
