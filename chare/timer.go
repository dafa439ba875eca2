package chare

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Timer is a callback that will be sent once a time has passed, unless it is
// stopped. A checkpoint saves it with the time that it has left.
type Timer struct{ ref ident.Ref }

// NewTimer is [Ctx.After] with a handle.
func NewTimer(c *Ctx, d time.Duration, cb Callback[None]) Timer {
	return Timer{c.core().After(d, cb.raw)}
}

// Stop keeps the callback from being sent, unless it is already due, and the
// timer no longer holds off the report of a deadlock. Stopping twice, or late,
// does nothing.
//
// Stop does not wait. On another PE than the one that made the timer it sends
// an urgent message, so a timer that falls due before that arrives still fires.
func (t Timer) Stop(c *Ctx) { c.core().StopTimer(t.ref) }
