// Package spin helps loops that watch memory which another core will write.
package spin

import "unsafe"

// Claim starts to fetch the memory of s for writing, and does not wait.
func Claim[T any](s []T) { claim(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0]))) }

// Fetch is Claim for reading.
func Fetch[T any](s []T) { fetch(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0]))) }
