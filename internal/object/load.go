package object

import (
	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// This file is the inverse of save.go. It runs no method: a restored chare waits for
// [PE.FinishLoading]. A false record is an error in the Reader.

// LoadRun makes the PE's counters go on from a saved run.
func (pe *PE) LoadRun(r *saved.Reader, run saved.Run) {
	if r.Require(run.Epoch < ident.MaxSerial && run.FutureEpochs <= run.Epoch+1) {
		pe.beginRun(run.Origin, run.Epoch+1)
		pe.futures.firstSaved = run.Epoch + 1 - run.FutureEpochs
		pe.loadSerials(r, &run)
		pe.router.stays = pe.restoredVersion().Life
	}
}

// restoredVersion is that of every chare which restarts away from its home.
func (pe *PE) restoredVersion() location.Version {
	return location.Version{Life: pe.origin + 1, Moves: pe.origin + 1}
}

// LoadCollection installs a saved collection, with no chares, and reads its log.
func (pe *PE) LoadCollection(r *saved.Reader, spec Spec, head *saved.Collection) *Collection {
	c := pe.install(spec, nil, nil)
	pe.claimSerial(c.ID)
	c.admissions.epoch = head.InsertEpoch
	c.reductions.MembersChanged()
	b := &c.broadcasts
	b.log.StartAt(head.FirstCast)
	for _, record := range head.Casts {
		b.log.Add(b.log.End(), pe.loadLogEntry(r, record))
	}
	b.next = b.log.End()
	c.loadEnding()
	return c
}

func (pe *PE) loadLogEntry(r *saved.Reader, record saved.Cast) logEntry {
	switch {
	case record.Admission:
		return logEntry{kind: logAdmission, admission: &admission{record.Epoch, reduction.LoadCounts(record.Joins, false)}}
	case record.End:
		return logEntry{kind: logEnd}
	case record.Spent:
		return logEntry{kind: logAdmission} // it keeps the place, and admits nobody
	case record.Entry == "":
		return logEntry{kind: logMark, mark: record.Mark}
	}
	e, err := pe.program.EntryByName(record.Entry)
	if !r.Check(err) || !r.Require(e.Arg != nil) {
		return logEntry{kind: logAdmission}
	}
	return logEntry{kind: logMethod, entry: e, arg: r.Wire(e.Arg), priority: record.Priority}
}

// StartAfresh is for a loaded group whose size has changed. It drops the log, and returns this PE's
// new member, if it has one, with a zero state.
func (c *Collection) StartAfresh() (member *Chare) {
	c.broadcasts = broadcasts{}
	c.broadcasts.startAt(c.pe.origin)
	c.checkDirect()
	for key := range c.homes.Keys(c.pe.id) {
		member = &Chare{state: c.typ.New(), Ref: ident.Ref{ID: c.ID, Key: key}, membership: c.pe.firstMembership()}
		c.addLoaded(member)
	}
	return member
}

// Absorb is [Chare.loadParts] for a member from StartAfresh that takes over a saved one. It stays
// where it is in the group's broadcasts and reductions, so the record must have no count of those.
func (ch *Chare) Absorb(record saved.Chare, r *saved.Reader) {
	record.Cursor, record.Count, record.Weight = ch.Cursor, ch.Count, reduction.SaveWeight(ch.Weight)
	ch.loadParts(&record, r)
}

func (c *Collection) addLoaded(ch *Chare) {
	c.add(ch)
	if shared := c.group.shared; shared != nil {
		shared.state = ch.state
		shared.started.Store(true)
		shared.ready.Store(true)
	}
	if seat := c.group.seat; seat != nil {
		seat.seatLoaded(ch)
	}
}

// LoadLedger gives the root its account of the reductions and the marks.
func (c *Collection) LoadLedger(r *saved.Reader, head *saved.Ledger) {
	c = c.loadRoot()
	for _, mark := range head.Marks {
		c.broadcasts.marks.PushBack(mark)
	}
	c.reductions.Load(r, head)
}

// LoadGuests counts inserts that await DoneInserting, as if this PE had sent them.
func (c *Collection) LoadGuests(n uint64) { c.admissions.guests += n }

// LoadElement reads an element or a group's member. It returns nil after an error.
func (c *Collection) LoadElement(r *saved.Reader, key uint64, head *saved.Chare) *Chare {
	ch := &Chare{state: c.typ.New(), Ref: ident.Ref{ID: c.ID, Key: key}, coll: c}
	ch.loadParts(head, r)
	fits := c.Find(key) == nil && (head.Guest || head.Cursor >= c.broadcasts.log.First() && head.Cursor <= c.broadcasts.log.End())
	r.Require(fits)
	ch.loadState(r)
	if r.Err() != nil {
		return nil
	}
	c.addLoaded(ch)
	return ch
}

// LoadDeadGuest reads an element that was destroyed before it was admitted. It returns nil after an error.
func (c *Collection) LoadDeadGuest(r *saved.Reader, key uint64, head *saved.Chare) *Chare {
	ch := &Chare{Ref: ident.Ref{ID: c.ID, Key: key}, coll: c, flags: deadGuest}
	ch.loadParts(head, r)
	if !r.Require(head.Guest) {
		return nil
	}
	successor := c.Find(key)
	c.add(ch)
	c.setElement(key, successor)
	return ch
}

// LoadSingle reads a single chare. It returns nil after an error.
func (pe *PE) LoadSingle(r *saved.Reader, ref ident.Ref, typ *Type, head *saved.Chare) *Chare {
	if !r.Require(ref.IsSingle() && ref.ID != pe.singles.id && pe.singles.foreign[ref] == nil) {
		return nil
	}
	ch := &Chare{state: typ.New(), Ref: ref}
	pe.singles.place(ch, typ)
	ch.loadParts(head, r)
	ch.loadState(r)
	if r.Err() != nil {
		return nil
	}
	return ch
}

func (ch *Chare) loadState(r *saved.Reader) {
	r.Value(checkpoint.Value{Plan: ch.coll.typ.Plan, At: ch.state})
}

// LoadedAway marks a chare that was loaded away from its home, which must be told with RecordAway.
func (ch *Chare) LoadedAway() { ch.more().at = ch.coll.pe.restoredVersion() }

// RecordAway tells a chare's home which PE has loaded it.
func (pe *PE) RecordAway(r ident.Ref, at int) {
	arrived, record := pe.restoredVersion(), pe.homeRecord(r)
	record.Left(location.Version{Life: arrived.Life, Moves: arrived.Moves - 1})
	record.Seen(arrived, at)
}

// LoadRemains reads what destroyed elements left at a key of the arrays that are bound to c.
func (c *Collection) LoadRemains(r *saved.Reader, key uint64, all []saved.Legacy) {
	for _, record := range all {
		array := c.pe.Collection(record.Array)
		if !r.Require(array != nil && array.sites == c.sites) {
			return
		}
		heir := array.heirOf(key, remains{})
		heir.loadParts(new(record.Chare()), r)
		c.sites.addRemains(key, remains{Array: record.Array, Parts: heir.endParts()})
	}
}

// LoadParked reads a message for an absent element, and sends it again.
func (pe *PE) LoadParked(r *saved.Reader, to ident.Ref, head *saved.Message) {
	e, arg := pe.loadMessage(r, head)
	if r.Err() == nil {
		pe.SendWire(to, e, arg, &Manner{Priority: head.Priority, Reply: head.Reply})
	}
}

func (pe *PE) loadMessage(r *saved.Reader, record *saved.Message) (e *Entry, arg []byte) {
	e, err := pe.program.EntryByName(record.Entry)
	if !r.Check(err) {
		return nil, nil
	}
	if e.Arg != nil {
		return e, r.Wire(e.Arg)
	}
	ok := false
	if load := pe.builtins[e].Load; load != nil {
		arg, ok = load(record)
	}
	r.Require(ok)
	return e, arg
}

// FinishLoading sets the PE's restored chares and timers going, once their Arrived methods have run.
func (pe *PE) FinishLoading(chares []*Chare) {
	for _, ch := range chares {
		pe.hooks.tellArrived(ch)
	}
	for _, ch := range chares {
		ch.FollowUp()
	}
	for c := range pe.Collections {
		c.checkCrew()
	}
	pe.timers.startLoaded()
	for c := range pe.Collections {
		c.resumeEnding()
	}
	for _, restarted := range pe.hooks.restarted {
		restarted()
	}
}
