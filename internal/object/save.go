package object

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// This file writes the core's own state as records, and load.go reads them. When, where and on
// which PE is for a service to say. Saving needs a quiescent job, and only reads the PE's data.

// Unsaved yields what a checkpoint would lose, a line each. Methods that lead are left out.
func (pe *PE) Unsaved(yield func(line string)) {
	for _, c := range pe.threads.started {
		if !c.thread.leads {
			yield(c.describeWait())
		}
	}
	for _, unsaved := range pe.hooks.unsaved {
		for _, line := range unsaved() {
			yield(line)
		}
	}
}

// SaveRun returns the PE's counters.
func (pe *PE) SaveRun() saved.Run {
	epoch := pe.futures.id.Serial()
	run := saved.Run{Epoch: epoch, Origin: pe.origin, FutureEpochs: epoch + 1 - pe.futures.firstSaved}
	pe.saveSerials(&run)
	return run
}

// OldestUnrun returns the place in the log of the oldest broadcast that some member on this PE
// has yet to run. It reports false if there is none.
func (c *Collection) OldestUnrun() (cursor uint64, ok bool) {
	end := c.broadcasts.log.End()
	cursor = end
	for _, ch := range c.live {
		if !ch.IsGuest() {
			cursor = min(cursor, ch.Cursor)
		}
	}
	return cursor, cursor < end
}

// SaveShared returns what every PE has of c, and announces the arguments of its broadcasts. unrun
// has the least that OldestUnrun gave on any PE, by collection.
func (c *Collection) SaveShared(w *saved.Writer, unrun map[ident.ID]uint64) saved.Collection {
	log := &c.broadcasts.log
	needed, ok := unrun[c.ID]
	if !ok {
		needed = log.End()
	}
	head := saved.Collection{
		Type: c.typ.StableName(), Shape: c.Shape, BoundTo: c.leaderID(), Placement: c.Placement, Sparse: c.Sparse,
		Balanced: c.Balanced, BalanceTag: c.BalanceTag, InsertEpoch: c.admissions.epoch, FirstCast: log.First(),
	}
	if c.OnDemand != noEntry {
		head.OnDemand = c.pe.program.entries[c.OnDemand].stable
	}
	for n := log.First(); n < log.End(); n++ {
		var record saved.Cast
		switch entry := log.At(n); {
		case entry.admission != nil:
			record = saved.Cast{Admission: true, Epoch: entry.admission.Epoch, Joins: entry.admission.Joins.Save(nil)}
		case entry.kind == logEnd:
			record.End = true
		case entry.kind == logMark:
			record.Mark = entry.mark
		case n < needed || entry.kind != logMethod:
			record.Spent = true
		default:
			record.Entry = entry.entry.stable
			record.Priority = entry.priority
			w.AnnounceWire(entry.entry.Arg, entry.arg)
		}
		head.Casts = append(head.Casts, record)
	}
	return head
}

// SaveChares writes the PE's chares, what only this PE has of their collections, and its futures
// and timers.
func (pe *PE) SaveChares(w *saved.Writer) {
	for c := range pe.Collections {
		c.save(w)
	}
	for ch := range pe.singles.all {
		ch.save(w)
	}
	pe.futures.save(w)
	pe.timers.save(w)
}

func (c *Collection) save(w *saved.Writer) {
	if c := c.asRoot(); c.reductions.IsRoot() {
		head := c.reductions.Save(w)
		for i := range c.broadcasts.marks.Len() {
			head.Marks = append(head.Marks, c.broadcasts.marks.At(i))
		}
		saved.Write(w, saved.KindLedger, ident.Ref{ID: c.ID}, head)
	}
	if n := c.admissions.guests; n > 0 {
		w.WriteHeadless(saved.KindGuests, ident.Ref{ID: c.ID, Key: n})
	}
	for _, ch := range c.live {
		ch.save(w)
	}
	if c == c.sites.arrays[0] {
		c.sites.save(w)
	}
}

func (s *sites) save(w *saved.Writer) {
	pe := s.pe
	for m := range s.allParked {
		to := addressOf(m).ref()
		arg, reply := openAddressed(m)
		head := pe.saveMessage(w, pe.program.entries[m.Label], arg, reply)
		head.Priority = m.Priority
		w.List("parked message", pe.collections.byID[to.ID].typ.Plan, saved.Write(w, saved.KindMessage, to, &head))
	}
	for key, k := range mapx.Sorted(s.kept) {
		var head []saved.Legacy
		for _, r := range k.remains {
			record, err := pe.collections.byID[r.Array].heirOf(key, r).saveParts(w).Legacy(r.Array)
			w.Check(err)
			head = append(head, record)
		}
		kind := saved.KindRemains
		if s.occupant(key) == nil {
			kind = saved.KindRemainsAtHome
		}
		if len(head) > 0 {
			saved.Write(w, kind, ident.Ref{ID: s.arrays[0].ID, Key: key}, &head)
		}
	}
}

func (ch *Chare) save(w *saved.Writer) {
	if w.Err() != nil {
		return
	}
	head, plan := ch.saveParts(w), ch.coll.typ.Plan
	kind, listed := saved.KindElement, "element"
	switch {
	case ch.flags&deadGuest != 0:
		saved.Write(w, saved.KindDeadGuest, ch.Ref, &head)
		return
	case ch.InGroup():
		listed = "group member"
	case ch.IsSingle():
		kind, listed = saved.KindSingle, "single chare"
		head.Type = ch.coll.typ.StableName()
	}
	w.Announce(checkpoint.Value{Plan: plan, At: ch.state, State: true})
	w.List(listed, plan, saved.Write(w, kind, ch.Ref, &head))
	w.Blame(ch)
}

// saveMessage returns the record of a message that waits, and announces its argument.
func (pe *PE) saveMessage(w *saved.Writer, e *Entry, arg []byte, reply ident.Ref) saved.Message {
	record := saved.Message{Entry: e.stable, Reply: reply}
	if e.Arg != nil {
		w.AnnounceWire(e.Arg, arg)
	} else if save := pe.builtins[e].Save; save != nil {
		save(arg, &record, w)
	} else {
		w.Check(fmt.Errorf("a message for %s cannot be saved", e.Name()))
	}
	return record
}
