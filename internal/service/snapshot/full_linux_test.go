package snapshot_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() { programs["tmpfs"] = fillTmpfs }

func fillTmpfs() {
	jobtest.MountSmallDisk(os.Args[1])
	overflow(os.Args[1], syscall.ENOSPC)
}

func TestAFullDiskLeavesThePreviousCheckpoint(t *testing.T) {
	jobtest.RunWithOwnMounts(t, "tmpfs", "+p2", t.TempDir())
}
