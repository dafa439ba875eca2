package ring

import (
	"sync/atomic"
	"unsafe"
)

// Word returns the 8 bytes at mem[at:] as an atomic word. They are checked to lie
// within mem; the caller sees that they are aligned to 8.
func Word(mem []byte, at int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer((*[8]byte)(mem[at : at+8])))
}

// Address returns where mem starts, for a device or a peer. It is meaningful only
// for memory that does not move: mapped, pinned or on the heap.
func Address(mem []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem)))) }
