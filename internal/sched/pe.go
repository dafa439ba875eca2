package sched

import (
	"time"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// Task is local work that is not a message.
type Task interface{ Run() }

// Func makes a function a Task.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// Hooks are how the layer above takes part in scheduling. Any may be nil.
type Hooks struct {
	// Burst runs messages that it knows from the front of a batch, in a loop
	// of its own, and counts them with Ran, until that says to stop.
	Burst func(batch *Cursor)
	// Spare runs one piece of work that ranks below the messages of default priority, and
	// reports whether it had any. It must start that with a [PE.Resume].
	Spare func() bool
	// Classify says whose work a message of default priority is. Without it, all are the program's.
	Classify func(k Kind, label uint16, payload []byte) Class
	// Common is called when the PE has been rung. See common.go.
	Common func()
	// Idle is called once each time the PE runs out of work. It may send.
	Idle func()
	// Running names the chare and method that the PE is in, or returns "".
	Running func() string
	// Inquest is called on PE 0 before a deadlock is reported. It may send messages that gather facts
	// for Waiting, and the report comes when the job is quiescent again.
	Inquest func()
	// Waiting lists what waits on this PE, a line each.
	Waiting func() []string
	// Fault describes a state that is an error if the job is quiescent.
	Fault func() string
}

// Tracer records what one PE does. The PE calls it on its own goroutine.
type Tracer interface {
	// Sent returns a stamp, which travels with the message. to is -1 for a multicast, which all get
	// unless only is not nil.
	Sent(to int, only func(pe int) bool, k Kind, label uint16, bytes int) uint64
	Received(stamp uint64)
	// Idle is told when the PE runs out of work, and when it has some again.
	Idle(idle bool)
}

// PE is one scheduler. Its methods are for its own goroutine, unless they say
// otherwise.
//
// Each part below keeps the state of one job, in a file of its own. The PE joins
// them: send.go sends, step.go runs what is queued, and idle.go waits for more.
type PE struct {
	node     *Node
	id, lane int
	tracer   Tracer
	Hooks    Hooks
	handlers [NumKinds]Handler

	writing    *Writer // has the message between Reserve and Commit
	plainBytes int     // the longest payload that Room accepts; negative if none
	messageCounts
	visit visit
	activity

	queue    runQueue
	step     stepState
	out      outboxes
	atOnce   atOnce
	inPlace  inPlace
	lone     loneMessage
	router   router
	audience *Audience // of its multicasts, or nil

	idle idleState
	idleClock
	timers
	threadPool
	quiescence detector
	scopes     scopeTable
	debts      debts

	pacer       // ends with a flag that other goroutines write
	inbox inbox // mostly written by other goroutines
}

func newPE(n *Node, lane int) *PE {
	cfg, sizes := &n.cfg, &n.cfg.Sizes
	p := &PE{node: n, id: n.first + lane, lane: lane, plainBytes: sizes.SmallBytes - wordBytes}
	p.messageCounts = messageCounts{sent: cfg.Origin, received: cfg.Origin}
	p.visit = visit{coveredBytes: -1, uncoveredBytes: p.plainBytes, draws: uint64(p.id) << (64 - scopeDepthShift)}
	p.step.count = cfg.Origin
	p.router.init(n, &p.queue)
	p.pacer.init(n.pollInterval)
	p.queue.init(p.id, p.Cache(), sizes, &p.pacer, queueLimit{bytes: cfg.QueueLimit, name: n.name}, n.Fail)
	p.out.init(&p.router, sizes, n.pes)
	p.inbox.init(sizes.InboxSlots, cfg.Origin)
	p.initWaking()
	p.stopwatch = stopwatch{clock: cfg.Clock, ticks: n.ticks}
	p.scopes.mask = uint64(sizes.ScopeSlots - 1)
	p.queue.scopes = &p.scopes
	p.timers = timers{clock: cfg.Clock, counts: &p.messageCounts}
	p.threadPool.guard = p.Guard
	p.writing = &p.queue.tail

	for k := range p.handlers {
		p.handlers[k] = unhandled
	}
	p.Handle(kindBuffer, func(uint16, []byte) {
		p.uncountReceived()
		p.queue.openBuffer()
	})
	p.Handle(kindRoot, func(uint16, []byte) { p.uncountReceived() })
	p.Handle(kindBalance, p.onBalance)
	p.quiescence.init(p)
	return p
}

func unhandled(uint16, []byte) { panic("a message came for a part of the runtime that is not in use") }

// ID returns the PE's number in the job.
func (p *PE) ID() int { return p.id }

// Node returns the PE's process.
func (p *PE) Node() *Node { return p.node }

// Cache returns the PE's buffer cache.
func (p *PE) Cache() *mempool.Cache { return p.router.cache }

// Port returns the PE's port, or nil in a job of one process.
func (p *PE) Port() Port { return p.router.port }

// Now returns the time since the process joined the job.
func (p *PE) Now() time.Duration { return p.node.cfg.Clock() }

// Handle sets the handler of a kind, before the PE runs.
func (p *PE) Handle(k Kind, h Handler) { p.handlers[k] = h }

// Trace sets the PE's tracer, before it runs.
func (p *PE) Trace(t Tracer) {
	p.tracer = t
	p.plainBytes, p.visit.uncoveredBytes = -1, -1 // every message needs a stamp
}

// Defer queues t, ahead of the messages of default priority.
func (p *PE) Defer(t Task) {
	p.queue.tasks.PushBack(t)
	p.queue.outrank(0)
}

// NoteSpare says that [Hooks.Spare] has new work.
func (p *PE) NoteSpare() { p.queue.outrank(0) }

// Post has the PE run f. Any goroutine may call it.
func (p *PE) Post(f func()) { p.inbox.post(f) }

// Activity names what the PE is running, or returns "" if it is idle. Any
// goroutine may call it.
func (p *PE) Activity() string {
	if now := p.activity.load(); now != notRunning {
		return p.node.name(now.header())
	}
	return ""
}

// Counters is what a PE has done so far.
type Counters struct {
	Sent, Received, Batches uint64
	QueuedBytes             int64
}

// Counters returns the PE's counters.
func (p *PE) Counters() Counters {
	origin := p.node.cfg.Origin
	sent, received := p.totals()
	return Counters{sent - origin, received - origin, p.router.batches, p.queue.bytes()}
}
