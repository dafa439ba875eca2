package sched

import "time"

// idleClock adds up the time that a PE has no work. It never reads the clock when work
// comes, which would add to every latency, so the end of each spell counts as busy.
type idleClock struct {
	timing    bool
	idleTime  time.Duration
	countedTo time.Duration // the last reading of the current spell
	clock     func() time.Duration
}

// TimeIdling turns on, for good, the accounting that BusyTime needs.
func (c *idleClock) TimeIdling() { c.timing = true }

// BusyTime returns the clock less the time that the PE has spent with no work since
// TimeIdling. Only differences matter. About a microsecond of each idle spell counts
// as busy.
func (c *idleClock) BusyTime() time.Duration { return c.clock() - c.idleTime }

func (c *idleClock) beginSpell() {
	if c.timing {
		c.countedTo = c.clock()
	}
}

// stillIdle notes that the current spell has lasted until now.
func (c *idleClock) stillIdle(now time.Duration) {
	if c.timing {
		c.idleTime += now - c.countedTo
		c.countedTo = now
	}
}
