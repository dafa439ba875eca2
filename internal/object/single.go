package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// keptChares is how many Chares of destroyed singles a PE keeps for reuse.
const keptChares = 1024

// singles is a PE's single chares. The PE that made one is its home, and finds
// it by slot.
type singles struct {
	id      ID
	slots   slots[singleSlot]
	foreign map[Ref]*Chare  // here, without a slot: made on another PE or in an earlier run
	away    map[Ref]*record // at home here, and elsewhere now
	types   []*collection   // by type
	spare   []*Chare
}

// singleSlot is empty while its chare is away.
type singleSlot struct {
	chare *Chare
	seed  *seed
}

// holds reports whether r is a living chare that was made on this PE, and is here.
func (s *singles) holds(r Ref) bool {
	if r.ID != s.id {
		return false
	}
	slot := s.slots.get(r.Key)
	return slot != nil && slot.chare != nil
}

func (pe *PE) findSingle(r Ref) *Chare {
	if r.ID != pe.singles.id {
		return pe.singles.foreign[r]
	}
	if slot := pe.singles.slots.get(r.Key); slot != nil {
		return slot.chare
	}
	return nil
}

func (pe *PE) singleDestination(r Ref) int {
	if pe.singles.foreign[r] != nil {
		return pe.id
	}
	if at := pe.lastSeen(pe.singles.away[r]); at != pe.id {
		return at
	}
	if guess, ok := pe.guesses.Get(r); ok {
		return guess
	}
	return pe.homeOf(r)
}

func (pe *PE) routeSingle(m message, via forwarding) {
	r := m.ref()
	if r.ID == pe.singles.id {
		if slot := pe.singles.slots.get(r.Key); slot != nil && slot.seed != nil {
			pe.sprout(slot.seed)
		}
	}
	if ch := pe.findSingle(r); ch != nil {
		pe.accept(ch, m, via)
	} else if home := pe.homeOf(r); home != pe.id {
		pe.forward(home, m, via.Sent)
	} else if rec := pe.singles.away[r]; rec != nil {
		pe.relay(rec, m, via)
	} else {
		pe.s.Abortf("a message for %s came from PE %d to a chare that has been destroyed", pe.program.entries[m.label].Name(), m.sender())
	}
}

// placeSingle makes ch live on this PE.
func (pe *PE) placeSingle(ch *Chare, typ *Type) {
	s := &pe.singles
	if s.types == nil {
		s.types = make([]*collection, len(pe.program.types))
	}
	if s.types[typ.index] == nil {
		s.types[typ.index] = &collection{pe: pe, typ: typ}
	}
	if ch.coll = s.types[typ.index]; ch.ID == s.id {
		*s.slots.get(ch.Key) = singleSlot{chare: ch}
	} else {
		put(&s.foreign, ch.Ref, ch)
		pe.shortcuts.drop(ch.Ref)
	}
}

func (pe *PE) evictSingle(ch *Chare) {
	if ch.flags |= gone; ch.ID == pe.singles.id {
		pe.singles.slots.get(ch.Key).chare = nil
	} else {
		delete(pe.singles.foreign, ch.Ref)
	}
}

func (pe *PE) singleLeft(r Ref, at location.Version) {
	rec := new(record)
	rec.Left(at)
	put(&pe.singles.away, r, rec)
}

// singleReturned drops the home's record of a chare that is back, or dead.
func (pe *PE) singleReturned(r Ref) {
	pe.retry(pe.singles.away[r].Died())
	delete(pe.singles.away, r)
	pe.guesses.Drop(r)
	pe.shortcuts.drop(r)
}

func (pe *PE) destroySingle(ch *Chare) {
	s := &pe.singles
	if ch.extra != nil && slices.ContainsFunc(ch.extra.Channels, func(end *channel) bool { return len(end.Buffer) > 0 }) {
		pe.s.Abortf("%v was destroyed before it received every value of its channels", ch)
	}
	pe.evictSingle(ch)
	if ch.version().Life != 0 {
		send(pe, envelope{to: pe.homeOf(ch.Ref), kind: kindDied}, ch.Ref)
	} else if ch.ID == s.id {
		s.slots.remove(ch.Key)
	}
	// With an extra, a thread, a broadcast or a task may still point to it.
	if ch.state = nil; ch.extra == nil && len(s.spare) < keptChares {
		s.spare = append(s.spare, ch)
	}
}

func (pe *PE) singleDied(r Ref) {
	if pe.singleReturned(r); r.ID == pe.singles.id {
		pe.singles.slots.remove(r.Key)
	}
}
