// Package assembly builds each PE of a job: the core, and then every service. Nothing else knows
// them all. docs/architecture.md says how to add one.
package assembly

import (
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/internal/service/balancing"
	"github.com/charmgo-hpc/charmgo/internal/service/channel"
	"github.com/charmgo-hpc/charmgo/internal/service/client"
	"github.com/charmgo-hpc/charmgo/internal/service/collective"
	"github.com/charmgo-hpc/charmgo/internal/service/iterate"
	"github.com/charmgo-hpc/charmgo/internal/service/offload"
	"github.com/charmgo-hpc/charmgo/internal/service/readonly"
	"github.com/charmgo-hpc/charmgo/internal/service/section"
	"github.com/charmgo-hpc/charmgo/internal/service/seed"
	"github.com/charmgo-hpc/charmgo/internal/service/shuffle"
	"github.com/charmgo-hpc/charmgo/internal/service/snapshot"
	"github.com/charmgo-hpc/charmgo/internal/service/stopping"
	"github.com/charmgo-hpc/charmgo/internal/service/tasks"
	"github.com/charmgo-hpc/charmgo/internal/service/tracing"
	"github.com/charmgo-hpc/charmgo/internal/service/transfer"
)

// The services' kinds of message whose label is an entry.
const (
	kindSeed = object.FirstServiceEntryKind + iota
	kindMulticast
	kindIteration
	endEntryKinds
)

// The services' kinds of message whose label is their own.
const (
	kindSeeds = object.FirstServiceControlKind + iota
	kindSections
	kindChannels
	kindReadonlies
	kindTransfers
	kindBalancing
	kindLoops
	kindCollectives
	kindClients
	kindTasks
	kindSnapshots
	endControlKinds
)

// These do not compile once a range of kinds is full.
const (
	_ = uint(message.EndEntryKinds - endEntryKinds)
	_ = uint(message.EndControlKinds - endControlKinds)
)

// Services is those of one PE that package chare calls.
type Services struct {
	Tracing     *tracing.Service
	Offload     *offload.Service
	Seeds       *seed.Service
	Sections    *section.Service
	Channels    *channel.Service
	Readonlies  *readonly.Service
	Transfers   *transfer.Service
	Balancing   *balancing.Service
	Loops       *iterate.Service
	Collectives *collective.Service
	Clients     *client.Service
	Stopping    *stopping.Service
	Tasks       *tasks.Service // nil if the program has no task
	Snapshots   *snapshot.Service
}

// Of returns the services of a running method's PE. It ends the job if c is not in its method.
func Of(c *object.Context) *Services { return c.Check().Services.(*Services) }

// process is what the PEs of one process share.
type process struct {
	core       *object.Process
	pool       *offload.Pool
	readonlies *readonly.Store
	strategy   *balancing.Strategy
	clients    *client.Hub
	funcs      tasks.Declared
}

// buildPE makes a PE and lists its services. Every PE adds them in this order, which numbers their
// parts and builtins.
func (p *process) buildPE(scheduler *sched.PE) (*object.PE, *Services) {
	pe, s := p.core.NewPE(scheduler), new(Services)
	pe.Services = s
	shuffle.Add(pe)
	s.Tracing = tracing.New(pe)
	s.Offload = offload.New(pe, p.pool)
	s.Seeds = seed.New(pe, kindSeed, kindSeeds)
	s.Sections = section.New(pe, kindMulticast, kindSections)
	s.Channels = channel.New(pe, kindChannels)
	s.Readonlies = readonly.New(pe, kindReadonlies, p.readonlies)
	s.Transfers = transfer.New(pe, kindTransfers)
	s.Balancing = balancing.New(pe, kindBalancing, p.strategy)
	s.Loops = iterate.New(pe, kindIteration, kindLoops, s.Balancing)
	s.Collectives = collective.New(pe, kindCollectives, s.Sections, s.Tracing)
	s.Clients = client.New(pe, kindClients, p.clients)
	s.Stopping = stopping.New(pe)
	s.Tasks = tasks.New(pe, kindTasks, p.funcs)
	// New services go here: snapshots come last.
	s.Snapshots = snapshot.New(pe, kindSnapshots, snapshot.Needs{
		Offload: s.Offload, Readonlies: p.readonlies, Sections: s.Sections, Loops: s.Loops,
		Clients: s.Clients, Stopping: s.Stopping,
		PauseMoves: s.Balancing.Pause, PauseTimedMoves: s.Balancing.PauseTimed,
	})
	return pe, s
}

// App returns the job that runs the registered entries, and body on PE 0.
func App(body func(*object.Context) error) job.App {
	program, readonlies, funcs := object.NewProgram(), readonly.Registered(), tasks.Registered()
	return job.App{
		Fingerprint: program.Fingerprint() ^ readonlies.Fingerprint() ^ funcs.Fingerprint(),
		Name:        program.HandlerName,
		Start: func(j *job.Job) error {
			if err := funcs.Check(); err != nil {
				return err
			}
			strategy, err := balancing.Choose(options.Balancer.In(j.Options))
			if err != nil {
				return err
			}
			p := process{
				pool: offload.NewPool(j), core: object.NewProcess(j, program), readonlies: readonlies.NewStore(),
				strategy: strategy, clients: new(client.Hub), funcs: funcs,
			}
			for _, scheduler := range j.Node.PEs() {
				pe, services := p.buildPE(scheduler)
				if pe.ID() == 0 {
					scheduler.WatchBody(func() uint64 { return pe.Turns().Body })
					scheduler.Defer(sched.Func(func() { pe.StartBody(services.Snapshots.Restarting(body)) }))
				}
			}
			return nil
		},
	}
}
