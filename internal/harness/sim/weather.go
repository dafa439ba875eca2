package sim

import (
	"math/rand/v2"
	"time"
)

const (
	latency  = time.Microsecond
	stepCost = 100 * time.Nanosecond
)

// weather draws the delays of a run. Each seed has a climate of its own, since
// some bugs need a calm run with one late message and others need a storm.
type weather struct {
	*rand.Rand
	steady    bool
	jitter    time.Duration
	lateOneIn int
	slowPE    int // takes long over each step, and gets its messages late
}

func newWeather(cfg Config) weather {
	w := weather{Rand: rand.New(rand.NewPCG(cfg.Seed, 0x636861726d)), steady: cfg.Steady}
	w.jitter = latency << w.IntN(8)
	w.lateOneIn = 4 << w.IntN(8)
	w.slowPE = w.IntN(2 * cfg.Nodes * cfg.PPN)
	return w
}

// origin returns where counters start: often just below 2^31 or 2^32.
func (w *weather) origin() uint64 {
	if w.steady {
		return 0
	}
	return [...]uint64{0, 1<<31 - 3, 1<<32 - 3}[w.IntN(3)]
}

func (w *weather) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

func (w *weather) delay(to int) time.Duration {
	switch {
	case w.steady:
		return latency
	case w.IntN(w.lateOneIn) == 0:
		return w.upTo(latency << (4 + w.IntN(9)))
	case to == w.slowPE:
		return w.upTo(8 * w.jitter)
	}
	return w.upTo(w.jitter)
}

func (w *weather) step(pe int) time.Duration {
	switch {
	case w.steady:
		return stepCost
	case pe == w.slowPE:
		return 1 + w.upTo(64*stepCost)
	}
	return 1 + w.upTo(4*stepCost)
}

func (w *weather) tick() time.Duration {
	if w.steady {
		return 1
	}
	return 1 + w.upTo(50)
}
