package object

import (
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// When its log grows, a PE sweeps a collection: it offers the log to each element in turn.
//
// An entry is logged at once, whatever its priority, since a more urgent one may follow it. But it is
// shut until its turn comes. That turn opens the earlier entries too, which must run first.

// open returns the place of the first entry that no element may be offered yet.
func (b *broadcasts) open() uint64 { return b.log.End() - b.shut }

// openTo opens the entries before end, and has the sweep see to them.
func (b *broadcasts) openTo(end uint64) {
	if end > b.open() {
		b.shut = b.log.End() - end
		b.sweepAgain = b.sweeping
		b.sweeping = true
	}
}

// planSweeps gives a turn to each entry from a place on. Most have it now.
func (c *Collection) planSweeps(from uint64) {
	b, s := &c.broadcasts, c.pe.s
	now := false
	for n := max(from, b.log.First()); n < b.log.End(); n++ {
		entry := b.log.At(n)
		if entry.priority == 0 && !s.Outranked(0) {
			c.noteKept(entry)
			if !c.offerToGuests(n) {
				b.openTo(n + 1)
				now = true
			}
			continue
		}
		turn, label := &rankedSweep{c, n + 1, entry.priority}, uint16(noEntry)
		switch entry.kind {
		case logMethod:
			label = entry.entry.label
		case logAdmission: // urgent work may need the guests
			turn.priority = sched.Ahead
		}
		entry.queued = true
		s.DeferAs(sched.Head(kindPublish, label), len(entry.arg), turn.priority, turn)
	}
	if now && !b.sweepQueued {
		(*sweepTask)(c).Run()
	}
}

// sweepTask is a collection as the task of a sweep at the default priority.
type sweepTask Collection

func (t *sweepTask) Run() {
	c := (*Collection)(t)
	c.broadcasts.sweepQueued = c.sweep(0)
	switch {
	case !c.broadcasts.sweepQueued:
	case c.pe.s.Outranked(0):
		c.pe.s.DeferAs(0, 0, 0, t)
	default:
		c.pe.s.Defer(t)
	}
}

// rankedSweep is the turn of an entry that has a priority, or that came during more urgent work.
type rankedSweep struct {
	coll     *Collection
	end      uint64 // the place after the entry
	priority int64
}

func (t *rankedSweep) Run() {
	b := &t.coll.broadcasts
	b.openTo(t.end)
	if t.end > b.log.First() && b.log.At(t.end-1).queued {
		entry := b.log.At(t.end - 1)
		entry.queued = false
		t.coll.noteKept(entry)
	}
	more := t.coll.sweep(t.priority)
	if more {
		t.coll.pe.s.DeferAs(0, 0, t.priority, t)
	}
}

// sweep visits elements until the scheduler is due a turn, and reports whether there is more to do.
func (c *Collection) sweep(priority int64) (more bool) {
	b, s := &c.broadcasts, c.pe.s
	if seat := c.group.seat; seat != nil {
		seat.offerLog(priority)
	}
	for due := false; b.sweeping && b.swept < len(c.live); {
		if due || s.Outranked(priority) {
			return true
		}
		limit := s.Budget()
		if priority > 0 {
			limit = 1 // a message of default priority would not interrupt a run
		}
		due = s.Spend(c.sweepSome(limit))
	}
	b.swept = 0
	b.sweeping = b.sweepAgain
	b.sweepAgain = false
	return b.sweeping
}

// sweepSome visits the next element, and returns how many it visited: up to limit of those that
// need only the newest broadcast get it in one run.
func (c *Collection) sweepSome(limit int) (visited int) {
	pe, log := c.pe, &c.broadcasts.log
	if open := c.broadcasts.open(); open > log.First() {
		newest := open - 1
		if next := log.At(newest); next.kind == logMethod && next.entry.simple {
			watched := flags(0)
			if c.passer != nil {
				watched = observed
			}
			ch := c.takeIfAt(newest, watched)
			if ch != nil {
				run := &pe.plain.run
				run.calls, run.limit = 1, limit
				run.batch, run.sweeping, run.cursor, run.arg = nil, c, newest, next.arg
				if next.token.Covered() {
					c.runCovered(ch, next)
				} else {
					outer := pe.s.Swap(sched.Token{})
					pe.deliver(ch, next.entry, next.arg, ident.Ref{})
					pe.s.Resume(outer)
				}
				run.arg = nil
				return run.calls
			}
		}
	}
	ch := c.live[c.broadcasts.swept]
	c.broadcasts.swept++
	ch.flags |= behind
	ch.followUp(false)
	return 1
}

// takeIfAt returns the sweep's next element if the broadcast at cursor is all that it needs, and
// moves both on. Otherwise it returns nil. watched is observed if the run is, and else 0.
func (c *Collection) takeIfAt(cursor uint64, watched flags) *Chare {
	if i := uint(c.broadcasts.swept); i < uint(len(c.live)) {
		if ch := c.live[i]; ch.Cursor == cursor && ch.flags&^holding == watched && !ch.IsGuest() {
			c.broadcasts.swept++
			ch.Cursor++
			return ch
		}
	}
	return nil
}

// offerLogAheadOf is offerLog, if the element's next entry is more urgent than a priority.
func (c *Collection) offerLogAheadOf(ch *Chare, priority int64) (again bool) {
	b := &c.broadcasts
	if ch.IsGuest() {
		return false
	}
	ch.Cursor = b.pastAdmissions(ch.Cursor)
	return ch.Cursor < b.open() && b.rank(ch.Cursor) < priority && c.offerLog(ch)
}

// offerLog moves an element along the log, and reports whether it should be looked at again.
func (c *Collection) offerLog(ch *Chare) (again bool) {
	log, open := &c.broadcasts.log, c.broadcasts.open()
	if ch.IsGuest() {
		return c.offerAdmission(ch)
	}
	ch.Cursor = c.broadcasts.pastAdmissions(ch.Cursor)
	if ch.Cursor >= open {
		ch.flags &^= behind
		return false
	}
	next := log.At(ch.Cursor)
	if ch.held != nil {
		ch.held.debt.broadcast = false
	}
	if next.kind == logEnd {
		return ch.reachEnd()
	}
	if next.kind == logMethod && next.entry.guarded {
		if ready, _ := ch.isReadyFor(next.entry, next.arg); !ready {
			return false
		}
	}
	if next.kind == logMethod && ch.givesWay(next.priority) { // the rank is no higher, and costs more
		if rank := c.broadcasts.rank(ch.Cursor); ch.givesWay(rank) {
			ch.awaitTurn(rank)
			ch.held.debt.broadcast = true
			return false
		}
	}
	ch.Cursor++
	if ch.Cursor == open {
		ch.flags &^= behind
	}
	switch next.kind {
	case logMethod:
		outer := c.pe.s.Swap(next.token.Part(ch.Weight.Lo))
		ch.Invoke(next.entry, next.arg)
		ch.moveIfCovered()
		c.pe.s.Resume(outer)
	case logMark:
		round := reduction.Round{ID: c.ID, Stream: reduction.Marks, N: next.mark}
		c.reductions.Add(round, reduction.Spec{Op: reducer.Nothing()}, ch.Key, ch.Weight, nil)
	}
	return true
}
