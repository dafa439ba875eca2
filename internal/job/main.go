package job

import (
	"errors"
	"fmt"
	"os"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/affinity"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/internal/transport"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Main runs this process's share of the job, then exits the process.
//
//go:noinline
func Main(app App) { // hasMain looks for this name
	mainBegun.Store(true)
	os.Exit(main(dumpOnQuit(app)))
}

func main(app App) int {
	opts, err := options.Process()
	if err != nil {
		return complain(2, err)
	}
	if options.Help.In(opts) {
		fmt.Print(options.Usage(false))
		return 0
	}
	s, err := boot.Join(opts)
	if err != nil {
		return complain(1, err)
	}
	if s != nil {
		report, err := runLaunched(opts, s, app)
		if err != nil {
			s.End(1, err.Error())
		}
		return s.Leave(report)
	}
	pes, err := CountPEs(0, opts)
	if err != nil {
		return complain(2, fmt.Errorf("+p: %w", err))
	}
	fit := fitAlone(pes)
	tuneGo(pes, fit)
	r := runAlone(opts, pes, fit, stopOnSignals(app))
	code := complain(exitCode(r), r.Err)
	if _, late := errors.AsType[graceOver](r.Err); late {
		dieOfSIGTERM()
	}
	return code
}

func complain(code int, err error) int {
	if err != nil {
		fmt.Fprintf(os.Stderr, "charmgo: %v\n", err)
	}
	return code
}

// exitCode keeps a failure from reading as success when cut to eight bits.
func exitCode(r sched.Result) int {
	if r.Code != 0 && r.Code&0xff == 0 {
		return 1
	}
	return r.Code & 0xff
}

func runLaunched(opts *options.Set, s *boot.Session, app App) (report string, err error) {
	if options.AutoProvision.In(opts) { // charmrun does not hand it on
		return "", errors.New("+auto-provision needs charmrun, or no launcher; under this one, give +ppn")
	}
	pin, cpus, err := affinity.Plan(opts, s, s.PPN)
	if err != nil {
		return "", err
	}
	fit, localCPUs, err := fitLaunched(s, cpus)
	if err != nil {
		return "", err
	}
	tuneGo(s.PPN, fit)
	j := &Job{Options: opts, Session: s, Log: NewLogger(opts, os.Stderr), CPUs: fit.CPUs}
	warnOfFit(j.Log, fit)
	cfg := sched.Config{
		Rank: s.Rank, Nodes: s.Size, PPN: s.PPN,
		Crowded: fit.Crowded, Rationed: fit.Rationed,
		Reseat: affinity.Reseat(s.LocalRank*s.PPN, s.LocalSize*s.PPN),
		OnEnd: func(r sched.Result) {
			cause := ""
			if r.Err != nil {
				cause = r.Err.Error()
			}
			s.End(exitCode(r), cause)
		},
	}
	if s.Size == 1 {
		j.Layer, cfg.Pool, err = transport.Alone(opts)
	} else {
		j.Layer, cfg.Pool, err = transport.Open(opts, s, localCPUs, app.Fingerprint, j.Log, func(err error) {
			if _, lost := errors.AsType[*machine.PeerError](err); lost {
				s.Lost(err.Error())
			} else {
				s.End(1, err.Error())
			}
		})
		cfg.Network = network{j.Layer}
	}
	if err != nil {
		return "", err
	}
	cfg.ArmingCosts = transport.UsesRDMA(j.Layer, s.Size)
	if err := j.Assemble(cfg, app); err != nil {
		j.Finish(true)
		return "", err
	}
	go j.obey()
	if j.await(j.Node.Start(pin)) {
		report = j.stats()
	}
	return report, nil
}

// obey follows the launcher until the job ends.
func (j *Job) obey() {
	for stop := j.Session.StopAsked(); ; {
		select {
		case <-stop:
			stop = nil
			j.AskToStop()
		case <-j.Session.Commands():
			go func() { j.Session.Say(j.Dump()) }()
		case <-j.Session.Ended():
			j.Layer.Stop()
			j.Node.End(sched.Result{}) // the launcher knows the real one
			return
		}
	}
}

// network is the machine layer as the scheduler sees it.
type network struct{ *machine.Layer }

func (n network) NewPort(cache *mempool.Cache, sink machine.Sink) sched.Port {
	return n.Layer.NewPort(cache, sink)
}
