//go:build !amd64 || race

package spin

import "sync/atomic"

// Signal stores v in a word that another core watches.
func Signal(word *atomic.Uint64, v uint64) { word.Store(v) }

// Signal32 is Signal for a shorter word.
func Signal32(word *atomic.Uint32, v uint32) { word.Store(v) }
