package sched

import (
	"testing"
	"time"
)

// Each case gives the count of ticks at a time, and how far the stopwatch may be from that time.
func TestAStopwatchStaysNearItsClock(t *testing.T) {
	const lap, laps = 100 * time.Nanosecond, 100_000
	for name, test := range map[string]struct {
		ticks        func(now time.Duration) uint64
		off          time.Duration
		mostReadings int
	}{
		"steady":       {func(now time.Duration) uint64 { return uint64(now) * 3 }, 1, laps / 50},
		"wrapping":     {func(now time.Duration) uint64 { return uint64(now-5*time.Millisecond) * 3 }, 1, laps / 50},
		"standing":     {func(time.Duration) uint64 { return 0 }, 0, laps},
		"jumping back": {func(now time.Duration) uint64 { return uint64(now%(3*time.Millisecond)) * 3 }, longestGuess, laps},
		"jumping on":   {func(now time.Duration) uint64 { return uint64(now*3 + now/time.Millisecond*1000) }, longestGuess, laps / 50},
	} {
		var now time.Duration
		readings := 0
		s := stopwatch{ticks: func() uint64 { return test.ticks(now) }, clock: func() time.Duration {
			readings++
			return now
		}}
		for range laps {
			now += lap
			if got := s.now(); (got - now).Abs() > test.off {
				t.Fatalf("%s: it shows %v at %v", name, got, now)
			}
		}
		if readings > test.mostReadings {
			t.Errorf("%s: %d laps took %d readings of the clock", name, laps, readings)
		}
	}
}
