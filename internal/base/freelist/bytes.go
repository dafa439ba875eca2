package freelist

import "github.com/charmgo-hpc/charmgo/internal/base/raw"

const (
	keptSlices = 4096
	keptBytes  = 8 << 20

	// A copy may waste this many bytes beyond its own size, and no more, since it may live long.
	slack = 1 << 10

	// Go packs smaller allocations together, and does not align them.
	untiny = 16
)

// Bytes makes copies in the memory of those that it was given back. It is empty when zero.
type Bytes struct {
	kept  [][]byte
	bytes int // in kept
}

// Clone returns a copy of b that is aligned to 8 bytes.
func (l *Bytes) Clone(b []byte) []byte {
	if room := l.reuse(len(b)); room != nil {
		copy(room, b)
		return room
	}
	room := make([]byte, max(len(b), untiny))
	copy(room, b) // directly after the make, so that it is not zeroed first
	return room[:len(b)]
}

// Take returns n bytes of any content that are aligned to 8.
func (l *Bytes) Take(n int) []byte {
	if room := l.reuse(n); room != nil {
		return room
	}
	return make([]byte, n, max(n, untiny))
}

// reuse returns nil unless the slice that was put last suits n bytes.
func (l *Bytes) reuse(n int) []byte {
	if last := len(l.kept) - 1; last >= 0 {
		room := l.kept[last]
		l.kept[last] = nil
		l.kept = l.kept[:last]
		l.bytes -= cap(room)
		if n <= cap(room) && cap(room) <= 2*n+slack {
			return room[:n]
		}
	}
	return nil
}

// Put takes a slice whose memory, up to its capacity, nothing else uses.
func (l *Bytes) Put(b []byte) {
	if len(l.kept) < keptSlices && l.bytes+cap(b) <= keptBytes && raw.Address(b)%8 == 0 {
		l.kept = append(l.kept, b)
		l.bytes += cap(b)
	}
}
