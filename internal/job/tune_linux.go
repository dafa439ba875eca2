package job

import (
	"bytes"
	"math/bits"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// useHugePages has the heap after a new ballast backed by huge pages, on a kernel
// that gives them only when asked. Go never asks, and new memory then costs a
// fault for every 4 KiB. The advice outlives the slice that it is given on, and the
// heap fills from its low end.
func useHugePages(ballast int) {
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if bytes.Contains(mode, []byte("[madvise]")) && !strings.Contains(os.Getenv("GODEBUG"), "disablethp=1") &&
		addressesAreFree() && heapIsFresh(ballast) {
		_ = unix.Madvise(make([]byte, 4*ballast), unix.MADV_HUGEPAGE) // without them it is only slower
		debug.FreeOSMemory()
	}
}

// addressesAreFree reports whether memory that is never touched counts against no limit.
func addressesAreFree() bool {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
			return false
		}
	}
	overcommit, _ := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return bits.UintSize == 64 && !bytes.HasPrefix(overcommit, []byte("2"))
}

// heapIsFresh reports whether the ballast must be at the heap's end. Otherwise the next
// slice may start in used memory, and Go would touch all of it to zero it.
func heapIsFresh(ballast int) bool {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapSys < 2*uint64(ballast)
}
