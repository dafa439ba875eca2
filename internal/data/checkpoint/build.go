package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"runtime"
	"sync"
	"time"
)

// Build returns a hash of the running program's binary, or "" if that cannot be read.
func Build() string { return build() }

var started = time.Now()

var build = sync.OnceValue(func() string {
	f, err := openSelf()
	if err != nil {
		return ""
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
})

// openSelf never opens a binary that has replaced the running one.
func openSelf() (*os.File, error) {
	if runtime.GOOS == "linux" {
		return os.Open("/proc/self/exe")
	}
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || info.ModTime().After(started) {
		return nil, os.ErrNotExist
	}
	return os.Open(path)
}
