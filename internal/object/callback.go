package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// callbacks is what a PE needs to send values to callbacks, now or later.
type callbacks struct {
	lastEntry *Entry // saves a map lookup when one callback is used again and again
	byMode    [ident.ModeMask + 1]func(cb ident.Callback, e *Entry, wire []byte)
	announce  func(reduction.Outcome, Whole)
}

// HandleCallbacks has a service send the values for the callbacks of a mode.
func (pe *PE) HandleCallbacks(mode int, send func(cb ident.Callback, e *Entry, wire []byte)) {
	pe.callbacks.byMode[mode] = send
}

// CheckCallback aborts if cb is zero.
func (pe *PE) CheckCallback(cb ident.Callback) {
	if cb.Entry == 0 {
		pe.s.Abort(ident.ErrZero("Callback"))
	}
}

// Fire sends an encoded value to cb.
func (c *Context) Fire(cb ident.Callback, wire []byte) {
	c.Check().CheckCallback(cb)
	c.fire(cb, wire)
}

// Fire is [Context.Fire] for a value from the runtime, not from a method.
func (pe *PE) Fire(cb ident.Callback, wire []byte) { pe.own.fire(cb, wire) }

func (c *Context) fire(cb ident.Callback, wire []byte) {
	all := &c.pe.callbacks
	if cb.Mode() == ident.ModeFuture {
		c.pe.futures.send(cb.Target, wire, cb.Priority)
		return
	}
	if all.lastEntry == nil || all.lastEntry.hash != cb.EntryHash() {
		all.lastEntry = c.pe.program.byHash[cb.EntryHash()]
	}
	switch e := all.lastEntry; {
	case e == nil:
		c.s.Abortf("a Callback names an entry that this job does not have: it was registered after the job began, or removed since the checkpoint")
	case cb.Mode() == ident.ModeOne:
		c.SendWire(cb.Target, e, wire, &Manner{Priority: cb.Priority})
	case cb.Mode() == ident.ModeAll:
		c.Broadcast(cb.Target.ID, e, wire, cb.Priority)
	default:
		all.byMode[cb.Mode()](cb, e, wire)
	}
}

// OnQuiescence sends cb when the job is next quiescent.
func (c *Context) OnQuiescence(cb ident.Callback) {
	pe := c.Check()
	pe.CheckCallback(cb)
	c.s.OnQuiescence(sched.Func(func() { pe.Fire(cb, nil) }))
}

// WaitQuiescence returns when the job is next quiescent.
func (c *Context) WaitQuiescence() {
	c.MayWait("WaitQuiescence")
	c.s.OnQuiescence(c.Waker())
	c.Wait("quiescence")
}
