//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package checkpoint

import (
	"os"
	"syscall"
)

func lockFile(f *os.File) error {
	return lockError(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB))
}

func unlockFile(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }

// kernelID is the same for processes that see each other's locks.
func kernelID() string {
	host, _ := os.Hostname()
	return host
}
