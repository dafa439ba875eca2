package chare

import (
	"log/slog"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// None is the argument of an entry that needs none.
type None = struct{}

// Config describes a job for [Run] or [Start].
type Config struct {
	PEs  int      // 0 for one per usable CPU
	Args []string // runtime options, such as "+balancer", "refine"
}

// Main runs the job, then exits the process.
//
// Every process runs main up to Main. The body runs once, threaded, on PE 0.
// The job ends when it returns: with code 0 for nil, and otherwise with the
// error on stderr and code 1. Runtime options such as +p4 are gone from os.Args
// before main starts.
func Main(body func(c *Ctx) error) { job.Main(app(body)) }

// Run is like [Main], inside this process, for tests and embedding. It never
// exits the process, and several may run at once. A panic, a Goexit, an abort,
// a deadlock or a non-zero [Ctx.Exit] becomes its error. errors.Is finds
// [ErrDeadlock], the body's error and the one given to [Ctx.Abort] in that, and
// errors.As a [PanicError] or an [ExitError].
//
// Run ignores the options on the command line, takes no signals, and does not
// join a launcher's job. It refuses to be one of charmrun's several processes in
// a program that has no Main. It works in a bubble of testing/synctest, on the
// bubble's clock.
func Run(cfg Config, body func(c *Ctx) error) error { return job.Run(cfg.PEs, cfg.Args, app(body)) }

func app(body func(c *Ctx) error) job.App {
	return assembly.App(func(c *object.Context) error { return body((*Ctx)(c)) })
}

// Ctx is a running method's link to the runtime. It is valid on that method's
// goroutine until the method returns. A use on another goroutine may get a
// warning, and two goroutines that are seen to use it at once end the job. Build
// with -race to see them all.
type Ctx object.Context

func (c *Ctx) core() *object.Context { return (*object.Context)(c) }

// services, chare and sched are for a Ctx that is in its method, and end the job otherwise.

func (c *Ctx) services() *assembly.Services { return assembly.Of(c.core()) }

func (c *Ctx) chare() *object.Chare {
	c.core().Check()
	return c.core().Chare()
}

func (c *Ctx) sched() *sched.PE { return c.core().Check().Sched() }

// PE returns the number of the PE that the method runs on.
func (c *Ctx) PE() int { return c.sched().ID() }

// NumPEs returns the number of PEs in the job.
func (c *Ctx) NumPEs() int { return c.sched().Node().NumPEs() }

// Node returns the number of the process that the method runs in.
func (c *Ctx) Node() int { return c.sched().Node().Config().Rank }

// NumNodes returns the number of processes in the job.
func (c *Ctx) NumNodes() int { return c.sched().Node().Config().Nodes }

// Index returns the index of the running array element. For a member of a group
// it is the PE or the node.
func (c *Ctx) Index() Index { return c.core().Index() }

// Exit ends the job with an exit code, from any PE. It does not return.
func (c *Ctx) Exit(code int) { c.sched().Exit(code) }

// Abort ends the job with err and a non-zero code. It does not return.
func (c *Ctx) Abort(err error) { c.core().Abort(err) }

// Log returns a logger tagged with the PE and the chare. +log-level says what
// it prints.
func (c *Ctx) Log() *zerolog.Logger { return c.core().Log() }

// Slog is [Ctx.Log] for log/slog.
func (c *Ctx) Slog() *slog.Logger { return slog.New(job.NewSlogHandler(*c.Log())) }

// Destroy ends the running chare when its method returns, or when the last of
// its waiting methods does. Its index may be inserted again.
func (c *Ctx) Destroy() { c.core().Destroy() }

// MigrateTo moves the running chare, and any that are bound to it, when the
// method returns and none of the chare's methods is waiting.
//
// A move makes a new *T. If the chare has a method Arrived(c *Ctx), it runs
// after each move or restart.
func (c *Ctx) MigrateTo(pe int) { c.core().MigrateTo(pe) }

// After sends cb once d has passed.
func (c *Ctx) After(d time.Duration, cb Callback[None]) { c.core().After(d, cb.raw) }

// OnQuiescence sends cb when the job is next quiescent: no message is in
// transit or runnable, and no method or [Go] function is running. Held
// messages, waiting methods and timers do not prevent that.
//
// Quiescence with no timer, no open [Client] and no such callback pending is a
// deadlock, and aborts with a report of what waits. A wait that lasts for
// +warn-after gets a warning that names what it waits for.
func OnQuiescence(c *Ctx, cb Callback[None]) { c.core().OnQuiescence(cb.raw) }

// WaitQuiescence returns when the job is next quiescent, as [OnQuiescence]
// defines it. The caller must be threaded.
func WaitQuiescence(c *Ctx) { c.core().WaitQuiescence() }
