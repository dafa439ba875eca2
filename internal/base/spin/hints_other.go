//go:build !amd64

package spin

import "unsafe"

// Relax goes between two looks. It does nothing on this processor.
func Relax() {}

func claim(uintptr, int)        {}
func fetch(unsafe.Pointer, int) {}

// Ticks returns the processor's count of time. On this processor it stands still.
func Ticks() uint64 { return 0 }
