//go:build !amd64 || race

package sched

import "sync/atomic"

// publish stores v so that a goroutine which loads it atomically also sees the
// writes before it.
func publish(word *uint64, v uint64) { atomic.StoreUint64(word, v) }

// Commit publishes the records so far.
func (w *Writer) Commit() { atomic.StoreUint64(&w.committed, uint64(w.used)) }
