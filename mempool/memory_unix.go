//go:build unix

package mempool

import (
	"os"

	"golang.org/x/sys/unix"
)

func systemMemory(shared bool) memory {
	if shared {
		if m := sharedMemory(); m != nil {
			return m
		}
	}
	return anonymous{}
}

// anonymous maps slabs that are private to the process.
type anonymous struct{}

func (anonymous) acquire(size int) ([]byte, int64, error) {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return mem, -1, err
}

func (anonymous) release(mem []byte, _ int64) { unix.Munmap(mem) } //nolint:errcheck // fails only for what is not a mapping
func (anonymous) file() *os.File              { return nil }
