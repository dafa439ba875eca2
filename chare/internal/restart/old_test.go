//go:build fixture

package restart

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// The program as it was when it wrote testdata/v1. A new format version gets a new folder, and the
// old ones are never written again.

type tally struct {
	n    int
	mass float64
	heat float32
}

type roots struct {
	handles
	step int
}

type worker struct {
	base
	own []tally
}

func TestWriteFixture(t *testing.T) {
	check(t, charetest.Simulate(charetest.Config{PEs: 4, PEsPerNode: 2}, 1, midway("testdata/new", nil)))
}
