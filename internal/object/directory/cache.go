// Package directory says where chares are: which PE is the home of an index, which
// elements are on this PE, and where the last message for a chare went. C is the
// core's record of a chare.
package directory

import "github.com/charmgo-hpc/charmgo/internal/object/ident"

// A cache starts small, since a simulated job has thousands. It doubles whenever it has
// had to drop as many routes as it holds.
const (
	firstCacheBits = 4
	maxCacheBits   = 14
)

// Route is where messages for one chare go.
type Route[C any] struct {
	ident.Ref
	Here *C // the chare, if it is on this PE
	PE   int
}

// noRoute matches no Ref, not even the zero one.
const noRoute = ^ident.ID(0)

// Cache holds the routes that were used lately, for chares of any collection, dense or
// sparse, at home or moved. It is only a cache: any route may be dropped at any time.
//
// A route to another PE may be stale, which costs a forwarded message. One with Here
// may not, so whoever takes a chare off the PE must Drop it.
type Cache[C any] struct {
	routes  []Route[C]
	shift   uint
	evicted int // since it last grew
}

// NewCache returns an empty cache.
func NewCache[C any]() Cache[C] { return newCache[C](firstCacheBits) }

func newCache[C any](bits uint) Cache[C] {
	c := Cache[C]{routes: make([]Route[C], 1<<bits), shift: 64 - bits}
	for i := range c.routes {
		c.routes[i].ID = noRoute
	}
	return c
}

// Slot returns the one place that can hold r's route. It does if its Ref is r.
func (c *Cache[C]) Slot(r ident.Ref) *Route[C] {
	// Multiplying by the golden ratio spreads keys of any stride evenly. The two products
	// do not wait for each other.
	const golden, scatter = 0x9e3779b97f4a7c15, 0x2545f491 * 0x9e3779b97f4a7c15 % (1 << 64)
	return &c.routes[(r.Key*golden+uint64(r.ID)*scatter)>>(c.shift&63)]
}

// Full reports whether the cache has grown as large as it may.
func (c *Cache[C]) Full() bool { return len(c.routes) == 1<<maxCacheBits }

// Put remembers a route, perhaps in place of another.
func (c *Cache[C]) Put(route Route[C]) {
	if old := c.Slot(route.Ref).Ref; old.ID != noRoute && old != route.Ref && !c.Full() {
		c.evicted++
		if c.evicted > len(c.routes) {
			*c = newCache[C](64 - c.shift + 1)
		}
	}
	*c.Slot(route.Ref) = route
}

// Drop forgets r's route.
func (c *Cache[C]) Drop(r ident.Ref) {
	if slot := c.Slot(r); slot.Ref == r {
		slot.ID = noRoute
		slot.Here = nil
	}
}

// DropAll forgets the routes of a collection that has so many keys.
func (c *Cache[C]) DropAll(id ident.ID, keys uint64) {
	if keys < uint64(len(c.routes)) {
		for key := range keys {
			c.Drop(ident.Ref{ID: id, Key: key})
		}
		return
	}
	for i := range c.routes {
		if c.routes[i].ID == id {
			c.routes[i] = Route[C]{Ref: ident.Ref{ID: noRoute}}
		}
	}
}
