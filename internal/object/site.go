package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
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
	arrays  []*Collection          // the first is the one that the others are bound to
	records map[uint64]*homeRecord // at a home: sites elsewhere, and keys with parked messages
	kept    map[uint64]*kept       // only for the keys that have something
}

// kept is what belongs to a key, not to an element. It is at the site, or at the home while the
// key has no element.
type kept struct {
	parked  []message.Message
	inserts []message.Message // at a sealed site: they follow it once it has left
	remains []remains
}

// remains is what a destroyed element has left to the next one at its index.
type remains struct {
	Array ident.ID
	Parts []byte // as the parts' End gave them
}

// Bound returns the arrays that are bound together with c, c among them. All have the same first.
func (c *Collection) Bound() []*Collection {
	if c.sites == nil {
		return nil
	}
	return c.sites.arrays
}

// AppendSite appends ch and the elements that are bound to it.
func (ch *Chare) AppendSite(dst []*Chare) []*Chare {
	if ch.IsSingle() {
		return append(dst, ch)
	}
	for _, c := range ch.coll.sites.arrays {
		if c == ch.coll && !ch.Gone() {
			dst = append(dst, ch)
		} else if other := c.Find(ch.Key); other != nil {
			dst = append(dst, other)
		}
	}
	return dst
}

// occupant returns one of the elements at key on this PE, or nil.
func (s *sites) occupant(key uint64) *Chare {
	for _, c := range s.arrays {
		if ch := c.Find(key); ch != nil {
			return ch
		}
	}
	return nil
}

// isSealed reports whether key's site is on this PE, and runs nothing until it has left. No element
// may join it: one whose init waited for the others would keep them all here.
func (s *sites) isSealed(key uint64) bool {
	occupant := s.occupant(key)
	return occupant != nil && occupant.flags&sealed != 0
}

// isAway reports, at a key's home, whether the key has a site on another PE.
func (s *sites) isAway(key uint64) bool {
	record := s.records[key]
	return record != nil && record.Alive()
}

// HasSite reports, at a key's home, whether the element there may exist, here or elsewhere.
func (c *Collection) HasSite(key uint64) bool { return c.Find(key) != nil || c.sites.isAway(key) }

func (s *sites) record(key uint64) *homeRecord {
	record := s.records[key]
	if record == nil {
		record = s.pe.router.records.Get()
		mapx.Put(&s.records, key, record)
	}
	return record
}

// forgetAway drops the home's record of a key whose site is here or nowhere.
func (s *sites) forgetAway(key uint64) {
	if record := s.records[key]; record != nil {
		delete(s.records, key)
		s.pe.retry(record.Died())
		s.pe.router.records.Put(record)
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
	k.parked = append(k.parked, m.Clone())
}

func (s *sites) addRemains(key uint64, more ...remains) {
	if len(more) > 0 {
		k := s.keep(key)
		k.remains = append(k.remains, more...)
	}
}

// empty sends a key's parked messages on their way again, and removes and returns its remains.
func (s *sites) empty(key uint64) []remains {
	k := s.kept[key]
	if k == nil {
		return nil
	}
	delete(s.kept, key)
	s.pe.retry(k.inserts)
	s.pe.retry(k.parked)
	return k.remains
}

func (s *sites) packRemains(all []remains) []byte {
	if len(all) == 0 {
		return nil
	}
	return message.Pack(&s.pe.port, nil, &all)
}

func (s *sites) unpackRemains(key uint64, wire []byte) {
	s.addRemains(key, message.Unpack[[]remains](&s.pe.port, wire)...)
}

// join makes a new element part of its site, whose version is at.
func (s *sites) join(ch *Chare, at location.Version) {
	if at.Life != 0 {
		ch.more().at = at
	}
	for _, c := range s.arrays {
		if other := c.Find(ch.Key); other != ch && other != nil && other.flags&moving != 0 {
			ch.aimAt(other.extra.destination)
		}
	}
	if len(s.records) == 0 && len(s.kept) == 0 {
		return
	}
	s.forgetAway(ch.Key)
	for _, r := range s.empty(ch.Key) {
		if r.Array == ch.ID {
			ch.inherit(r)
		} else {
			s.addRemains(ch.Key, r)
		}
	}
}

func (ch *Chare) inherit(r remains) {
	ch.unpackParts(slices.Clone(r.Parts)) // a copy, which is aligned
}

// heirOf returns a chare that has only what was left at a key. It is on no PE's lists.
func (c *Collection) heirOf(key uint64, r remains) *Chare {
	heir := &Chare{Ref: ident.Ref{ID: c.ID, Key: key}, coll: c, flags: gone, extra: new(extra)}
	heir.inherit(r)
	return heir
}

// EditRemains lets a service change what a destroyed element has left at key, if anything, by
// changing a chare that has only that.
func (c *Collection) EditRemains(key uint64, edit func(*Chare)) {
	k := c.sites.kept[key]
	if k == nil {
		return
	}
	for i, r := range k.remains {
		if r.Array == c.ID {
			heir := c.heirOf(key, r)
			edit(heir)
			k.remains[i].Parts = heir.endParts()
		}
	}
	k.remains = slices.DeleteFunc(k.remains, func(r remains) bool { return len(r.Parts) == 0 })
	if len(k.remains)+len(k.parked)+len(k.inserts) == 0 {
		delete(c.sites.kept, key)
	}
}

// destroy ends an element, whose parts have ended and left an inheritance.
func (c *Collection) destroy(ch *Chare, inheritance []byte) {
	s, pe := c.sites, c.pe
	c.unlist(ch)
	left := s.empty(ch.Key)
	if len(inheritance) > 0 {
		left = append(left, remains{c.ID, inheritance})
	}
	occupant := s.occupant(ch.Key)
	if occupant == nil && ch.version().Life != 0 {
		message.Send(&pe.port, control(c.Home(ch.Key), labelDied), ch.Ref, s.packRemains(left))
	} else {
		s.addRemains(ch.Key, left...)
	}
	if occupant != nil && occupant.flags&moving != 0 { // its move may have waited for ch
		pe.s.Defer((*followUpTask)(occupant))
	}
	if ch.IsGuest() {
		c.keepDeadGuest(ch)
	} else {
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
		c.sites.unpackRemains(r.Key, left)
		c.sites.forgetAway(r.Key)
	}
}

// allParked yields the messages that wait for an absent element, or for an index to be free.
func (s *sites) allParked(yield func(message.Message) bool) {
	var all []message.Message
	for _, record := range mapx.Sorted(s.records) {
		all = append(all, record.Parked...)
	}
	for _, k := range mapx.Sorted(s.kept) {
		all = append(all, k.parked...)
	}
	slices.Values(all)(yield)
}
