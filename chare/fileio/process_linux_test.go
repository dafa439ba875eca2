package fileio_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() {
	programs["copy"] = copyWithFewDescriptors
	programs["full"] = fillDisk
	programs["killed"] = dieWhileWriting
}

func must(c *ctx, err error) {
	if err != nil {
		c.Abort(err)
	}
}

func copyWithFewDescriptors() {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 48, Max: 48}); err != nil {
		panic(err)
	}
	chare.Main(onMembers(1000, func(c *ctx, _ int) {
		for range 30 { // which would use up the descriptors if a call kept one
			run, err := fileio.ReadSplit(c, os.Args[1], '\n')
			must(c, err)
			must(c, fileio.WriteOrdered(c, os.Args[1], bytes.ToUpper(run)))
		}
	}))
}

func TestOpenFilesFollowTheProcesses(t *testing.T) {
	var text strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&text, "line", i*i)
	}
	for i, transport := range jobtest.Transports() {
		path := fileWith(t, text.String())
		jobtest.Run(t, jobtest.Job{Program: "copy", Args: []string{"+p4", "++ppn", fmt.Sprint(1 + i%2), "+transport", transport, path}}).OK(t)
		expectOnly(t, path, strings.ToUpper(text.String()))
	}
}

func fillDisk() {
	path := filepath.Join(os.Args[1], "file")
	jobtest.MountSmallDisk(os.Args[1])
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		panic(err)
	}
	chare.Main(onMembers(20, func(c *ctx, _ int) {
		failure := fileio.WriteOrdered(c, path, make([]byte, jobtest.SmallDiskBytes/10))
		text, err := os.ReadFile(path)
		if all, _ := os.ReadDir(os.Args[1]); !errors.Is(failure, syscall.ENOSPC) || string(text) != "old" || len(all) != 1 {
			c.Abort(fmt.Errorf("after the error %w, the folder has %v, and the file %d bytes: %w", failure, all, len(text), err))
		}
	}))
}

func TestAFullDiskLeavesTheOldFile(t *testing.T) {
	jobtest.RunWithOwnMounts(t, "full", "+p2", t.TempDir())
}

// dieWhileWriting has the last process killed as soon as the new file has data, and again and again writes until then.
func dieWhileWriting() {
	chare.Main(onMembers(8, func(c *ctx, rank int) {
		if rank == 7 {
			go func() {
				for ; ; time.Sleep(50 * time.Microsecond) {
					drafts, _ := filepath.Glob(filepath.Join(filepath.Dir(os.Args[1]), ".fileio-*"))
					for _, draft := range drafts {
						if info, err := os.Stat(draft); err == nil && info.Size() > 0 {
							_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
						}
					}
				}
			}()
		}
		for {
			must(c, fileio.WriteOrdered(c, os.Args[1], bytes.Repeat([]byte("n"), 1<<20)))
		}
	}))
}

func TestAKillLeavesAWholeFile(t *testing.T) {
	path := fileWith(t, "old")
	jobtest.Run(t, jobtest.Job{Program: "killed", Args: []string{"+p2", path}}).Fails(t, "kill")
	if text, err := os.ReadFile(path); string(text) != "old" && string(text) != strings.Repeat("n", 8<<20) {
		t.Errorf("the file has %d bytes: %v", len(text), err)
	}
}

func TestAFileThatIsLongerThanItsSizeIsRefused(t *testing.T) {
	simulate(t, 3, func(c *ctx, _ int) {
		if run, err := fileio.ReadSplit(c, "/proc/self/status", '\n'); err == nil || !strings.Contains(err.Error(), "changed while it was read") {
			t.Errorf("got %q, %v", run, err)
		}
	})
}
