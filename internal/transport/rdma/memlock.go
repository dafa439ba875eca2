package rdma

import (
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
)

// Unlimited is the memlock limit of a process that has none.
const Unlimited = math.MaxInt64

// hasIPCLock reports whether this process has CAP_IPC_LOCK, which containers for RDMA
// are often given in place of a higher limit.
func hasIPCLock(root fs.FS) bool {
	const ipcLock = 1 << 14
	_, rest, _ := strings.Cut(read(root, "proc/self/status"), "\nCapEff:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	effective, _ := strconv.ParseUint(mask, 16, 64)
	return effective&ipcLock != 0
}

// MemlockError explains a registration that failed for want of lockable memory.
// need counts what the process holds already.
func MemlockError(limit, need int64, cause error) error {
	if limit == Unlimited {
		return fmt.Errorf("cannot register %d KiB, though the memlock limit (ulimit -l) is unlimited; the host or the adapter is out of memory: %w", kib(need), cause)
	}
	return fmt.Errorf("the memlock limit is %d KiB and this process needs %d KiB of registered memory: %s: %w", limit>>10, kib(need), raiseMemlock, cause)
}

const raiseMemlock = "raise it with `ulimit -l unlimited` (limits.conf, systemd's LimitMEMLOCK or docker's --ulimit memlock=-1 may cap it)"

func kib(n int64) int64 { return (n + 1023) >> 10 }
