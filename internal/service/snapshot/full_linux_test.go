package snapshot_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

const codeNoMount = 77

func init() { programs["tmpfs"] = fillTmpfs }

func fillTmpfs() {
	dir := os.Args[1]
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(codeNoMount)
	}
	overflow(dir, syscall.ENOSPC)
}

// The disk is a small tmpfs in a mount namespace that ends with the job.
func TestAFullDiskLeavesThePreviousCheckpoint(t *testing.T) {
	private := func(args ...string) *exec.Cmd {
		cmd := exec.Command(jobtest.Self(t), args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd
	}
	unable := t.Skip
	if os.Getenv("CI") != "" {
		unable = t.Fatal
	}
	if err := private("-test.list", "^$").Run(); err != nil {
		unable("no private mount namespace:", err)
	}
	cmd := private("+p2", t.TempDir())
	cmd.Env = append(os.Environ(), jobtest.Env("tmpfs")...)
	result := jobtest.Command(t, cmd).Wait()
	if result.Code == codeNoMount {
		unable("cannot mount a tmpfs:", result.Stderr)
	}
	result.OK(t)
}
