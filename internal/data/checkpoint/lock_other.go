//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package checkpoint

import (
	"errors"
	"os"
)

// On Windows an open file would keep the program from renaming or deleting its folder.

func lockFile(*os.File) error { return errors.ErrUnsupported }

func unlockFile(*os.File) {}

func kernelID() string { return "" }
