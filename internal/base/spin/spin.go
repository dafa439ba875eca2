// Package spin helps loops that watch memory which another core will write.
package spin

import "unsafe"

// Claim starts to fetch the memory of s for writing, and does not wait.
func Claim[T any](s []T) {
	claim(uintptr(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// ClaimFirst is Claim for the first n bytes of *v.
func ClaimFirst[T any](v *T, n int) { claim(uintptr(unsafe.Pointer(v)), n) }

// ClaimAt is Claim for n bytes at any address, even one that no pointer may hold.
func ClaimAt(at uintptr, n int) { claim(at, n) }

// Fetch is Claim for reading.
func Fetch[T any](s []T) { fetch(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0]))) }
