package sched

import (
	"time"
	_ "unsafe" // for go:linkname
)

// Where every CPU has a busy PE, the collector's threads wait milliseconds for one. Meanwhile each
// write of a pointer pays its barrier. So when marking begins, PEs offer their CPUs for as long as
// a small heap needs.
const collectorsHeadStart = 2 * time.Millisecond

// writeBarrier is enabled while Go's collector marks. The runtime promises to keep its name and type.
//
//go:linkname writeBarrier runtime.writeBarrier
var writeBarrier struct {
	enabled bool
	_       [3]byte
	_       uint64
}

// marking is what a PE has seen of the collector.
type marking struct {
	seen  bool // at the last service
	since time.Duration
}

// isYoung notes whether the collector marks now, and reports whether it has only just begun.
func (m *marking) isYoung(marks bool, now time.Duration) bool {
	if marks && !m.seen {
		m.since = now
	}
	m.seen = marks
	return marks && now-m.since < collectorsHeadStart
}
