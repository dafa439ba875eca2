package memfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// New returns a file of size zero bytes that only its user can open, and that
// vanishes with its last descriptor and mapping. It cannot shrink, so whoever has
// checked its size may map it without fear of a bus error.
func New(label string, size int64) (*os.File, error) {
	fd, err := unix.MemfdCreate(label, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), label)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	if err = errors.Join(err, f.Chmod(0o600), f.Truncate(size)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
