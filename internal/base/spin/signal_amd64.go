//go:build !race

package spin

import (
	"sync/atomic"
	"unsafe"
)

// Signal is word.Store(v), for a word that another core watches and that shares
// a cache line with data just written. An atomic store here first waits for those
// writes, and the watcher takes the line back meanwhile. A plain one goes with
// them, in order, and the barrier follows on a line of this core's own.
func Signal(word *atomic.Uint64, v uint64) {
	*(*uint64)(unsafe.Pointer(word)) = v
	barrier()
}

// Signal32 is Signal for a shorter word.
func Signal32(word *atomic.Uint32, v uint32) {
	*(*uint32)(unsafe.Pointer(word)) = v
	barrier()
}

func barrier() {
	var own uint32
	atomic.StoreUint32(&own, 0)
}
