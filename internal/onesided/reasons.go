package onesided

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// reasons says why the engine keeps the job from being quiescent.
func (e *Engine) reasons() []sched.Reason {
	if e.pending == 0 {
		return nil
	}
	return []sched.Reason{{Topic: "transfers", Text: fmt.Sprintf("one-sided transfers are unfinished, %d in all", e.pending)}}
}
