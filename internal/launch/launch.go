// Package launch is charmrun: it decides which host runs which processes, starts
// them, and starts them again after a death or a resize.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/launch/hostfile"
	"github.com/charmgo-hpc/charmgo/internal/launch/spawn"
)

// Exit codes of the launcher's own, as other commands use them.
const (
	CodeUsage     = 2
	codeTimeLimit = 124
)

// A Job is what to run.
type Job struct {
	Options *options.Set
	Program string // a binary or a Go package
	Args    []string
	Tags    []string // to build a package with, beside that of +transport
	Pair    bool     // two processes, on two hosts if there are so many, in place of any count

	Stdin          *os.File // may be nil
	Stdout, Stderr io.Writer
}

// A Launch is a job under way. Its methods may be called from any goroutine.
type Launch struct {
	l    *launcher
	done chan struct{}
	code int
}

type launcher struct {
	Job
	stdout, stderr *spawn.Output
	input          *input
	dir            string
	env            []string
	binary         string
	buildDir       string // to be removed; empty unless the binary was built
	checkpoint     string // the last, in any attempt
	attempts       int    // begun
	cancel         context.CancelCauseFunc

	mu      sync.Mutex
	site    site
	shape   shape
	gone    []string // hosts
	current *attempt // nil between attempts
	stop    bool     // at the next checkpoint
	next    *plan    // after which to go on like this

	terminated bool // the grace after a SIGTERM has begun
}

type plan struct {
	site  site
	shape shape
}

// An interruption ends a job for good.
type interruption struct {
	code int
	why  string
}

func (i interruption) Error() string { return i.why }

// Start begins a job. Errors go to its Stderr.
func Start(job Job) *Launch {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &launcher{Job: job, cancel: cancel, input: newInput(job.Stdin)}
	l.stdout, l.stderr = spawn.NewOutputs(job.Stdout, job.Stderr)
	launch := &Launch{l: l, done: make(chan struct{})}
	go func() {
		defer close(launch.done)
		defer cancel(nil)
		defer l.input.close()
		launch.code = l.run(ctx)
		if err := l.stdout.Err(); err != nil {
			l.errorf("output was lost: %v", err)
			launch.code = cmp.Or(launch.code, 1)
		}
	}()
	return launch
}

// Wait returns the job's exit code, once no process is left and all output is
// written.
func (j *Launch) Wait() int {
	<-j.done
	return j.code
}

func (l *launcher) run(ctx context.Context) int {
	lay, err := l.prepare()
	if err != nil {
		l.errorf("%v", err)
		return CodeUsage
	}
	if options.DryRun.In(l.Options) {
		l.stdout.Print(lay.String())
		return 0
	}
	defer func() { _ = os.RemoveAll(l.buildDir) }()
	if err := l.findProgram(ctx, lay); err != nil {
		return l.report(cmp.Or(interrupted(ctx), failure(err)))
	}
	if limit := options.TimeLimit.In(l.Options); limit > 0 {
		defer time.AfterFunc(limit, func() {
			l.cancel(interruption{codeTimeLimit, fmt.Sprintf("the job has run for %v (++timelimit)", limit)})
		}).Stop()
	}
	return l.supervise(ctx, lay)
}

