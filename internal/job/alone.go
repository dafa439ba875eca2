package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/affinity"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/launch/grant"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/internal/transport"
)

// stopGrace is how long the end of a job waits for running methods.
const stopGrace = 500 * time.Millisecond

// Run runs a job inside this process. If pes is 0, the options or the number
// of CPUs decide.
func Run(pes int, args []string, app App) error {
	opts, err := ParseArgs(args)
	if err != nil {
		return err
	}
	err = checkNotMain(opts, pes != 0 || options.PEs.Given(opts))
	if err != nil {
		return err
	}
	pes, err = CountPEs(pes, opts)
	if err != nil {
		return err
	}
	return Err(runAlone(opts, pes, fitAlone(pes), app))
}

// ParseArgs parses arguments that must all be runtime options.
func ParseArgs(args []string) (*options.Set, error) {
	opts, rest, err := options.Parse(args)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%q in Config.Args is not a runtime option", rest[0])
	}
	return opts, err
}

// CountPEs returns the size of a one-process job, given Config.PEs.
func CountPEs(asked int, opts *options.Set) (int, error) {
	pes := options.PEs.In(opts)
	switch {
	case options.AutoProvision.In(opts) && (asked != 0 || pes != 0 || options.PPN.Given(opts)):
		return 0, errors.New("+auto-provision chooses the number of PEs itself, so none can be given")
	case asked != 0 && pes != 0 && asked != pes:
		return 0, fmt.Errorf("the Config has %d PEs, but its Args have +p%d", asked, pes)
	case asked != 0:
		pes = asked
	case pes != 0:
	case options.PPN.Given(opts):
		pes = options.PPN.In(opts)
	default:
		pes = min(grant.CPUs(), options.MaxPPN)
	}
	if pes < 1 || pes > options.MaxPPN {
		return 0, fmt.Errorf("%d PEs: one process can have 1 to %d", pes, options.MaxPPN)
	}
	return pes, nil
}

func runAlone(opts *options.Set, pes int, fit grant.Fit, app App) sched.Result {
	failed := func(err error) sched.Result { return sched.Result{Code: 1, Err: err} }
	pin, _, err := affinity.Plan(opts, nil, pes)
	if err != nil {
		return failed(err)
	}
	j := &Job{Options: opts, Log: NewLogger(opts, os.Stderr), CPUs: fit.CPUs}
	warnOfFit(j.Log, fit)
	layer, pool, err := transport.Alone(opts)
	if err != nil {
		return failed(err)
	}
	j.Layer = layer
	cfg := sched.Config{Nodes: 1, PPN: pes, Pool: pool, Crowded: fit.Crowded, Rationed: fit.Rationed, Reseat: affinity.Reseat(0, pes)}
	if err := j.Assemble(cfg, app); err != nil {
		j.Finish(true)
		return failed(err)
	}
	if j.await(j.Node.Start(pin)) {
		fmt.Fprint(os.Stderr, j.stats())
		_ = layer.Close() // the job has its result
		_ = pool.Close()
	}
	r := j.Node.Result()
	if j.stop.saved.Load() && r == (sched.Result{}) {
		r.Code = boot.CodeStopped
	}
	if j.lateErr != nil {
		return sched.Result{Code: cmp.Or(r.Code, 1), Err: errors.Join(Err(r), j.lateErr)}
	}
	return r
}

// await waits for the end of the job, and reports whether every PE stopped.
func (j *Job) await(stopped <-chan struct{}) (ok bool) {
	<-j.Node.Done()
	j.stop.cancel(errEnded) // a method may be waiting for that
	select {
	case <-stopped:
		ok = true
	case <-time.After(stopGrace):
	}
	j.Finish(ok)
	return ok
}
