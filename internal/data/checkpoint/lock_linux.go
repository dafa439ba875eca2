package checkpoint

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The lock is a record lock, which shared file systems pass to their servers. It belongs to the
// open file, so it also keeps apart two jobs in one process. It lies beyond the file's text,
// because on SMB it would keep others from reading that.
func setLock(f *os.File, kind int16) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: 1 << 30, Len: 1})
}

func lockFile(f *os.File) error { return lockError(setLock(f, unix.F_WRLCK)) }

func unlockFile(f *os.File) { _ = setLock(f, unix.F_UNLCK) }

// kernelID is the same for processes that are sure to see each other's locks.
func kernelID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
