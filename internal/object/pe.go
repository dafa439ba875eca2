// Package object is the core of the runtime: the chares of one PE, their messages,
// threads and futures, and their lives, from birth through moves to the end. It is
// untyped, and package chare is its typed face.
//
// It knows no service. Those are in internal/service, and join a PE through its
// message port, [Hooks], [Observer], [Part] and [Builtin]. docs/architecture.md has a
// glossary, and follows one Send through the code.
package object

import (
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Process is what the PEs of one process share.
type Process struct {
	job        *job.Job
	program    *Program
	pes        []*PE
	nodeGroups nodeGroups
}

// NewProcess returns a process that has no PEs yet.
func NewProcess(j *job.Job, program *Program) *Process {
	p := &Process{job: j, program: program}
	j.AtExit(p.warnOfDuplicates)
	return p
}

// PE is the chares of one scheduler. Its methods are for that scheduler's goroutine.
type PE struct {
	// Services is for whoever built the PE. The core never looks at it.
	Services any

	s       *sched.PE
	id, pes int
	origin  uint64 // where counters start
	process *Process
	program *Program
	port    message.Port
	router  router

	current *Context // of the running method
	plain   Context  // of each method that cannot wait, in turn
	own     Context  // sends the runtime's messages to chares; it is in no method
	turns   Turns
	threads threads
	scratch []byte       // for encoding
	draft   sched.Parcel // in its place, for a large value

	collections collections
	sharing     sharing
	singles     singles
	futures     futures
	timers      timers
	callbacks   callbacks
	heldPool    heldPool
	peeked      peeked
	extras      spare[extra]
	combiner    reduction.Combiner
	chores      chores
	random      rand.PCG

	hooks    hookLists
	parts    []Part
	builtins map[*Entry]Builtin
}

// NewPE adds a PE, which has no services yet.
func (p *Process) NewPE(s *sched.PE) *PE {
	pe := &PE{
		s: s, id: s.ID(), pes: s.Node().NumPEs(), process: p, program: p.program,
		router: router{cache: directory.NewCache[Chare](), sender: uint64(s.ID()) << ident.IDBits},
		parts:  coreParts(),
	}
	pe.plain, pe.own = *pe.newContext(), *pe.newContext()
	pe.combiner.Port = &pe.port
	pe.beginRun(s.Node().Config().Origin, 0)
	pe.listen()
	s.Hooks = sched.Hooks{Burst: pe.receive, Classify: pe.classify, Idle: pe.idle, Running: pe.running, Waiting: pe.waiting, Fault: pe.fault, Inquest: pe.openInquest}
	pe.listenForNodeGroups()
	s.AddKeeper(pe.listKept)
	p.pes = append(p.pes, pe)
	return pe
}

// beginRun sets what depends on where counters start, and on the epoch: the number of
// restarts so far.
func (pe *PE) beginRun(origin, epoch uint64) {
	pe.origin = origin
	pe.router.stays = origin
	pe.singles.begin(pe, epoch)
	pe.futures.begin(pe, epoch)
	pe.timers.begin(pe, epoch)
	pe.random.Seed(mix.Bits(uint64(pe.id)+1), mix.Bits(epoch+1))
}

func (pe *PE) idle() {
	if pe.draft.Data != nil {
		pe.port.Drop(&pe.draft)
	}
	pe.hurryChores()
	pe.combiner.Idle()
	for _, idle := range pe.hooks.idle {
		idle()
	}
}

// ID returns the PE's number in the job.
func (pe *PE) ID() int { return pe.id }

// NumPEs returns the number of PEs in the job.
func (pe *PE) NumPEs() int { return pe.pes }

// Sched returns the PE's scheduler, which has its clock, timers and tasks, and ends the job.
func (pe *PE) Sched() *sched.PE { return pe.s }

// Port returns the PE's way to send and handle messages of the runtime's own.
func (pe *PE) Port() *message.Port { return &pe.port }

// Job returns the process's view of the job.
func (pe *PE) Job() *job.Job { return pe.process.job }

// Program returns the entries and types of the job.
func (pe *PE) Program() *Program { return pe.program }

// Origin returns where counters start. The simulator puts it just below a power of two.
func (pe *PE) Origin() uint64 { return pe.origin }

// Combiner returns what the PE's nodes of reduction trees share.
func (pe *PE) Combiner() *reduction.Combiner { return &pe.combiner }

// Turns counts the times that a method has been given the PE, to start or to go on. If it has
// not changed, no method has run.
type Turns struct{ Chares, Body uint64 }

// Turns returns the PE's count.
func (pe *PE) Turns() Turns { return pe.turns }
