package sched

import "time"

// idleClock adds up the time that a PE has no work. It never reads the clock when work
// comes, which would add to every latency, so the end of each spell counts as busy.
type idleClock struct {
	tell      func(busy time.Duration) // nil until TimeIdling
	idleTime  time.Duration
	countedTo time.Duration // the last reading of the current spell
	stopwatch stopwatch
}

// TimeIdling turns on, for good, the accounting that BusyTime needs. tell is given that time
// between steps, whenever the PE has read the clock anyway: at each service, and when it runs
// out of work.
func (c *idleClock) TimeIdling(tell func(busy time.Duration)) { c.tell = tell }

// BusyTime returns the clock less the time that the PE has spent with no work since
// TimeIdling. Only differences matter. About a microsecond of each idle spell counts
// as busy.
func (c *idleClock) BusyTime() time.Duration { return c.stopwatch.now() - c.idleTime }

func (c *idleClock) beginSpell() {
	if c.tell != nil {
		c.countedTo = c.stopwatch.clock()
		c.stillBusy(c.countedTo)
	}
}

// stillBusy passes on a reading of the clock between two steps.
func (c *idleClock) stillBusy(now time.Duration) {
	if c.tell != nil {
		c.tell(now - c.idleTime)
	}
}

// stillIdle notes that the current spell has lasted until now.
func (c *idleClock) stillIdle(now time.Duration) {
	if c.tell != nil {
		c.idleTime += now - c.countedTo
		c.countedTo = now
	}
}
