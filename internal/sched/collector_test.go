package sched

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestAPEGivesWayOnlyAtTheStartOfEachMarking(t *testing.T) {
	var m marking
	for i, look := range []struct {
		marks bool
		at    time.Duration
		young bool
	}{
		{false, 0, false},
		{true, time.Second, true},
		{true, time.Second + collectorsHeadStart - 1, true},
		{true, time.Second + collectorsHeadStart, false},
		{false, 2 * time.Second, false},
		{true, 3 * time.Second, true},
	} {
		if got := m.isYoung(look.marks, look.at); got != look.young {
			t.Errorf("look %d gave %v", i, got)
		}
	}
}

func TestTheCollectorsFlagIsSeenBothWays(t *testing.T) {
	var left atomic.Int64 // collections
	left.Store(100_000)
	defer left.Store(0)
	go func() {
		for left.Add(-1) > 0 {
			runtime.GC()
		}
	}()
	for _, want := range []bool{true, false} {
		for writeBarrier.enabled != want {
			if left.Load() <= 0 {
				t.Fatalf("it was never %v", want)
			}
			runtime.Gosched()
		}
	}
}
