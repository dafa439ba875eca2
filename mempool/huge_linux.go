package mempool

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// adviseHuge asks for huge pages for a large slab, which otherwise costs a fault for each 4 KiB
// of its first message. Go's own switch turns that off.
func adviseHuge(mem []byte) {
	if len(mem) >= 4<<20 && !strings.Contains(os.Getenv("GODEBUG"), "disablethp=1") {
		_ = unix.Madvise(mem, unix.MADV_HUGEPAGE) // without them it is only slower
	}
}
