// Package object holds the chares of one PE: their messages, threads, futures,
// reductions and moves. It is untyped, and package chare is its typed face.
package object

import (
	"math/rand/v2"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Process is what the PEs of one process share.
type Process struct {
	job        *job.Job
	program    *Program
	pes        []*PE
	epoch      uint64 // how many restarts came before this run
	readonlies []readonlySlot
	nodeGroups nodeGroupTable
	workers    workers
	restored   restored
}

// Observer is told when a PE enters a method, and when it leaves it by
// returning or waiting.
type Observer interface {
	Enter(c *Context)
	Leave(c *Context)
	// Moved is told of a chare that is leaving for another PE.
	Moved(ch *Chare, to int)
}

// PE is the chares of one scheduler.
type PE struct {
	s       *sched.PE
	id, pes int
	sender  uint64 // id, in its place in a message
	origin  uint64 // where counters start
	process *Process
	program *Program
	entries registry.Table[Entry] // the program's, one load nearer
	byLabel []*Entry              // likewise
	hot     hotTable
	fired   *Entry    // by the last callback
	quick   bool      // no tracer, and no unsettled group
	small   [8]uint64 // a flat value on its way to a reducer

	current   *Context // of the running method
	plain     Streak   // for methods that cannot wait
	threads   threads
	observers []Observer
	watch     *watch // nil without +trace and +monitor
	scratch   []byte

	recent      [16]*collection
	collections map[ID]*collection
	awaited     map[ID][]func() // what to do when a collection becomes known
	unsettled   []ID            // groups that some PE may not have yet
	serial      uint64          // of the last collection made here
	lives       uint64          // the last life that this home numbered
	guesses     location.Cache[Ref]
	shortcuts   shortcuts

	balancer      balancer
	transfers     transfers
	saving        saving
	singles       singles
	seeds         seeds
	futures       futures
	sections      sections
	rollCalls     map[rollCall]*rollCount
	combining     combining
	allreduces    map[round][]*Context
	freeHeld      []*heldMessage
	freeHeldBytes int
	random        rand.PCG
	timers        map[Callback]int // started by After, and not yet due
	settings      uint64           // on PE 0: readonlies set so far
}

// App returns the job that runs the registered entries, and body on PE 0.
func App(body func(*Context) error) job.App {
	program := NewProgram()
	return job.App{Fingerprint: program.fingerprint, Name: program.name, Start: func(j *job.Job) error {
		p := &Process{job: j, program: program, readonlies: make([]readonlySlot, len(program.readonlies))}
		j.AtExit(p.workers.close)
		j.AtExit(p.warnOfDuplicates)
		for _, s := range j.Node.PEs() {
			p.pes = append(p.pes, newPE(p, s))
		}
		for _, start := range []func() error{p.startObserving, p.startTransfers, p.startBalancing, p.restore} {
			if err := start(); err != nil {
				return err
			}
		}
		for _, pe := range p.pes {
			pe.setUnsettled(pe.unsettled)
		}
		if first := p.pes[0]; first.id == 0 {
			first.s.Defer(sched.Func(func() { first.startBody(first.restoring(body)) }))
		}
		return nil
	}}
}

func newPE(p *Process, s *sched.PE) *PE {
	pe := &PE{
		s: s, id: s.ID(), pes: s.Node().NumPEs(), sender: uint64(s.ID()) << idBits,
		origin: s.Node().Config().Origin, process: p, program: p.program, entries: p.program.byKey, byLabel: p.program.entries,
	}
	pe.plain.pe, pe.plain.s, pe.lives = pe, s, pe.origin
	pe.begin(0)
	pe.seeds.start(pe)
	if p.job.Shuffle != nil {
		pe.observers = append(pe.observers, shuffler(p.job.Shuffle))
	}
	s.Hooks = sched.Hooks{Spare: pe.sproutOne, Idle: pe.idle, Running: pe.running, Waiting: pe.waiting, Fault: pe.fault}
	pe.listen()
	return pe
}

// listen has the scheduler pass messages to their handlers.
func (pe *PE) listen() {
	for k, h := range handlers {
		if h != nil {
			pe.s.Handle(kind(k), func(label uint16, body []byte) { h(pe, label, body) })
		}
	}
	pe.s.Hooks.Burst = pe.burst
}

// begin sets what depends on the number of restarts so far.
func (pe *PE) begin(epoch uint64) {
	pe.singles.id, pe.futures.id = makeID(classSingle, pe.id, epoch), makeID(classFuture, pe.id, epoch)
	pe.singles.slots.origin, pe.futures.slots.origin = pe.origin, pe.origin
	pe.random.Seed(mix(uint64(pe.id)+1), mix(epoch+1))
}

func (pe *PE) idle() {
	pe.flushChurned()
	pe.askForSeeds()
}

// mix scatters the bits of x.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// put sets (*m)[k], and makes the map if need be. Most maps here stay empty.
func put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}
