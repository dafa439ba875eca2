//go:build !race

package machine

// release is a plain store: this processor orders it after all earlier loads and
// stores, and the compiler moves none of them across a call.
//
//go:noinline
func release(word *uint32) { *word = 0 }
