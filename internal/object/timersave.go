package object

import (
	"math/bits"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A checkpoint needs a quiescent job, which timers that fire often would never allow. But to stop
// them at once would hang a job that is busy until one fires. So while a checkpoint waits, they take
// turns with it: in each stretch of time, twice as long as the last, they fire for the first half
// and wait for the second. Every PE begins at about the same moment, so the lulls soon overlap.

// lull is how a checkpoint affects a PE's timers.
type lull struct {
	phase   lullPhase
	began   time.Duration // on the PE's clock
	heldAt  time.Duration
	fired   bool        // one has, since they were last held
	overdue []ident.Ref // those that fell due while they were held
	events  []func()    // see Interject
}

type lullPhase uint8

const (
	ticking lullPhase = iota
	slowed
	stopped
)

const firstStretch = 256 * time.Microsecond

// SlowTimers has the PE's timers leave ever longer lulls, until ResumeTimers.
func (pe *PE) SlowTimers() {
	l := &pe.timers.lull
	if l.phase == ticking {
		l.began = pe.s.Now()
		l.fired = false
	}
	pe.timers.release(slowed)
}

// HoldTimers lets no timer fire until SlowTimers or ResumeTimers, so that they can be saved. It
// reports whether one has set something going since they were last held, or first slowed.
func (pe *PE) HoldTimers() (fired bool) {
	l := &pe.timers.lull
	fired = l.fired
	l.phase, l.heldAt, l.fired = stopped, pe.s.Now(), false
	return fired
}

// ResumeTimers has the timers fire when they are due.
func (pe *PE) ResumeTimers() { pe.timers.release(ticking) }

func (all *timers) release(phase lullPhase) {
	all.lull.phase = phase
	for _, r := range all.lull.overdue {
		if t := all.find(r); t != nil {
			all.setAlarm(r, t, 0)
		}
	}
	all.lull.overdue = nil
	for _, event := range all.lull.events {
		all.pe.s.Defer(sched.Func(func() { all.pe.Interject(event) }))
	}
	all.lull.events = nil
}

// Interject runs an event that no message has caused, and that may send. While a checkpoint holds
// the timers, the event waits with them.
func (pe *PE) Interject(event func()) {
	l := &pe.timers.lull
	if l.phase == stopped {
		l.events = append(l.events, event)
		return
	}
	l.fired = true
	event()
}

// putOff reports whether a timer that is due must wait for a checkpoint, and if so sees to its turn.
func (all *timers) putOff(r ident.Ref, t *timer) bool {
	l := &all.lull
	if l.phase == stopped {
		l.overdue = append(l.overdue, r)
		return true
	}
	if t.to.Mode() == ident.ModeFuture && all.pe.chareWaits() {
		return false // it may end that wait, and the census sees the method either wait or run
	}
	if rest := restOfLull(all.pe.s.Now() - l.began); rest > 0 {
		all.setAlarm(r, t, rest)
		return true
	}
	l.fired = true
	return false
}

// restOfLull returns how long timers must still wait, so long after they were slowed.
func restOfLull(elapsed time.Duration) time.Duration {
	if elapsed < firstStretch {
		return 0
	}
	stretch := firstStretch << (bits.Len64(uint64(elapsed/firstStretch)) - 1) // it began that long after, too
	if elapsed < stretch+stretch/2 {
		return 0
	}
	return 2*stretch - elapsed
}

// chareWaits reports whether a method that does not lead has started and not returned.
func (pe *PE) chareWaits() bool {
	return slices.ContainsFunc(pe.threads.started, func(c *Context) bool { return !c.thread.leads })
}

func (all *timers) save(w *saved.Writer) {
	for r, t := range all.all {
		left := max(t.delay-(all.lull.heldAt-t.since), 0)
		bytes := saved.Write(w, saved.KindTimer, r, &saved.Timer{Left: int64(left), To: t.to})
		w.Contents.Add(checkpoint.Item{Kind: "timer", Type: all.pe.targetOf(t.to), Count: 1, Bytes: bytes})
	}
}

func (pe *PE) targetOf(cb ident.Callback) string {
	if e := pe.program.byHash[cb.EntryHash()]; e != nil {
		return e.Name()
	}
	return "Future"
}

// LoadTimer makes this PE the keeper of a saved timer. Its time runs from [PE.FinishLoading].
func (pe *PE) LoadTimer(r *saved.Reader, ref ident.Ref, head saved.Timer) {
	r.Require(head.Left >= 0 && sendable(head.To) && pe.timers.inherit(ref, &timer{to: head.To, delay: time.Duration(head.Left)}))
}

func (all *timers) startLoaded() {
	now := all.pe.s.Now()
	for r, t := range all.all {
		if t.alarm == nil {
			t.since = now
			all.setAlarm(r, t, t.delay)
		}
	}
}
