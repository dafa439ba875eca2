package spin

import "unsafe"

// Relax goes between two looks. It keeps the processor from running ahead with
// more looks, which it would have to undo when the write comes, and leaves the
// core to its other thread meanwhile.
func Relax()

// claim prefetches n bytes for writing. It reads nothing, so it never faults.
func claim(at uintptr, n int)

// fetch is claim for reading.
//
//go:noescape
func fetch(at unsafe.Pointer, n int)

// Ticks returns the processor's count of time, in a third of the time that a clock takes. Its rate
// is unknown, and it may jump when the caller changes cores.
func Ticks() uint64
