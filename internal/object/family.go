package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// family is arrays that are bound together; most arrays are a family of one.
// Their elements at one key share a PE, called the key's site, and the key's
// home tracks the site, not each element.
//
// A key has one site at a time. An insert goes to the site if there is one, and
// waits there if its index is taken, so a rebirth cannot overtake a death.
type family struct {
	members  []*collection
	balanced bool               // one of them is
	records  map[uint64]*record // at a home: sites elsewhere, and keys with parked messages
	sites    map[uint64]*site   // only those that have something to keep
}

// site is what belongs to a key, not to an element. It stays at the home while
// the key has no element.
type site struct {
	lodged []message
	legacy []legacy
}

// legacy is a dead element's counts in sections and its channels, which go on at
// its index.
type legacy struct {
	Array    ID
	Counts   []count
	Channels []*channel
}

func (l legacy) empty() bool { return len(l.Counts)|len(l.Channels) == 0 }

func init() { handlers[kindDied] = (*PE).onDied }

// host returns one of the elements at key on this PE, or nil.
func (f *family) host(key uint64) *Chare {
	for _, c := range f.members {
		if ch := c.find(key); ch != nil {
			return ch
		}
	}
	return nil
}

func (f *family) record(key uint64) *record {
	rec := f.records[key]
	if rec == nil {
		rec = new(record)
		put(&f.records, key, rec)
	}
	return rec
}

func (f *family) site(key uint64) *site {
	if f.sites[key] == nil {
		put(&f.sites, key, new(site))
	}
	return f.sites[key]
}

// vacate removes a key's site, sends its lodged messages on their way, and
// returns its legacy.
func (f *family) vacate(pe *PE, key uint64) []legacy {
	s := f.sites[key]
	if s == nil {
		return nil
	}
	delete(f.sites, key)
	pe.retry(s.lodged)
	return s.legacy
}

func (f *family) bequeath(key uint64, more []legacy) {
	if len(more) > 0 {
		f.site(key).legacy = append(f.site(key).legacy, more...)
	}
}

// unrecord drops the home's record of a key, whose site is here or nowhere.
func (f *family) unrecord(pe *PE, key uint64) {
	if rec := f.records[key]; rec != nil {
		delete(f.records, key)
		pe.retry(rec.Died())
	}
}

// joined completes the birth of ch at its site, whose version is at.
func (f *family) joined(ch *Chare, at location.Version) {
	if at.Life != 0 {
		ch.more().at = at
	}
	for _, c := range f.members {
		if other := c.find(ch.Key); c != ch.coll && other != nil && other.flags&moving != 0 {
			ch.flags, ch.more().destination = ch.flags|moving, other.extra.destination
		}
	}
	if len(f.records)|len(f.sites) == 0 {
		return
	}
	pe := ch.coll.pe
	f.unrecord(pe, ch.Key)
	f.bequeath(ch.Key, slices.DeleteFunc(f.vacate(pe, ch.Key), func(l legacy) bool {
		if l.Array == ch.ID {
			ch.more().Channels = l.Channels
			for _, n := range l.Counts {
				*ch.count(n.Stream) = n.Next
			}
		}
		return l.Array == ch.ID
	}))
}

// destroy ends an element.
func (c *collection) destroy(ch *Chare) {
	f, pe := c.family, c.pe
	c.set(ch.Key, nil)
	left := f.vacate(pe, ch.Key)
	if x := ch.extra; x != nil {
		if l := (legacy{c.ID, ch.takeSectionCounts(), x.Channels}); !l.empty() {
			left, x.Channels = append(left, l), nil
		}
	}
	if host := f.host(ch.Key); host != nil || ch.version().Life == 0 {
		if f.bequeath(ch.Key, left); host != nil && host.flags&moving != 0 {
			pe.s.Defer((*settling)(host))
		}
	} else {
		send(pe, envelope{to: c.home(ch.Key), kind: kindDied}, ch.Ref, packLegacy(pe, left))
	}
	if ch.guest() != nil {
		ch.flags |= ghost | behind
		ch.state = nil
		c.offerCast(ch)
		c.mergeGhost(ch)
	} else {
		c.retire(ch)
	}
}

// mergeGhost keeps one ghost for all of an epoch's that never contributed, so
// that an array without DoneInserting stays in flat memory.
func (c *collection) mergeGhost(ch *Chare) {
	g := ch.guest()
	if g == nil || len(g.Deferred) > 0 {
		return
	}
	if last := c.ghost; last != nil && last.guest() != nil && last.guest().Epoch == g.Epoch {
		last.Weight = last.Weight.Plus(ch.Weight)
		c.drop(ch)
	} else {
		c.ghost = ch
	}
}

func packLegacy(pe *PE, l []legacy) []byte {
	if len(l) == 0 {
		return nil
	}
	return pack(pe, &l)
}

func (pe *PE) onDied(_ uint16, body []byte) {
	r, rest := open[Ref](body)
	if !r.InArray() {
		pe.singleDied(r)
	} else if c := pe.known(r.ID, kindDied, 0, body); c != nil {
		c.family.bequeath(r.Key, unpack[[]legacy](pe, rest))
		c.family.unrecord(pe, r.Key)
	}
}
