package sched

import (
	"slices"
	"testing"
	"time"
)

// pacedPE stands for a busy PE whose steps all take the same time.
type pacedPE struct {
	pacer
	now time.Duration
}

// untilService steps through the next service, and returns how long that took.
func (p *pacedPE) untilService(step time.Duration, found bool) time.Duration {
	start := p.now
	for {
		p.now += step
		if p.countStep() {
			p.beginService()
			p.polled(found)
			p.endService(p.now)
			return p.now - start
		}
	}
}

func (p *pacedPE) settledGap(step time.Duration, found bool) (gap time.Duration) {
	for range 20 {
		gap = p.untilService(step, found)
	}
	return gap
}

func TestServicesKeepTheirIntervalWhateverAStepTakes(t *testing.T) {
	for step, want := range map[time.Duration]time.Duration{
		time.Nanosecond:       maxStride * time.Nanosecond,
		10 * time.Nanosecond:  serviceInterval,
		500 * time.Nanosecond: serviceInterval,
		time.Second:           time.Second,
	} {
		var p pacedPE
		p.init(0)
		if got := p.settledGap(step, true); got != want {
			t.Errorf("with steps of %v, services came every %v, want %v", step, got, want)
		}
	}
}

func TestEmptyPollsBackOff(t *testing.T) {
	const interval, step = 10 * time.Microsecond, time.Microsecond
	var p pacedPE
	p.init(interval)
	p.settledGap(step, true)
	var gaps []time.Duration
	for _, found := range []bool{false, false, false, false, false, true, true} {
		gaps = append(gaps, p.untilService(step, found)/interval)
	}
	// Each gap follows from the poll before it.
	if want := []time.Duration{1, 2, 4, 8, 8, 8, 1}; !slices.Equal(gaps, want) {
		t.Errorf("the gaps were %d intervals, want %d", gaps, want)
	}
}

func TestAnIdleSpellLeavesTheStride(t *testing.T) {
	var p pacedPE
	p.init(0)
	p.settledGap(100, true)
	p.now += time.Hour
	p.wake()
	if got := p.untilService(100, true); got != serviceInterval+100 {
		t.Errorf("the first service came after %v", got)
	}
	if got := p.untilService(100, true); got != serviceInterval {
		t.Errorf("the second came after %v", got)
	}
}

func TestAttendBringsOneService(t *testing.T) {
	var p pacedPE
	p.init(0)
	p.settledGap(100, true)
	p.Attend()
	if !p.Called() || !p.Spend(1) || p.untilService(100, true) != 100 || p.Called() {
		t.Error("Attend must end a burst and bring the next service, which clears it")
	}
}
