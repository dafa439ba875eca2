//go:build fixture

package restart

import "testing"

// The program as it was when it wrote the folders of testdata. A new format version gets a new
// folder, and the old ones are never written again.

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
	writeSecond(t, "testdata/new")
	readSecond(t, "testdata/new")
}
