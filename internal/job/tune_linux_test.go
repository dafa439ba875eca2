package job

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHugePagesYieldToAMemoryLimit(t *testing.T) {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var old unix.Rlimit
		if err := unix.Getrlimit(resource, &old); err != nil {
			t.Fatal(err)
		}
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: min(old.Cur, 1<<60), Max: old.Max}); err != nil {
			t.Fatal(err)
		}
		if addressesAreFree() {
			t.Errorf("limit %d was ignored", resource)
		}
		if err := unix.Setrlimit(resource, &old); err != nil {
			t.Fatal(err)
		}
	}
}

func TestHugePagesYieldToAUsedHeap(t *testing.T) {
	const ballast = 32 << 20
	runtime.KeepAlive(make([]byte, 2*ballast))
	if heapIsFresh(ballast) || heapIsFresh(0) || !heapIsFresh(1<<30) {
		t.Error("a heap is fresh only if it was smaller than the ballast")
	}
}
