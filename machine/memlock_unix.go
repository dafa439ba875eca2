//go:build linux || darwin

package machine

import (
	"os"

	"golang.org/x/sys/unix"
)

// lockLimit returns how many bytes the process may lock, or 0 for any number.
func lockLimit() int64 {
	var limit unix.Rlimit
	if os.Geteuid() == 0 || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= 1<<62 {
		return 0
	}
	return max(int64(limit.Cur), 2)
}
