package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// The elements at one key of arrays that are bound together share a PE. They are called the key's
// site, and the key's home tracks the site, not each element. Most arrays are bound to no other,
// so most sites are one element.
//
// A key has one site at a time. An insert goes to the site if there is one, and waits there if its
// index is taken, so a rebirth cannot overtake a death.

// sites is one PE's view of the sites of some arrays that are bound together.
type sites struct {
	pe      *PE
	arrays  []*Collection             // in the order that they came
	index   *siteIndex                // nil while they are few
	records directory.Map[homeRecord] // at a home: sites elsewhere, and keys with parked messages
	kept    map[uint64]*kept          // only for the keys that have something
	watches map[uint64]*Watch         // the first of each key that has some
}

// kept is what belongs to a key, not to an element. It is at the site, or at the home while the
// key has no element.
type kept struct {
	parked  []message.Message
	inserts []message.Message // at a sealed site: they follow it once it has left
	remains []remains         // sorted by array
}

// Bound returns the arrays that are bound together with c, c among them until it has ended.
// On one PE, all have the same first.
func (c *Collection) Bound() []*Collection {
	if c.sites == nil {
		return nil
	}
	return c.sites.arrays
}

// isSealed reports whether key's site is on this PE, and runs nothing until it has left. No element
// may join it: one whose init waited for the others would keep them all here.
func (s *sites) isSealed(key uint64) bool {
	occupant := s.occupant(key)
	return occupant != nil && occupant.flags&sealed != 0
}

// isAway reports, at a key's home, whether the key has a site on another PE.
func (s *sites) isAway(key uint64) bool {
	record := s.records.Get(key)
	return record != nil && record.Alive()
}

// HasSite reports, at a key's home, whether the element there may exist, here or elsewhere.
func (c *Collection) HasSite(key uint64) bool { return c.Find(key) != nil || c.sites.isAway(key) }

func (s *sites) record(key uint64) *homeRecord {
	record := s.records.Get(key)
	if record == nil {
		record = s.pe.router.records.Get()
		s.records.Put(key, record)
	}
	return record
}

// forgetAway drops the home's record of a key whose site is here or nowhere.
func (s *sites) forgetAway(key uint64) {
	if record := s.records.Take(key); record != nil {
		s.pe.retry(record.Died())
		s.pe.router.records.Put(record)
		s.stir(key, location.Unknown)
	}
}

func (s *sites) keep(key uint64) *kept {
	if s.kept[key] == nil {
		mapx.Put(&s.kept, key, new(kept))
	}
	return s.kept[key]
}

// park keeps a message at a site until an element comes or goes there.
func (s *sites) park(key uint64, m message.Message) {
	k := s.keep(key)
	k.parked = append(k.parked, s.pe.port.Keep(m))
	if m.Kind == kindInsert {
		mapx.Put(&s.pe.collections.parkedInserts, addressOf(m).ref(), k.parked[len(k.parked)-1])
	}
}

// release sends a key's parked messages on their way again.
func (s *sites) release(key uint64) {
	k := s.kept[key]
	if k == nil {
		return
	}
	for _, m := range k.parked {
		if m.Kind == kindInsert {
			delete(s.pe.collections.parkedInserts, addressOf(m).ref())
		}
	}
	s.pe.retry(k.inserts)
	s.pe.retry(k.parked)
	k.inserts, k.parked = nil, nil
	s.tidy(key, k)
}

func (s *sites) tidy(key uint64, k *kept) {
	if len(k.remains)+len(k.parked)+len(k.inserts) == 0 {
		delete(s.kept, key)
	}
}

// empty releases a key, and removes and returns its remains.
func (s *sites) empty(key uint64) []remains {
	k := s.kept[key]
	if k == nil {
		return nil
	}
	s.release(key)
	delete(s.kept, key)
	return k.remains
}

// join makes a new element part of its site, whose version is at.
func (s *sites) join(ch *Chare, at location.Version) {
	if at.Life != 0 {
		ch.more().at = at
	}
	if other := s.occupantBeside(ch, ch.Key); other != nil && other.flags&moving != 0 {
		ch.aimAt(other.extra.destination)
	}
	if s.records.Len() == 0 && len(s.kept) == 0 {
		return
	}
	s.forgetAway(ch.Key)
	s.release(ch.Key)
	s.bequeath(ch)
}

// destroy ends an element, whose parts have ended and left an inheritance.
func (c *Collection) destroy(ch *Chare, inheritance []byte) {
	s, pe := c.sites, c.pe
	if m, waits := pe.collections.parkedInserts[ch.Ref]; waits && ch.Heirless() {
		pe.s.Abortf("an Insert for %s was left when the array of %v was destroyed", pe.program.entries[m.Label].Name(), ch)
	}
	c.unlist(ch)
	s.release(ch.Key)
	if len(inheritance) > 0 {
		s.addRemains(ch.Key, remains{Array: c.ID, Parts: inheritance})
	}
	occupant := s.occupant(ch.Key)
	if occupant == nil && ch.version().Life != 0 {
		c.flights.Sent(1)
		message.Send(&pe.port, control(c.Home(ch.Key), labelDied), ch.Ref, s.packRemains(s.empty(ch.Key)))
	}
	if occupant != nil && occupant.flags&moving != 0 { // its move may have waited for ch
		pe.s.Defer((*followUpTask)(occupant))
	}
	switch {
	case ch.Heirless():
		c.dismiss(ch)
	case ch.IsGuest():
		c.keepDeadGuest(ch)
	default:
		c.retire(ch)
	}
}

// onDied is told, at a home, that a chare has ended elsewhere, and with it its site.
func (pe *PE) onDied(m message.Message) {
	r, left := raw.Open[ident.Ref](m.Body)
	if r.IsSingle() {
		pe.singles.diedAway(r)
		return
	}
	c := pe.Known(r.ID, m)
	if c != nil {
		c.flights.Arrived()
		c.sites.unpackRemains(r.Key, left)
		c.sites.forgetAway(r.Key)
	}
}

// allParked yields the messages that wait for an absent element, or for an index to be free.
func (s *sites) allParked(yield func(message.Message) bool) {
	var all []message.Message
	for _, record := range s.records.Sorted {
		all = append(all, record.Parked...)
	}
	for _, k := range mapx.Sorted(s.kept) {
		all = append(all, k.parked...)
	}
	slices.Values(all)(yield)
}
