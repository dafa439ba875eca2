package sched

// messageCounts is what quiescence adds up: a job is quiescent only when its PEs
// have received as many messages as they have sent.
type messageCounts struct{ sent, received uint64 }

// Hold keeps the job from being quiescent until the matching Release, which
// may be on another PE.
func (c *messageCounts) Hold() { c.sent++ }

// Release undoes a Hold.
func (c *messageCounts) Release() { c.received++ }

// UncountSent keeps quiescence from waiting for the message that was just sent.
// Its handler must call UncountReceived.
func (c *messageCounts) UncountSent() { c.sent-- }

// UncountReceived is the other half of UncountSent, for the message being handled.
func (c *messageCounts) UncountReceived() { c.received-- }
