// Package location finds objects that move.
//
// Every object has a home PE that anyone can compute. The home keeps a Record
// of where the object was last seen. A message goes to the sender's best guess
// and, if the object is not there, to the home, which sends it on or parks it
// until it knows better.
package location

import "maps"

// Version tells sightings apart. An index has one life at a time, but a report
// from an earlier life may still be on its way.
type Version struct {
	Life  uint64
	Moves uint64
}

// Unknown is the PE of an object that is on its way somewhere.
const Unknown = -1

// Record is what a home knows of one object. M is a parked message.
type Record[M any] struct {
	alive  bool
	at     Version
	pe     int
	Parked []M
}

// Alive reports whether the home believes that the object exists.
func (r *Record[M]) Alive() bool { return r.alive }

// Left records that the object is on its way from the home, as of v.
func (r *Record[M]) Left(v Version) { r.alive, r.at, r.pe = true, v, Unknown }

// Seen takes the report of an arrival, and returns the messages to try again.
func (r *Record[M]) Seen(v Version, pe int) []M {
	if !r.alive || v.Life != r.at.Life || int64(v.Moves-r.at.Moves) <= 0 {
		return nil
	}
	r.at, r.pe = v, pe
	return r.Unpark()
}

// Died takes the report of a death, and returns the messages to try again.
func (r *Record[M]) Died() []M {
	r.alive = false
	return r.Unpark()
}

// Unpark removes and returns the parked messages.
func (r *Record[M]) Unpark() []M {
	parked := r.Parked
	r.Parked = nil
	return parked
}

// Route returns the PE to send a message on to, and the version that says so.
// tried is the version that sent it astray before, if one did. It reports
// false if the message must be parked.
func (r *Record[M]) Route(tried *Version) (int, Version, bool) {
	if !r.alive || r.pe == Unknown || tried != nil && *tried == r.at {
		return 0, Version{}, false
	}
	return r.pe, r.at, true
}

// cacheLimit bounds a Cache. A miss costs one more hop.
const cacheLimit = 1 << 16

// Cache is a sender's guesses about objects that are away from home. It keeps
// two generations, and drops the older when the newer is full.
type Cache[K comparable] struct{ young, old map[K]int32 }

// Empty reports whether there is no guess.
func (c *Cache[K]) Empty() bool { return len(c.young)|len(c.old) == 0 }

// Get returns the guess for k.
func (c *Cache[K]) Get(k K) (int, bool) {
	pe, ok := c.young[k]
	if !ok {
		if pe, ok = c.old[k]; ok {
			c.Put(k, int(pe))
		}
	}
	return int(pe), ok
}

// Put records a guess.
func (c *Cache[K]) Put(k K, pe int) {
	if c.young == nil || len(c.young) >= cacheLimit/2 {
		c.young, c.old = map[K]int32{}, c.young
	}
	c.young[k] = int32(pe)
}

// Drop forgets a guess.
func (c *Cache[K]) Drop(k K) {
	delete(c.young, k)
	delete(c.old, k)
}

// DropIf forgets the guesses for the keys that match.
func (c *Cache[K]) DropIf(match func(K) bool) {
	maps.DeleteFunc(c.young, func(k K, _ int32) bool { return match(k) })
	maps.DeleteFunc(c.old, func(k K, _ int32) bool { return match(k) })
}