func (l *launcher) prepare() (lay layout, err error) {
	if l.dir, err = os.Getwd(); err != nil {
		return lay, err
	}
	if l.env, err = forwardedEnv(l.Options); err != nil {
		return lay, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.site, err = l.findSite(); err != nil {
		return lay, err
	}
	if l.Pair {
		l.shape = shape{processes: 2, ppn: 1, even: true}
		err = l.refuse("here: there are always two processes", options.PEs, options.Processes, options.PPN, options.ProcessPerHost, options.AutoProvision)
	} else {
		l.shape, err = shapeOf(l.Options, l.site)
	}
	if err != nil {
		return lay, err
	}
	return l.placeAndWarn(l.site, l.shape)
}

// supervise runs attempts until one ends the job.
func (l *launcher) supervise(ctx context.Context, lay layout) int {
	restarts, limit := 0, options.AutoRestart.In(l.Options)
	for {
		o := l.attempt(ctx, lay)
		l.checkpoint = cmp.Or(o.Checkpoint, l.checkpoint)
		if o.Died && lay.endedBySIGTERM(o) {
			o.Code, o.Died = boot.CodeTerminated, false
			o.Terminated = true
		}
		if o.Died && restarts < limit && !lay.direct() {
			select {
			case <-ctx.Done():
			case <-time.After(signalWait):
			}
		}
		if ctx.Err() != nil && (o.Stopped || o.Died) {
			return l.report(interrupted(ctx))
		}
		if lay.method == viaSlurm && restarts < limit && o.Host != "" && len(o.Gone) == 0 && !l.slurmReaches(ctx, o.Host) {
			o.Gone = []string{o.Host}
		}
		l.mu.Lock()
		terminated := l.terminated || o.Terminated
		if o.Signaled || terminated { // as Stop, so it outlives the attempt
			l.stop, l.next = true, nil
		}
		next := l.next
		if o.Stopped && next != nil {
			l.site, l.shape, l.stop, l.next = next.site, next.shape, false, nil
		}
		hosts := len(l.site.hosts)
		l.site, l.gone = l.site.without(o.Gone), append(l.gone, o.Gone...)
		if next := l.next; next != nil {
			next.site = next.site.without(o.Gone)
		}
		site, shape := l.site, l.shape
		l.mu.Unlock()

		switch {
		case o.Stopped && next == nil:
			l.notef("stopped as asked; go on with +restart %s", l.checkpoint)
			return o.Code
		case o.Stopped:
		case terminated:
			return l.report(&o)
		case o.Died && restarts < limit:
			restarts++
		case !o.Died && restarts > 0 && len(site.hosts) < hosts: // found gone only on restarting
		case o.Died && limit > 0:
			o.Message += fmt.Sprintf("\ncharmrun: giving up: all restarts are used (++auto-restart %d)", limit)
			fallthrough
		default:
			return l.report(&o)
		}
		var err error
		if lay, err = place(site, shape); err != nil {
			l.report(&o)
			return l.report(failure(fmt.Errorf("cannot restart: %w", err)))
		}
		from := cmp.Or(l.checkpoint, "where it began")
		if o.Stopped {
			l.notef("going on from %s with +p%d", from, shape.processes*shape.ppn)
		} else {
			l.report(&o)
			l.notef("restart %d of %d, from %s, on %s", restarts, limit, from, lay.describeHosts())
		}
	}
}

// signalWait passes before a restart where charmrun cannot see how the processes died.
// A batch system signals remote shells too, and charmrun perhaps a moment later.
const signalWait = 2 * time.Second

// direct reports whether every process is charmrun's own child.
func (lay layout) direct() bool {
	return lay.method == viaShell && !slices.ContainsFunc(lay.shares, func(h share) bool { return !isDirect(h.Host) })
}

// endedBySIGTERM reports whether somebody meant the job to end. SIGTERM on only one of
// several hosts, and not charmrun's, is taken for that host being shut down.
func (lay layout) endedBySIGTERM(o boot.Outcome) bool {
	if len(o.TermHosts) == 1 && o.Spared {
		host := hostfile.Host{Name: o.TermHosts[0]}
		if i := slices.IndexFunc(lay.shares, func(h share) bool { return h.Name == host.Name }); i >= 0 {
			host = lay.shares[i].Host
		}
		return isLocal(host)
	}
	return len(o.TermHosts) > 0
}

func failure(err error) *boot.Outcome {
	return &boot.Outcome{Code: 1, Message: "charmrun: " + err.Error()}
}

// interrupted returns nil unless ctx has ended.
func interrupted(ctx context.Context) *boot.Outcome {
	i, ok := errors.AsType[interruption](context.Cause(ctx))
	if !ok {
		return nil
	}
	return &boot.Outcome{Code: i.code, Message: "charmrun: " + i.why}
}

func (l *launcher) report(o *boot.Outcome) int {
	l.stderr.Print(o.Message)
	return o.Code
}

func (l *launcher) errorf(format string, args ...any) {
	l.stderr.Print("charmrun: " + fmt.Sprintf(format, args...))
}

func (l *launcher) notef(format string, args ...any) {
	if !options.Quiet.In(l.Options) {
		l.errorf(format, args...)
	}
}

func (l *launcher) verbosef(format string, args ...any) {
	if options.Verbose.In(l.Options) {
		l.notef(format, args...)
	}
}
