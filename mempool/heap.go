package mempool

import (
	"os"
	"unsafe"
)

// heap takes slabs from the Go heap. It looks at an address only to align it,
// which holds because heap objects do not move.
type heap struct{}

func (heap) acquire(size int) ([]byte, int64, error) {
	mem := make([]byte, size+alignment-1)
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(mem))) % alignment)
	return mem[skip : skip+size : skip+size], -1, nil
}

func (heap) release([]byte, int64) {}
func (heap) file() *os.File        { return nil }
