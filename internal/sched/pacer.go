package sched

import (
	"sync/atomic"
	"time"
)

const (
	// maxStride is the most steps between two services.
	maxStride = 1024
	// serviceInterval is the least time between two.
	serviceInterval = 2 * time.Microsecond
	// A busy PE doubles the time between its polls after each that finds nothing, this
	// many times.
	maxEmptyPolls = 3
)

// pacer decides when a busy PE stops for a service, in which it polls, fires timers
// and sends its batches. It counts steps, since reading the clock is dear, and fits
// their number to how long the last ones took.
type pacer struct {
	budget      int  // steps until the next service
	interrupted bool // an outbox was opened, or work came that may outrank what runs

	stride       int           // steps between services
	servedAt     time.Duration // 0 if the PE has been idle since
	pollInterval time.Duration // the time to aim for while polls find something
	emptyPolls   int

	_         padding
	attention atomic.Bool // asks for a service before the next step
	_         padding
}

func (c *pacer) init(pollInterval time.Duration) {
	c.stride = 1
	c.pollInterval = pollInterval
}

// Budget returns how many steps a loop may take before it gives the scheduler a
// turn. It may always take one.
func (c *pacer) Budget() int { return c.budget }

// Called reports whether a loop should give the scheduler its turn early.
func (c *pacer) Called() bool { return c.interrupted || c.attention.Load() }

// Spend counts n steps of a loop, and reports whether the scheduler's turn is due.
func (c *pacer) Spend(n int) (due bool) {
	c.budget -= n
	return c.budget <= 0 || c.Called()
}

// Attend makes the next Step poll and fire timers first. Any goroutine may call it.
func (c *pacer) Attend() { c.attention.Store(true) }

// countStep reports whether a service must come before this step.
func (c *pacer) countStep() bool {
	c.budget--
	return c.budget <= 0 || c.attention.Load()
}

// beginService comes before the poll, so that an Attend during it is not lost.
func (c *pacer) beginService() {
	if c.attention.Load() { // a load is cheaper than a store
		c.attention.Store(false)
	}
}

// polled notes whether a poll of the network found anything.
func (c *pacer) polled(found bool) {
	if found {
		c.emptyPolls = 0
	} else {
		c.emptyPolls = min(c.emptyPolls+1, maxEmptyPolls)
	}
}

// endService sets the number of steps until the next.
func (c *pacer) endService(now time.Duration) {
	if c.servedAt != 0 {
		goal := max(serviceInterval, c.pollInterval<<c.emptyPolls)
		steps, took := c.stride-max(c.budget, 0), max(now-c.servedAt, 1)
		fitting := int(min(time.Duration(steps)*goal/took, maxStride))
		c.stride = max(min(fitting, 2*c.stride), 1)
	}
	c.servedAt = now
	c.budget = c.stride
}

// wake follows an idle spell. What has just come runs before another poll, and the
// spell says nothing of how long steps take.
func (c *pacer) wake() {
	c.budget = c.stride + 1
	c.servedAt = 0
	c.emptyPolls = 0
}
