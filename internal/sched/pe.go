package sched

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// maxStride is the most steps between two looks at the network.
const maxStride = 1024

// serviceInterval is the least time between two.
const serviceInterval = 2 * time.Microsecond

// A busy PE doubles the time between its polls after each that finds nothing, this
// many times.
const maxEmptyPolls = 3

// Task is local work that is not a message.
type Task interface{ Run() }

// Func makes a function a Task.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// Hooks are how the layer above takes part in scheduling. Any may be nil.
type Hooks struct {
	// Burst runs messages of FirstObjectKind from the front of a batch, in a
	// loop of its own, and counts them with Ran, until that says to stop.
	Burst func(batch *Cursor)
	// Spare runs one piece of work that ranks below the messages of default priority, and
	// reports whether it had any.
	Spare func() bool
	// Idle is called once each time the PE runs out of work. It may send.
	Idle func()
	// Running names the chare and method that the PE is in, or returns "".
	Running func() string
	// Waiting lists what waits on this PE, a line each.
	Waiting func() []string
	// Fault describes a state that is an error if the job is quiescent.
	Fault func() string
}

// Tracer records what one PE does. The PE calls it on its own goroutine.
type Tracer interface {
	// Sent returns a stamp, which travels with the message. to is -1 for all.
	Sent(to int, k Kind, label uint16, bytes int) uint64
	Received(stamp uint64)
	// Idle is told when the PE runs out of work, and when it has some again.
	Idle(idle bool)
}

// PE is one scheduler. Its methods are for its own goroutine, unless they say
// otherwise.
type PE struct {
	porter
	id, lane int
	Hooks    Hooks
	tracer   Tracer

	queue       fifo
	ranked      minheap.Heap[ranked]
	rankedBytes int64
	tasks       deque.Deque[Task]
	readAt      int64 // the place in queue at which all arrivals will have run
	priority    int64 // of the running message
	handlers    [numKinds]Handler
	direct      ring.Talker // port, unless that is nil or simulated
	caught      alignedLine

	sent, received uint64
	steps, labels  uint64
	_              [0]atomic.Int64 // aligns the next on 32-bit processors
	activity       uint64          // for the watcher: labels, above the running kind and label
	waits          uint
	budget, stride int // steps until, and between, services
	servedAt       time.Duration
	emptyPolls     int
	interrupted    bool // an outbox was opened, or a message with a priority came
	settled        bool // the idle hook has run since the last work
	spare          bool // the last step was spare work, and there may be more

	fastBytes     int // the longest record that Reserve handles itself
	writing       *Writer
	single        single
	reflex        reflex
	head          []byte // of a message with a tail
	hurried       bool
	batchesAtRest uint64
	outboxes      []*Writer
	flushed       []int
	flushAt       time.Duration
	outMu         sync.Mutex
	dirty         []*Writer // changed under outMu

	timers        timerQueue
	threads       threadPool
	quiet         detector
	alarm         *time.Timer
	displacements displacements

	_         cacheLine
	attention atomic.Bool // asks for a service before the next step
	_         cacheLine
	inbox     inbox
}

func newPE(n *Node, lane int) *PE {
	p := &PE{id: n.first + lane, lane: lane, stride: 1}
	p.writing = &p.queue.tail
	p.sent, p.received, p.steps = n.cfg.Origin, n.cfg.Origin, n.cfg.Origin
	p.open(n, p)
	p.direct = ring.TalkerOf(p.port)
	p.queue = fifo{tail: Writer{to: p.id}, cache: p.cache, chunkBytes: 512, growing: p.checkBacklog}
	outboxes := 1
	if !n.cfg.Unbatched {
		p.fastBytes, p.queue.chunkBytes = SmallBytes, 16<<10
		p.inbox.slots, p.inbox.wake = new([inboxSlots]slot), make(chan struct{}, 1)
		for outboxes < min(n.pes, maxOutboxes) {
			outboxes *= 2
		}
	}
	p.outboxes = slices.Repeat([]*Writer{closedOutbox}, outboxes)
	for k := range p.handlers {
		p.handlers[k] = unhandled
	}
	p.Handle(kindBuffer, func(uint16, []byte) { p.Background(false); p.queue.openBuffer() })
	p.Handle(kindRoot, func(uint16, []byte) { p.Background(false) })
	p.quiet.start(p)
	return p
}

func unhandled(uint16, []byte) { panic("a message came for a part of the runtime that is not in use") }

// ID returns the PE's number in the job.
func (p *PE) ID() int { return p.id }

// Node returns the PE's process.
func (p *PE) Node() *Node { return p.node }

// Cache returns the PE's buffer cache.
func (p *PE) Cache() *mempool.Cache { return p.cache }

// Port returns the PE's port, or nil in a job of one process.
func (p *PE) Port() Port { return p.port }

// Now returns the time since the process joined the job.
func (p *PE) Now() time.Duration { return p.node.cfg.Clock() }

// Handle sets the handler of a kind, before the PE runs.
func (p *PE) Handle(k Kind, h Handler) { p.handlers[k] = h }

// Trace sets the PE's tracer, before it runs.
func (p *PE) Trace(t Tracer) { p.tracer, p.fastBytes = t, 0 }

// Defer queues t, ahead of the messages of default priority.
func (p *PE) Defer(t Task) { p.tasks.PushBack(t) }

// Post has the PE run f. Any goroutine may call it.
func (p *PE) Post(f func()) { p.inbox.post(f) }

