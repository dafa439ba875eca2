//go:build unix

package fileio

import (
	"io/fs"
	"os"
	"syscall"
)

// takeOwners gives a file the owner and group of another, as far as it may. It reports whether the group is the same.
func takeOwners(path string, of fs.FileInfo) bool {
	owners, ok := of.Sys().(*syscall.Stat_t)
	return ok && (os.Chown(path, int(owners.Uid), int(owners.Gid)) == nil || os.Chown(path, -1, int(owners.Gid)) == nil)
}
