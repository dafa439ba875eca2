package runtime_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/runtime"
)

// These measure the software's share of a latency; bench/onesided has the whole.

func BenchmarkPut(b *testing.B) {
	ok(attempt(1, func(pe *runtime.PE) {
		r, _, err := runtime.Allocate[uint64](pe, 1)
		ok(err)
		for src := make([]uint64, 1); b.Loop(); {
			r.Put(pe, 0, src).WaitLocal()
		}
	}))
}

func BenchmarkActiveMessage(b *testing.B) {
	ok(attempt(1, func(pe *runtime.PE) {
		var h runtime.Handler[int]
		h = runtime.NewHandler(pe, func(m runtime.Message[int]) {
			if m.Args > 0 {
				h.Send(runtime.ToPE(0), m.Args-1, nil)
			}
		})
		h.Send(runtime.ToPE(0), b.N, nil)
	}))
}