// Hold keeps the job from being quiescent until the matching Release, which
// may be on another PE.
func (p *PE) Hold() { p.sent++ }

// Release undoes a Hold.
func (p *PE) Release() { p.received++ }

// Label tells the watcher what the PE is running.
func (p *PE) Label(h Header) {
	p.labels++
	publish(&p.activity, p.labels<<24|uint64(h)>>labelShift)
}

// Step runs one piece of work, and reports false if there was none.
func (p *PE) Step() bool {
	if p.budget--; p.budget <= 0 || p.attention.Load() {
		if p.service(); p.node.Ended() {
			return false
		}
	}
	if !p.work() {
		return false
	}
	if p.settled = false; p.interrupted {
		p.resume()
	}
	return true
}

// resume follows a step that was interrupted.
func (p *PE) resume() {
	if p.interrupted = false; len(p.dirty) > 0 && (p.pending() || p.spare) {
		p.flushIfDue(p.Now())
	}
}

func (p *PE) pending() bool { return !p.queue.empty() || p.tasks.Len()|p.ranked.Len() != 0 }

func (p *PE) work() bool {
	p.steps++
	p.spare = false
	q := &p.queue
	if p.ranked.Len() > 0 && (p.ranked.Min() < 0 || q.empty() && p.tasks.Len() == 0) {
		if p.ranked.Min() > 0 && p.Hooks.Spare != nil && p.Hooks.Spare() {
			return true
		}
		var r ranked
		p.priority, r = p.ranked.Pop()
		p.rankedBytes -= int64(len(r.body))
		p.dispatch(r.header, r.body)
		p.priority = 0
		p.cache.Put(r.buf)
		return true
	}
	// The lower ranks get a turn now and then, so that none starves.
	if p.steps%256 == 0 && p.Hooks.Spare != nil && p.Hooks.Spare() {
		return true
	}
	if p.tasks.Len() > 0 && (p.steps%8 != 0 || q.empty()) {
		p.Label(0)
		p.tasks.PopFront().Run()
		return true
	}
	from := &q.run
	if q.batched != nil {
		from = &q.batch
	} else if q.run.done() && !q.refill() {
		p.spare = true
		return p.Hooks.Spare != nil && p.Hooks.Spare()
	}
	if !p.runFront(from) {
		return false
	}
	if q.batched != nil && q.batch.done() {
		q.closeBuffer()
	}
	return true
}

// runFront runs a batch's next message, and perhaps more. It reports false if
// that is malformed.
func (p *PE) runFront(from *Cursor) bool {
	if at := from.At; p.Hooks.Burst != nil {
		if p.Hooks.Burst(from); from.At != at {
			return true
		}
	}
	h, body, rest, ok := cut(from.rest())
	if !ok {
		p.malformed()
		return false
	}
	from.At = len(from.Data) - len(rest)
	p.dispatch(h, body)
	return true
}

func (p *PE) dispatch(h Header, body []byte) {
	p.received++
	if h&hasStamp != 0 {
		if p.tracer != nil {
			p.tracer.Received(Word(body, 0))
		}
		body = body[wordBytes:]
	}
	p.Label(h &^ (hasStamp | hasPriority))
	p.handlers[h.kind()](h.label(), body)
}

// service takes in arrivals and fires timers. It spaces itself out so that it
// costs a small share of the PE's time, however long the methods are.
func (p *PE) service() {
	if p.attention.Load() {
		p.attention.Store(false)
	}
	if !p.behind() {
		p.takeIn()
	}
	now := p.Now()
	p.fireTimers(now)
	if len(p.dirty) > 0 {
		p.flushIfDue(now)
	}
	if gap, goal := now-p.servedAt, max(serviceInterval, p.node.pollInterval<<p.emptyPolls); p.servedAt != 0 {
		done := p.stride - max(p.budget, 0)
		p.stride = max(min(done*int(goal)/int(max(gap, 1)), 2*p.stride, maxStride), 1)
	}
	p.servedAt, p.budget = now, p.stride
}

// Settle does what a PE does when Step finds nothing, short of waiting. It
// reports whether there is work again.
func (p *PE) Settle() bool {
	if !p.settled {
		p.settled = true
		if p.Hooks.Idle != nil {
			p.Hooks.Idle()
		}
		if !p.pending() {
			p.quiet.idle()
		}
		p.flushLast()
	}
	return p.pending()
}

// Priority returns the priority of the message being handled.
func (p *PE) Priority() int64 { return p.priority }

// Budget returns how many steps a loop may take before it gives the scheduler a
// turn. It may always take one.
func (p *PE) Budget() int { return p.budget }

// Called reports whether a loop should give the scheduler its turn early.
func (p *PE) Called() bool { return p.interrupted || p.attention.Load() }

// Spend counts n steps of a loop, and reports whether the scheduler's turn is due.
func (p *PE) Spend(n int) (due bool) {
	p.budget -= n
	return p.budget <= 0 || p.Called()
}

// Ran is Spend for n messages of a burst.
func (p *PE) Ran(n int) (due bool) {
	p.received += uint64(n)
	return p.Spend(n)
}

// Attend makes the next Step look at the network and the timers first.
func (p *PE) Attend() { p.attention.Store(true) }

// Counters is what a PE has done so far.
type Counters struct {
	Sent, Received, Batches uint64
	QueuedBytes             int64
}

// Counters returns the PE's counters.
func (p *PE) Counters() Counters {
	origin := p.node.cfg.Origin
	return Counters{p.sent - origin, p.received - origin, p.batches, p.queue.bytes() + p.rankedBytes}
}
