package chare

import (
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// ErrDeadlock is in the error of a job that ended because nothing could run
// again. That error's text reports what waited.
var ErrDeadlock = sched.ErrDeadlock

// PanicError is in the error of a job that a panic has ended, in a method or in a
// function that the runtime has called. Its pointer is the error, and it has
// these fields:
//
//	Value any    // what was given to panic; errors.Is finds it too, if it is an error
//	Stack string // from the panic down to the program's outermost frame
type PanicError = sched.PanicError

// ExitError is the error of a job that [Ctx.Exit] has ended with a code other
// than 0. Its pointer is the error, and it has one field:
//
//	Code int
type ExitError = job.ExitError
