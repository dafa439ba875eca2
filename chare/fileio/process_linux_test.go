package fileio_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
	programs["replaced"] = readWhileReplaced
	programs["owners"] = writeAsAUser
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

// readWhileReplaced reads a file that two others of its size and time take turns at replacing.
func readWhileReplaced() {
	path, when := os.Args[1], time.Unix(1e9, 0)
	chare.Main(onMembers(4, func(c *ctx, rank int) {
		if rank == 0 {
			go func() {
				for i := 0; ; i++ {
					_ = errors.Join(os.WriteFile(path+"+", bytes.Repeat([]byte{'a' + byte(i%26), '\n'}, 4), 0o600), os.Chtimes(path+"+", when, when), os.Rename(path+"+", path))
					time.Sleep(100 * time.Microsecond)
				}
			}()
		}
		for range 500 {
			run, err := fileio.ReadSplit(c, path, '\n')
			if runs := chare.Allgather(c, string(run)); err == nil && len(slices.Compact(runs)) > 1 {
				c.Abort(fmt.Errorf("the runs %q are of several files", runs))
			}
		}
	}))
}

func TestRunsAreNeverOfSeveralFiles(t *testing.T) {
	jobtest.Run(t, jobtest.Job{Program: "replaced", Args: []string{"+p2", fileWith(t, "0\n0\n0\n0\n")}}).OK(t)
}

const user, usersGroup, otherGroup = 54321, 54322, 54323

// writeAsAUser writes files in a folder with a umask that leaves no right to write. If it can, it first becomes another user.
func writeAsAUser() {
	write := func(c *ctx, name string, want error) {
		if err := fileio.WriteOrdered(c, filepath.Join(os.Args[1], name), []byte("new")); !errors.Is(err, want) {
			c.Abort(fmt.Errorf("%s: got %w, want %w", name, err, want))
		}
	}
	chare.Main(onMembers(1, func(c *ctx, _ int) {
		syscall.Umask(0o277)
		write(c, "by root", nil)
		if os.Getuid() == 0 {
			must(c, errors.Join(syscall.Setgroups([]int{usersGroup}), syscall.Setgid(user), syscall.Setuid(user)))
		}
		write(c, "read-only", fs.ErrPermission)
		for _, name := range []string{"new", "shared", "of another group"} {
			write(c, name, nil)
		}
	}))
}

func TestTheNewFileIsNoMoreOpenThanTheOld(t *testing.T) {
	dir := t.TempDir()
	check(t, errors.Join(os.Chmod(dir, 0o777), os.Chmod(filepath.Dir(dir), 0o755)))
	type rights struct {
		mode     fs.FileMode
		uid, gid int
	}
	files := map[string][2]rights{ // before and after
		"by root":          {{0o640, user, otherGroup}, {0o640, user, otherGroup}},
		"read-only":        {{0o444, user, user}, {0o444, user, user}},
		"shared":           {{0o660, 0, usersGroup}, {0o660, user, usersGroup}},
		"of another group": {{0o664, user, otherGroup}, {0o644, user, user}},
	}
	isRoot := os.Getuid() == 0
	for name, each := range files {
		path := filepath.Join(dir, name)
		check(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, each[0].mode)))
		if isRoot {
			check(t, os.Chown(path, each[0].uid, each[0].gid))
		}
	}
	jobtest.Run(t, jobtest.Job{Program: "owners", Args: []string{"+p1", dir}}).OK(t)
	files["new"] = [2]rights{{mode: 0o400}, {0o400, user, user}}
	for name, each := range files {
		var info syscall.Stat_t
		check(t, syscall.Stat(filepath.Join(dir, name), &info))
		got, want := rights{fs.FileMode(info.Mode).Perm(), int(info.Uid), int(info.Gid)}, each[1]
		if !isRoot {
			want = rights{each[0].mode, got.uid, got.gid}
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestAPipeIsNotReplaced(t *testing.T) {
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	defer w.Close()
	simulate(t, 2, func(c *ctx, _ int) {
		if err := fileio.WriteOrdered(c, fmt.Sprint("/dev/fd/", w.Fd()), nil); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFileThatIsLongerThanItsSizeIsRefused(t *testing.T) {
	simulate(t, 3, func(c *ctx, _ int) {
		if run, err := fileio.ReadSplit(c, "/proc/self/status", '\n'); err == nil || !strings.Contains(err.Error(), "changed while it was read") {
			t.Errorf("got %q, %v", run, err)
		}
	})
}
