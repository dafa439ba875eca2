package freelist

import "github.com/charmgo-hpc/charmgo/internal/base/raw"

const (
	keptSlices = 4096
	keptBytes  = 8 << 20

	// A copy may waste this many bytes beyond its own size, and no more, since it may live long.
	slack = 1 << 10
)

// Bytes makes copies in the memory of those that it was given back. It is empty when zero.
type Bytes struct {
	kept  [][]byte
	bytes int // in kept
}

// Clone returns a copy of b that is aligned to 8 bytes.
func (l *Bytes) Clone(b []byte) []byte {
	if last := len(l.kept) - 1; last >= 0 {
		room := l.kept[last]
		l.kept[last] = nil
		l.kept = l.kept[:last]
		l.bytes -= cap(room)
		if len(b) <= cap(room) && cap(room) <= 2*len(b)+slack {
			return append(room[:0], b...)
		}
	}
	const untiny = 16 // Go packs smaller allocations together
	room := make([]byte, max(len(b), untiny))
	copy(room, b) // directly after the make, so that it is not zeroed first
	return room[:len(b)]
}

// Put takes a slice whose memory, up to its capacity, nothing else uses.
func (l *Bytes) Put(b []byte) {
	if len(l.kept) < keptSlices && l.bytes+cap(b) <= keptBytes && raw.Address(b)%8 == 0 {
		l.kept = append(l.kept, b)
		l.bytes += cap(b)
	}
}
