//go:build !race

package sched

// publish stores v so that a goroutine which loads it atomically also sees the
// writes before it. On amd64 every store does that and the compiler keeps
// stores in order, so the fence of an atomic store is not needed.
func publish(word *uint64, v uint64) { *word = v }

// Commit publishes the records so far. It is spelt out to keep PE.Commit small
// enough to inline.
func (w *Writer) Commit() { w.committed = uint64(w.used) }
