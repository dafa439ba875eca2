package sched

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// An idle spell is BeginIdle, then Poll, ReceiveDirect and CheckClock in any order until
// one reports work, then EndIdle. A real PE calls them from wait, and the simulator
// calls them itself.

const (
	// An idle PE spins alone for spinAlone, then offers its CPU to others
	// between polls, and sleeps after spinTotal.
	spinAlone = 30 * time.Microsecond
	spinTotal = 500 * time.Microsecond

	// Under a quota, it spins for about what a sleep and a waking cost.
	spinRationed = 10 * time.Microsecond

	// A spell may end before it reads the clock, so one in this many starts with that.
	spellsPerClock = 32

	// Each of the first directPolls is followed by a ReceiveDirect, which makes
	// directChecks.
	directPolls  = 16
	directChecks = 8

	// After those, a PE that times its idling reads the clock once in this many polls.
	pollsPerTiming = 4
)

// idleState is what a PE keeps from one idle spell to the next.
type idleState struct {
	_     [0]atomic.Int64 // aligns taken on 32-bit processors
	taken [slotBytes]byte // the message that ReceiveDirect took

	polledAt uint64 // a time.Duration: see notePoll

	spells      uint
	makeWay     bool // see PE.MakeWay
	preemptions preemptions
	woken       chan struct{} // by the inbox
	alarm       *time.Timer
}

// initWaking connects the inbox to whatever runs the PE.
func (p *PE) initWaking() {
	if wake := p.node.cfg.Wake; wake != nil {
		p.inbox.wake = func() { wake(p.id) }
		p.inbox.asleep.Store(true)
		return
	}
	woken := make(chan struct{}, 1)
	p.idle.woken = woken
	p.inbox.wake = func() { signal(woken) }
}

// signal fills a channel of one place, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// BeginIdle starts an idle spell, after Settle has found no work. It reports false, and
// starts none, if a timer turns out to be due.
func (p *PE) BeginIdle() bool {
	p.idle.spells++
	if p.idle.spells%spellsPerClock == 0 {
		now := p.Now()
		p.notePoll(now)
		p.timers.fire(now, &p.queue.tasks)
		if p.queue.pending() {
			return false
		}
	}
	p.activity.clear()
	p.idleClock.beginSpell()
	if p.tracer != nil {
		p.tracer.Idle(true)
	}
	return true
}

// EndIdle ends the spell, and runs the message that ReceiveDirect took, if any.
func (p *PE) EndIdle() {
	if p.tracer != nil {
		p.tracer.Idle(false)
	}
	p.pacer.wake()
	p.step.spare = false
	if run := &p.queue.run; !run.done() && !p.pacer.attention.Load() {
		p.runFront(run)
		p.afterWork()
	}
}

// Poll takes in arrivals for an idle PE, and reports whether it now has work.
func (p *PE) Poll() bool {
	found := p.router.port != nil && p.router.poll()
	if p.inbox.waiting() {
		p.inbox.drain(&p.queue)
		found = true
	}
	return found && p.queue.pending()
}

// ReceiveDirect checks, for a moment, the two places where an idle PE's next message is
// likeliest: its inbox, and the ring that its port last read. A message that fits a slot
// of the one or a line of the other goes straight to the front of the empty queue, in far
// fewer instructions than Poll needs. ReceiveDirect reports whether one did.
func (p *PE) ReceiveDirect() bool {
	expected, worthwhile := p.expectLine()
	if !worthwhile {
		return false
	}
	s, mark, size := p.inbox.slot(p.inbox.head), writtenMark(p.inbox.head), 0
	line := (*ring.Line)(p.idle.taken[:])
	for range directChecks {
		if expected.Valid() && expected.Arrived() {
			size = p.router.lines.TakeLine(expected, line)
			break
		}
		if s.written.Load() == mark {
			size = p.inbox.takeLine(s, line)
			if size == 0 {
				size = p.inbox.takeSlot(s, &p.idle.taken)
			}
			break
		}
		spin.Relax()
	}
	p.queue.run.Data, p.queue.run.At = p.idle.taken[:size], 0
	return size > 0
}

