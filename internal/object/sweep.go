package object

import (
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// When its log grows, a PE sweeps a collection: it offers the log to each element in turn.

func (c *Collection) startSweep() {
	b := &c.broadcasts
	b.sweepAgain = b.sweeping
	if !b.sweeping {
		b.sweeping = true
		(*sweepTask)(c).Run()
	}
}

// sweepTask is a collection as the task of its sweep. It gives the scheduler a turn now and then.
type sweepTask Collection

func (t *sweepTask) Run() {
	c, b := (*Collection)(t), &t.broadcasts
	for b.swept < len(c.live) {
		due := c.pe.s.Spend(c.sweepSome())
		if due && b.swept < len(c.live) {
			c.pe.s.Defer(t)
			return
		}
	}
	b.swept = 0
	b.sweeping = b.sweepAgain
	b.sweepAgain = false
	if b.sweeping {
		c.pe.s.Defer(t)
	}
}

// sweepSome visits the next element, and returns how many it visited: those that need only the
// newest broadcast get it in one run.
func (c *Collection) sweepSome() (visited int) {
	pe, log := c.pe, &c.broadcasts.log
	if newest := log.End() - 1; log.End() != log.First() {
		if next := log.At(newest); next.kind == logMethod && next.entry.simple {
			ch := c.takeIfAt(newest)
			if ch != nil {
				run := &pe.plain.run
				run.calls, run.limit = 1, pe.s.Budget()
				run.batch, run.sweeping, run.cursor, run.arg = nil, c, newest, next.arg
				pe.deliver(ch, next.entry, next.arg, ident.Ref{})
				run.arg = nil
				return run.calls
			}
		}
	}
	ch := c.live[c.broadcasts.swept]
	c.broadcasts.swept++
	ch.flags |= behind
	ch.FollowUp()
	return 1
}

// takeIfAt returns the sweep's next element if the broadcast at cursor is all that it needs, and
// moves both on. Otherwise it returns nil.
func (c *Collection) takeIfAt(cursor uint64) *Chare {
	if i := uint(c.broadcasts.swept); i < uint(len(c.live)) {
		if ch := c.live[i]; ch.Cursor == cursor && ch.flags&^holding == 0 && !ch.IsGuest() {
			c.broadcasts.swept++
			ch.Cursor++
			return ch
		}
	}
	return nil
}

// offerLog moves an element along the log, and reports whether it should be looked at again.
func (c *Collection) offerLog(ch *Chare) (again bool) {
	log := &c.broadcasts.log
	if ch.IsGuest() {
		return c.offerAdmission(ch)
	}
	if ch.Cursor >= log.End() {
		ch.flags &^= behind
		return false
	}
	next := log.At(ch.Cursor)
	if next.kind == logMethod && next.entry.guarded {
		if ready, _ := ch.isReadyFor(next.entry, next.arg); !ready {
			return false
		}
	}
	ch.Cursor++
	if ch.Cursor == log.End() {
		ch.flags &^= behind
	}
	switch next.kind {
	case logMethod:
		ch.Invoke(next.entry, next.arg)
	case logMark:
		round := reduction.Round{ID: c.ID, Stream: reduction.Marks, N: next.mark}
		c.reductions.Add(round, reduction.Spec{Op: reducer.Nothing()}, ch.Key, ch.Weight, nil)
	}
	return true
}
