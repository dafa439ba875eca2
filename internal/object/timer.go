package object

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// timers is the program's pending timers that a PE keeps. timersave.go has what a checkpoint
// does to them.
type timers struct {
	handles[timer]
	pe   *PE
	lull lull
}

type timer struct {
	to    ident.Callback
	since time.Duration // on the PE's clock
	delay time.Duration // from then
	alarm *sched.Timer  // nil until the end of a restart
}

func (all *timers) begin(pe *PE, epoch uint64) {
	all.pe = pe
	all.handles.begin(pe, epoch)
}

// After sends cb once d has passed, and returns the timer.
func (c *Context) After(d time.Duration, cb ident.Callback) ident.Ref {
	all := &c.Check().timers
	all.pe.CheckCallback(cb)
	key, t := all.slots.Add()
	if t == nil {
		c.s.Abortf("a PE can have at most %d pending timers", slots.Max)
	}
	r := ident.Ref{ID: all.id, Key: key}
	*t = timer{to: cb, since: c.s.Now(), delay: max(d, 0)}
	all.setAlarm(r, t, d)
	return r
}

func (all *timers) setAlarm(r ident.Ref, t *timer, d time.Duration) {
	t.alarm = all.pe.s.After(d, sched.Func(func() { all.onDue(r) }))
}

func (all *timers) onDue(r ident.Ref) {
	t := all.find(r)
	if t == nil || all.lull.phase != ticking && all.putOff(r, t) {
		return
	}
	to := t.to
	all.remove(r)
	all.pe.Fire(to, nil)
}

// StopTimer ends a timer, on any PE, unless it has ended.
func (c *Context) StopTimer(r ident.Ref) {
	pe := c.Check()
	if r.ID == 0 {
		c.s.Abort(ident.ErrZero("Timer"))
	}
	to := control(pe.Keeper(r), labelStopTimer)
	if to.To == pe.id {
		pe.timers.stop(r)
		return
	}
	to.Priority = sched.Ahead // of the timer, if that falls due while its PE is in a long method
	message.Send(&pe.port, to, r)
}

func (all *timers) onStop(m message.Message) { all.stop(raw.Load[ident.Ref](m.Body)) }

func (all *timers) stop(r ident.Ref) {
	if t := all.find(r); t != nil {
		all.pe.s.Stop(t.alarm)
		all.remove(r)
	}
}