// CheckClock fires an idle PE's timers, and reports whether it now has work.
func (p *PE) CheckClock() bool { return p.idleAt(p.Now()) }

func (p *PE) idleAt(now time.Duration) (work bool) {
	p.notePoll(now)
	p.idleClock.stillIdle(now)
	p.timers.fire(now, &p.queue.tasks)
	return p.queue.pending()
}

// wait returns when there is work, or the job has ended.
func (p *PE) wait() {
	if p.idle.makeWay {
		p.idle.makeWay = false
		runtime.Gosched()
	}
	for !p.spin() {
		p.sleep()
		if p.CheckClock() {
			return
		}
	}
}

// spin polls for a while, and reports whether there is work or the job has ended.
func (p *PE) spin() bool {
	var first, last time.Duration // readings of the clock
	node := p.node
	yielding := node.cfg.Crowded
	for polls := 1; ; polls++ {
		if p.Poll() || polls <= directPolls && !yielding && p.ReceiveDirect() {
			return true
		}
		spin.Relax()
		if yielding {
			node.giveWay()
		} else if polls&(node.pollsPerClock-1) != 0 {
			if p.idleClock.tell != nil && (polls <= directPolls || polls%pollsPerTiming == 0) {
				p.idleClock.stillIdle(p.Now())
			}
			continue
		}
		now := p.Now()
		if yielding && !node.cfg.Crowded && now-last > spinAlone/2 {
			p.lostCPU(now)
		}
		last = now
		if p.idleAt(now) || node.Ended() {
			return true
		}
		if first == 0 {
			first = now
		}
		if now-first > spinTotal || node.cfg.Rationed && now-first > spinRationed {
			return false
		}
		yielding = yielding || now-first > spinAlone
	}
}

// lostCPU notes that the PE offered its CPU, and another thread did take it.
func (p *PE) lostCPU(now time.Duration) {
	shared := p.idle.preemptions.add(now)
	if shared && p.node.cfg.Reseat != nil {
		p.node.cfg.Reseat(p.lane)
	}
}

// preemptions counts the times in quick succession that a PE lost its CPU.
type preemptions struct {
	count int
	last  time.Duration
}

// add counts one, and reports whether it shows that the PE shares its CPU with another.
// A helper thread would take it only once.
func (c *preemptions) add(now time.Duration) bool {
	if now-c.last > spinTotal {
		c.count = 0
	}
	c.count++
	c.last = now
	return c.count == 3
}

// GiveWay lets others have the CPU, if they may be short of one.
func (p *PE) GiveWay() {
	if p.node.cfg.Crowded || p.node.shareProcs {
		p.node.giveWay()
	}
}

func (n *Node) giveWay() {
	if n.shareProcs || !canYieldCPU {
		runtime.Gosched()
	}
	yieldCPU()
}

// sleep blocks until there may be something to take in or a timer to fire.
func (p *PE) sleep() {
	n := p.node
	p.inbox.asleep.Store(true)
	defer p.inbox.asleep.Store(false)
	var arrival <-chan struct{}
	if net := n.cfg.Network; net != nil {
		if !n.armUnlessPolled() {
			return
		}
		arrival = net.Wake()
	}
	if p.inbox.waiting() {
		return
	}
	var due <-chan time.Time
	if at, ok := p.NextTimer(); ok {
		if p.idle.alarm == nil {
			p.idle.alarm = time.NewTimer(time.Hour)
		}
		p.idle.alarm.Reset(at - p.Now())
		defer p.idle.alarm.Stop()
		due = p.idle.alarm.C
	}
	n.watch.peSleeps()
	defer n.watch.peWakes()
	select {
	case <-p.idle.woken:
	case <-arrival:
		n.armed.Store(false) // that was the network's only wake-up
	case <-due:
	case <-n.done:
	}
}
