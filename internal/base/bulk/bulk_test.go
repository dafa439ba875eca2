package bulk

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCopyIsCopy(t *testing.T) {
	mem := make([]byte, 3*large)
	for i := range mem {
		mem[i] = byte(i % 251)
	}
	rapid.Check(t, func(t *rapid.T) {
		place := rapid.IntRange(0, len(mem))
		to, from := place.Draw(t, "to"), place.Draw(t, "from")
		got, want := slices.Clone(mem), slices.Clone(mem)
		if Copy(got[to:], got[from:]) != copy(want[to:], want[from:]) || !bytes.Equal(got, want) {
			t.Fatal("the results differ")
		}
	})
}
