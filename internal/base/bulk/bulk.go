// Package bulk copies large slices.
package bulk

import "github.com/charmgo-hpc/charmgo/internal/base/ring"

const (
	line  = 64
	large = 4 << 10
)

// Copy is the built-in copy, but starts a large one on a cache line of dst. The
// runtime uses a string instruction wherever dst is aligned to 16, and into memory
// that another processor has read, that can have less than half its speed unless
// dst is aligned to 64. A payload after a header is not.
func Copy(dst, src []byte) int {
	n := min(len(dst), len(src))
	if n < large {
		return copy(dst, src)
	}
	// The head is read first and written last, so the slices may overlap.
	var head [line]byte
	skip := copy(head[:-ring.Address(dst)%line], src)
	copy(dst[skip:], src[skip:])
	copy(dst, head[:skip])
	return n
}
