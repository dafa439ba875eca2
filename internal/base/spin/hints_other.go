//go:build !amd64

package spin

import "unsafe"

// Relax goes between two looks. It does nothing on this processor.
func Relax() {}

// Claim would start to fetch n bytes for writing.
func Claim(unsafe.Pointer, int) {}

// Fetch is Claim for reading.
func Fetch(unsafe.Pointer, int) {}
