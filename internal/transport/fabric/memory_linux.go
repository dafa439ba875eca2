package fabric

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Address returns where b starts. It stays true only for memory that is mapped by
// Map or pinned by Pin: neither moves, nor is collected.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Pin keeps b in place until p is unpinned. Memory outside Go's heap is left alone.
func Pin(p *runtime.Pinner, b []byte) { p.Pin(unsafe.SliceData(b)) }

// Map returns n zeroed bytes outside Go's heap, aligned to a page.
func Map(n int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", n, err)
	}
	return b, nil
}

// Unmap undoes Map. It accepts nil.
func Unmap(b []byte) error {
	if b == nil {
		return nil
	}
	return unix.Munmap(b)
}
