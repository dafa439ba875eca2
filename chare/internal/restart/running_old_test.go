//go:build fixture

package restart

import "testing"

func TestWriteRunningFixture(t *testing.T) {
	writeRunning(t, "testdata/new")
	readRunning(t, "testdata/new")
}
