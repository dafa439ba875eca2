package object

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// A single chare is in no collection. It is named first, and started later, perhaps on another
// PE; a service decides when and where. The PE that named it is its home.

// keptChares is how many Chares of destroyed singles a PE keeps for reuse.
const keptChares = 1024

// singles is a PE's single chares.
type singles struct {
	pe       *PE
	id       ident.ID // of those that this PE names in this run
	slots    slots.Table[singleSlot]
	foreign  map[ident.Ref]*Chare      // here, without a slot: named on another PE or in an earlier run
	away     map[ident.Ref]*homeRecord // whose home this is, and which are elsewhere
	standIns []*Collection             // by type
	spare    freelist.List[Chare]
}

// singleSlot is empty while its chare is away.
type singleSlot struct {
	chare     *Chare
	unstarted Unstarted
}

// Unstarted is a single chare that has a name, but has not run its init.
type Unstarted interface {
	// Start must call [PE.StartSingle] now, since a message has come for the chare.
	Start()
}

func (s *singles) begin(pe *PE, epoch uint64) {
	s.pe = pe
	s.id = ident.MakeID(ident.ClassSingle, pe.id, epoch)
	s.slots.Origin = pe.origin
}

// NameSingle returns the name of a new single chare.
func (pe *PE) NameSingle(unstarted Unstarted) ident.Ref {
	key, slot := pe.singles.slots.Add()
	if slot == nil {
		pe.s.Abortf("a PE can be the maker of at most %d living single chares", slots.Max)
	}
	slot.unstarted = unstarted
	return ident.Ref{ID: pe.singles.id, Key: key}
}

// ReleaseSingle is for an unstarted chare that is about to leave the PE which named it. It
// returns what StartSingle needs, wherever that is called.
func (pe *PE) ReleaseSingle(r ident.Ref) location.Version {
	pe.singles.slots.Get(r.Key).unstarted = nil
	return pe.recordLeaving(r)
}

// ExpectAt has this PE send its messages for a chare to another, until it hears better.
func (pe *PE) ExpectAt(r ident.Ref, at int) { pe.router.hints.Put(r, at) }

// StartSingle makes a single chare on this PE, and runs its init. at is zero unless the chare
// has been released. It must be called outside any method.
func (pe *PE) StartSingle(r ident.Ref, at location.Version, init *Entry, arg []byte) {
	s := &pe.singles
	ch := s.spare.TakeOrNew()
	ch.Ref = r
	ch.flags = unborn
	s.place(ch, init.Type)
	switch {
	case at.Life == 0:
	case r.ID == s.id:
		s.forgetAway(r)
	default:
		at.Moves++
		ch.more().at = at
		pe.reportHere(r, at)
	}
	ch.initialize(init, arg)
	if ch.flags&needsFollowUp != 0 {
		ch.FollowUp()
	}
}

// own returns a chare that this PE named, if it is here and has started.
func (s *singles) own(key uint64) *Chare {
	if slot := s.slots.Get(key); slot != nil {
		return slot.chare
	}
	return nil
}

// isAway reports whether a chare that this PE named lives on another.
func (s *singles) isAway(key uint64) bool {
	slot := s.slots.Get(key)
	return slot != nil && slot.chare == nil && slot.unstarted == nil
}

func (s *singles) route(r ident.Ref, m message.Message, via forwarding) {
	pe := s.pe
	if r.ID == s.id {
		if slot := s.slots.Get(r.Key); slot != nil && slot.unstarted != nil {
			slot.unstarted.Start()
		}
	}
	if ch := pe.findHere(r); ch != nil {
		pe.accept(ch, m, via)
	} else if home := pe.Home(r); home != pe.id {
		pe.forward(home, m, via.Sent)
	} else if record := s.away[r]; record != nil {
		pe.relay(record, m, via)
	} else if !pe.offerAbsent(nil, m) {
		pe.s.Abortf("a message for %s came from PE %d to a chare that has been destroyed", pe.program.entries[m.Label].Name(), addressOf(m).sender())
	}
}

// place puts ch on this PE.
func (s *singles) place(ch *Chare, typ *Type) {
	if s.standIns == nil || s.standIns[typ.index] == nil {
		s.addStandIn(typ)
	}
	ch.enrol(s.standIns[typ.index])
	if ch.ID == s.id {
		*s.slots.Get(ch.Key) = singleSlot{chare: ch}
	} else {
		mapx.Put(&s.foreign, ch.Ref, ch)
		s.pe.router.cache.Drop(ch.Ref)
	}
}

func (s *singles) addStandIn(typ *Type) {
	if s.standIns == nil {
		s.standIns = make([]*Collection, len(s.pe.program.types))
	}
	s.standIns[typ.index] = s.pe.standIn(typ)
}

// remove takes ch off this PE.
func (s *singles) remove(ch *Chare) {
	ch.flags |= gone
	if ch.ID == s.id {
		s.slots.Get(ch.Key).chare = nil
	} else {
		delete(s.foreign, ch.Ref)
		s.pe.router.cache.Drop(ch.Ref)
	}
}

func (s *singles) record(r ident.Ref) *homeRecord {
	if s.away[r] == nil {
		mapx.Put(&s.away, r, new(homeRecord))
	}
	return s.away[r]
}

// forgetAway drops the home's record of a chare that is back, or dead.
func (s *singles) forgetAway(r ident.Ref) {
	s.pe.retry(s.away[r].Died())
	delete(s.away, r)
	s.pe.router.hints.Drop(r)
	s.pe.router.cache.Drop(r)
}

func (s *singles) destroy(ch *Chare) {
	if ch.ID == s.id {
		ch.flags |= gone
		s.slots.Remove(ch.Key)
	} else {
		s.destroyForeign(ch)
	}
	ch.state.At = nil
	// If it has an extra, a thread, a broadcast or a task may still point to it.
	if ch.extra == nil {
		s.spare.Keep(ch, keptChares)
	}
}

func (s *singles) destroyForeign(ch *Chare) {
	s.remove(ch)
	if ch.version().Life != 0 {
		s.pe.s.Aside(func() { message.Send(&s.pe.port, control(s.pe.Home(ch.Ref), labelDied), ch.Ref) })
	}
}

// diedAway is told, at its home, of a chare that was destroyed on another PE.
func (s *singles) diedAway(r ident.Ref) {
	s.forgetAway(r)
	if r.ID == s.id {
		s.slots.Remove(r.Key)
	}
}

// all yields the chares on this PE, in a repeatable order.
func (s *singles) all(yield func(*Chare) bool) {
	for slot := range s.slots.Values {
		if slot.chare != nil && !yield(slot.chare) {
			return
		}
	}
	for _, r := range slices.SortedFunc(maps.Keys(s.foreign), ident.Ref.Compare) {
		if !yield(s.foreign[r]) {
			return
		}
	}
}
