package spin

import "unsafe"

// Relax goes between two looks. It keeps the processor from running ahead with
// more looks, which it would have to undo when the write comes, and leaves the
// core to its other thread meanwhile.
func Relax()

// Claim starts to fetch n bytes for writing, and does not wait. It never faults.
//
//go:noescape
func Claim(at unsafe.Pointer, n int)

// Fetch is Claim for reading.
//
//go:noescape
func Fetch(at unsafe.Pointer, n int)
