// Package order puts an array's broadcasts in one order.
//
// The array's root numbers them, taking each sender's in the order sent. Every
// PE keeps the numbered ones in a log, and each element has a cursor into that
// log which moves with it. So an element runs each broadcast once, wherever it
// is when the broadcast arrives.
package order

import (
	"iter"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
)

// Resequencer turns numbered items that arrive in any order into a sequence.
// The zero value expects number 0.
type Resequencer[T any] struct {
	Next  uint64
	early map[uint64]T
}

// Add takes item n, and calls emit for each item that is now in turn.
func (r *Resequencer[T]) Add(n uint64, item T, emit func(T)) {
	if n != r.Next {
		if r.early == nil {
			r.early = map[uint64]T{}
		}
		r.early[n] = item
		return
	}
	for more := true; more; {
		r.Next++
		emit(item)
		if len(r.early) == 0 {
			r.early = nil // a map never shrinks
			return
		}
		item, more = r.early[r.Next]
		delete(r.early, r.Next)
	}
}

// Early yields the items that wait for their turn, in order.
func (r *Resequencer[T]) Early() iter.Seq2[uint64, T] { return mapx.Sorted(r.early) }

// Log is the numbered entries that some element may still need.
type Log[T any] struct {
	first   uint64
	entries deque.Deque[T]
	input   Resequencer[T]
}

// StartAt makes an empty log expect entry n.
func (l *Log[T]) StartAt(n uint64) { l.first, l.input.Next = n, n }

// First returns the number of the oldest entry kept.
func (l *Log[T]) First() uint64 { return l.first }

// End returns the number of the first entry that has not arrived.
func (l *Log[T]) End() uint64 { return l.input.Next }

// At returns entry n, from First up to End. It is valid until the log changes.
func (l *Log[T]) At(n uint64) *T { return l.entries.Ref(int(n - l.first)) }

// Add takes entry n. The entries that became readable are those from the old
// End to the new.
func (l *Log[T]) Add(n uint64, entry T) { l.input.Add(n, entry, l.entries.PushBack) }

// Trim drops the entries before n, which must not be past End.
func (l *Log[T]) Trim(n uint64) {
	for ; l.first < n; l.first++ {
		l.entries.PopFront()
	}
}
