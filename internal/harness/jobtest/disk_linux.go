package jobtest

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// SmallDiskBytes is the size of a disk from MountSmallDisk.
const SmallDiskBytes = 1 << 20

const codeNoMount = 77

// MountSmallDisk mounts a tmpfs on a folder, in a program of RunWithOwnMounts.
func MountSmallDisk(dir string) {
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", SmallDiskBytes)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(codeNoMount)
	}
}

// RunWithOwnMounts runs a program in one process, in a mount namespace that ends with it, and fails the test
// unless it succeeds. Where that cannot be done the test is skipped, except in CI.
func RunWithOwnMounts(t testing.TB, program string, args ...string) {
	t.Helper()
	private := func(args ...string) *exec.Cmd {
		cmd := exec.Command(Self(t), args...)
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
	cmd := private(args...)
	cmd.Env = append(os.Environ(), Env(program)...)
	result := Command(t, cmd).Wait()
	if result.Code == codeNoMount {
		unable("cannot mount a tmpfs:", result.Stderr)
	}
	result.OK(t)
}
