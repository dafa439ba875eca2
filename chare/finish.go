package chare

import "github.com/charmgo-hpc/charmgo/internal/service/finish"

// Finish calls start, then waits until all that start caused has ended, while the rest of the job
// goes on. It is quiescence for one piece of work, so two libraries can each wait for their own. The
// caller must be threaded, and start may wait.
//
// It covers each send, call, callback, broadcast, creation, Destroy, transfer and [Go] function that
// start begins, and so on through every method that those run, [AtSync] resumptions and [Iterate]
// steps included.
//
//   - A held message counts until it has run, and a waiting method until it returns.
//   - A value for a future or a channel is covered until it arrives. The method that it wakes stays
//     in whatever Finish it was in.
//   - A reduction's callback is covered only if all of the contributions are. A timer's is not.
//   - Calls nest, and any number may be under way. The inner one's work is also the outer one's.
func Finish(c *Ctx, start func()) {
	c.Span("Finish", func() { finish.Run(c.core(), start) })
}
