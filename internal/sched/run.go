package sched

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

const (
	// An idle PE spins alone for spinAlone, then offers its CPU to others
	// between looks, and sleeps after spinTotal.
	spinAlone = 30 * time.Microsecond
	spinTotal = 500 * time.Microsecond

	// A wait may end before it reads the clock, so one in this many starts with that.
	timerWaits = 32
)

// Run schedules until the job ends.
func (p *PE) Run() {
	defer p.node.watch.rest()
	defer p.Close()
	p.Guard(func() {
		for !p.node.Ended() {
			for p.Step() {
			}
			if !p.node.Ended() && !p.Settle() {
				p.wait()
			}
		}
	})
}

// wait returns when there may be work.
func (p *PE) wait() {
	if p.waits++; p.waits%timerWaits == 0 {
		if p.fireTimers(p.Now()); p.pending() {
			return
		}
	}
	publish(&p.activity, 0)
	if p.tracer != nil {
		p.tracer.Idle(true)
	}
	for !p.spin() {
		p.sleep()
	}
	if p.tracer != nil {
		p.tracer.Idle(false)
	}
	// What just came runs first, without another look at the network.
	p.budget, p.servedAt, p.emptyPolls, p.spare = p.stride+1, 0, 0, false
	if run := &p.queue.run; !run.done() && !p.attention.Load() { // it was caught
		p.runFront(run)
		if p.settled = false; p.interrupted {
			p.resume()
		}
	}
}

// spin looks for work for a while. It also reports true if the job has ended.
func (p *PE) spin() bool {
	var since, last time.Duration
	polite := p.node.cfg.Crowded
	for looks := 1; ; looks++ {
		if p.look() || looks <= watchfulLooks && !polite && p.catch() {
			return true
		}
		if spin.Relax(); polite {
			p.giveWay()
		} else if looks&p.node.lookMask != 0 {
			continue
		}
		now := p.Now()
		if polite && !p.node.cfg.Crowded && now-last > spinAlone/2 {
			p.displaced(now)
		}
		last = now
		if p.fireTimers(now); p.pending() || p.node.Ended() {
			return true
		}
		if since == 0 {
			since = now
		}
		if polite = polite || now-since > spinAlone; now-since > spinTotal {
			return false
		}
	}
}

// displacements counts the times in quick succession that a PE gave way, and
// another thread did take its CPU.
type displacements struct {
	count int
	last  time.Duration
}

// displaced notes one. A helper thread takes the CPU once, and another PE again and again.
func (p *PE) displaced(now time.Duration) {
	d := &p.displacements
	if now-d.last > spinTotal {
		d.count = 0
	}
	if d.count, d.last = d.count+1, now; d.count == 3 && p.node.cfg.Reseat != nil {
		p.node.cfg.Reseat(p.lane)
	}
}

// look is takeIn for a PE with no work, and reports whether it now has some.
func (p *PE) look() bool {
	found := p.port != nil && p.port.Poll()
	if found && len(p.forwards) > 0 {
		p.forward()
	}
	if p.inbox.waiting() {
		p.drainInbox()
		found = true
	}
	return found && p.pending()
}

// GiveWay lets others have the CPU, if they may be short of one.
func (p *PE) GiveWay() {
	if p.node.cfg.Crowded || p.node.shareProcs {
		p.giveWay()
	}
}

func (p *PE) giveWay() {
	if p.node.shareProcs || !canYieldCPU {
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
		if !net.Arm() {
			return
		}
		arrival = net.Wake()
	}
	if p.inbox.waiting() {
		return
	}
	var due <-chan time.Time
	if at, ok := p.NextTimer(); ok {
		if p.alarm == nil {
			p.alarm = time.NewTimer(time.Hour)
		}
		p.alarm.Reset(at - p.Now())
		defer p.alarm.Stop()
		due = p.alarm.C
	}
	n.watch.rest()
	defer n.watch.rouse()
	select {
	case <-p.inbox.wake:
	case <-arrival:
	case <-due:
	case <-n.done:
	}
}

// unwind is the panic that takes a goroutine out of the user's code once the
// job has ended.
type unwind struct{}

// Abort ends the job with err, and does not return.
func (p *PE) Abort(err error) {
	p.fail(err)
	panic(unwind{})
}

// Abortf is Abort with a formatted cause.
func (p *PE) Abortf(format string, args ...any) { p.Abort(fmt.Errorf(format, args...)) }

// Exit ends the job with a code, and does not return.
func (p *PE) Exit(code int) {
	p.node.End(Result{Code: code})
	panic(unwind{})
}

func (p *PE) fail(err error) {
	if p.node.Ended() {
		return
	}
	where := ""
	if p.Hooks.Running != nil {
		if where = p.Hooks.Running(); where != "" {
			where = " in " + where
		}
	}
	p.node.Fail(fmt.Errorf("PE %d%s: %w", p.id, where, err))
}

// Guard runs f, and makes a panic or a Goexit in it the end of the job.
func (p *PE) Guard(f func()) {
	returned := false
	defer func() {
		if !returned {
			if err := Cause(recover()); err != nil {
				p.fail(err)
			}
		}
	}()
	f()
	returned = true
}

// Cause turns what a deferred function recovered, from a function that did not
// return, into an error with the stack. It returns nil for an Abort or an Exit.
func Cause(recovered any) error {
	switch v := recovered.(type) {
	case unwind:
		return nil
	case nil:
		return errors.New("runtime.Goexit was called, as t.Fatal does\n" + userStack())
	case error:
		return fmt.Errorf("panic: %w\n%s", v, userStack())
	default:
		return fmt.Errorf("panic: %v\n%s", v, userStack())
	}
}

// Close unwinds the threads that still wait. It must run on the goroutine that
// stepped the PE.
func (p *PE) Close() { p.threads.close() }
