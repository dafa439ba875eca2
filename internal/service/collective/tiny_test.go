package collective

import (
	"math"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
)

// With a 32-bit int, an Alltoall of 2 MB among 32 members gets there.
func TestValuesWhoseBytesOverflowAreNotTiny(t *testing.T) {
	s := &Service{largeBytes: 4 << 10}
	if s.isTiny(&codec.Plan{Flat: true, Size: math.MaxInt/992 + 1}, 992) {
		t.Error("they are")
	}
	if !s.isTiny(&codec.Plan{Flat: true, Size: 1}, 992) {
		t.Error("nor are single bytes")
	}
}
