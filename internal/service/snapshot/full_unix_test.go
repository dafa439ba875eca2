//go:build unix

package snapshot_test

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() {
	programs["full"] = outgrow
	chare.Entry((*probe).Grow)
}

func (p *probe) Grow(_ *ctx, n int) { p.value = make([]byte, n) }

// outgrow has a write on its last PE fail part way, as on a full disk.
func outgrow() {
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
		panic(err)
	}
	overflow(os.Args[1], syscall.EFBIG)
}

// overflow saves 2 MiB where there is room for one.
func overflow(dir string, want syscall.Errno) {
	chare.Main(func(c *ctx) error {
		a := probes(c)
		if err := chare.Checkpoint(c, dir, a); err != nil {
			return err
		}
		before, _ := checkpoint.Verify(dir)
		chare.Send(c, a.At(3), (*probe).Grow, 2<<20)
		failure := chare.Checkpoint(c, dir, a)
		after, err := checkpoint.Verify(dir)
		if files, _ := os.ReadDir(dir); !errors.Is(failure, want) || err != nil || after.ID != before.ID || len(files) != 4 { // with the lock
			return fmt.Errorf("after the error %w, the folder has %v: %w", failure, files, err)
		}
		chare.Send(c, a.At(3), (*probe).Mend, none{})
		return chare.Checkpoint(c, dir, a)
	})
}

func TestAFailedWriteLeavesThePreviousCheckpoint(t *testing.T) {
	jobtest.Run(t, job("full", "+p2", "+transport", "tcp", t.TempDir())).OK(t)
}
