package job

import (
	"bytes"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// useHugePages has the next n bytes of Go's heap backed by huge pages, on a kernel
// that gives them only when asked. Go never asks, and new memory then costs a
// fault for every 4 KiB. The advice outlives the slice that it is given on, and the
// heap fills from its low end.
func useHugePages(n int) {
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if n == 0 || !bytes.Contains(mode, []byte("[madvise]")) || strings.Contains(os.Getenv("GODEBUG"), "disablethp=1") {
		return
	}
	_ = unix.Madvise(make([]byte, n), unix.MADV_HUGEPAGE) // without them it is only slower
	debug.FreeOSMemory()
}
