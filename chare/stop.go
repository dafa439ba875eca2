package chare

import "context"

// OnStop sends cb when the job is asked to stop: by SIGUSR1 or charmrun ++stop,
// or by SIGTERM under +grace. If that has already happened, it sends at once.
//
// Any [Checkpoint] after the request stops the job with exit code 75. The body
// may also just return. When the grace runs out, the job is ended as SIGTERM
// would have ended it.
//
// A resize is not a stop, and [Run] and [Start] take no signals. A pending OnStop
// does not hold off the report of a deadlock, and a checkpoint does not save it:
// call it again after a restart.
func OnStop(c *Ctx, cb Callback[None]) { c.services().Stopping.OnStop(c.core(), cb.raw) }

// Context returns a context for [Go] functions and other goroutines. It is
// cancelled in every process when the job is asked to stop, as for [OnStop], or
// ends.
func (c *Ctx) Context() context.Context { return c.core().Check().Job().Context() }
