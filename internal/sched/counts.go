package sched

// messageCounts is what quiescence adds up: a job is quiescent only when its PEs
// have received as many messages as they have sent.
type messageCounts struct{ sent, received, holds, releases uint64 }

// Hold keeps the job from being quiescent until the matching Release, which
// may be on another PE.
func (c *messageCounts) Hold() { c.holds++ }

// Release undoes a Hold.
func (c *messageCounts) Release() { c.releases++ }

// totals counts a Hold as a message sent, and a Release as one received.
func (c *messageCounts) totals() (sent, received uint64) {
	return c.sent + c.holds, c.received + c.releases
}

// uncountSent keeps quiescence from waiting for the message that was just sent. Its handler
// must call uncountReceived at once: one that was kept for later would count as received, and
// hide another in transit. So only the scheduler's own messages, which are never kept, use this.
func (c *messageCounts) uncountSent() { c.sent-- }

// uncountReceived is the other half of uncountSent, for the message being handled.
func (c *messageCounts) uncountReceived() { c.received-- }
