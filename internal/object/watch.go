package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// This file lets a service follow an index without sending to its element, which may not exist.

// Built reports whether the first elements whose home this is have been made.
func (c *Collection) Built() bool { return c.unbuilt == nil && c.leader == nil }

// Whereabouts returns the next PE on the way to what belongs to key: its site, or its home while it has
// none. That is this PE if it is here, and [location.Unknown] if a [Watch] must wait for news.
//
// A home also returns the record that it went by. If that leads back to the home, it is given as tried.
func (c *Collection) Whereabouts(key uint64, tried location.Version) (pe int, by location.Version) {
	switch {
	case c.sites.occupant(key) != nil:
		return c.pe.id, tried
	case c.Home(key) != c.pe.id:
		return c.Home(key), tried
	case !c.sites.isAway(key):
		return c.pe.id, tried
	}
	pe, by, ok := c.sites.records.Get(key).Route(&tried)
	if !ok || pe == c.pe.id { // it has left again, and was last seen here
		return location.Unknown, tried
	}
	return pe, by
}

// Watch waits for the next news of a key on this PE: an element there comes or goes, or its home hears of it.
type Watch struct {
	// Tell is called once, perhaps within a method, and must run none. to is the PE that the key's site is
	// leaving for, or [location.Unknown].
	Tell func(key uint64, to int)

	sites      *sites // nil unless it is waiting
	key        uint64
	prev, next *Watch
}

// Watch starts w, which must not be waiting.
func (c *Collection) Watch(w *Watch, key uint64) {
	w.sites, w.key, w.next = c.sites, key, c.sites.watches[key]
	if w.next != nil {
		w.next.prev = w
	}
	mapx.Put(&c.sites.watches, key, w)
}

// Stop ends w, if it is waiting.
func (w *Watch) Stop() {
	switch {
	case w.sites == nil:
		return
	case w.prev != nil:
		w.prev.next = w.next
	case w.next != nil:
		w.sites.watches[w.key] = w.next
	case len(w.sites.watches) == 1:
		w.sites.watches = nil // a map never shrinks
	default:
		delete(w.sites.watches, w.key)
	}
	if w.next != nil {
		w.next.prev = w.prev
	}
	w.sites, w.prev, w.next = nil, nil, nil
}

// stir tells the watches of a key that there is news.
func (s *sites) stir(key uint64, to int) {
	if s.watches != nil {
		s.tellWatches(key, to)
	}
}

func (s *sites) tellWatches(key uint64, to int) {
	for w := s.watches[key]; w != nil; w = s.watches[key] {
		w.Stop()
		w.Tell(key, to)
	}
}
