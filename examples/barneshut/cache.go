package main

import (
	"sync"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Cache holds the nodes that the pieces of one process have asked for, so that
// each is fetched once. It is a node group: every PE of the process calls lookUp
// directly, hence the lock.
type Cache struct {
	mu       sync.RWMutex
	contents map[Ref][]Node
	waiting  map[Ref][]chare.Proxy[Piece]
	stats    CacheStats
}

// CacheStats count the nodes that were fetched, and the pieces that waited for them.
type CacheStats struct{ Fetched, Waits int }

// Opened is the contents of a node.
type Opened struct {
	Ref      Ref
	Contents []Node
}

func init() {
	chare.Entry((*Cache).Init)
	chare.Entry((*Cache).Fill)
	chare.Entry((*Cache).Clear)
}

// Init makes an empty cache.
func (cache *Cache) Init(*chare.Ctx, chare.None) {
	cache.contents, cache.waiting = map[Ref][]Node{}, map[Ref][]chare.Proxy[Piece]{}
}

// lookUp returns the contents of a node, which nobody may change. If it returns
// nil, the running piece will get them in a message to Resume.
func (cache *Cache) lookUp(c *chare.Ctx, ref Ref, self chare.Group[Cache]) []Node {
	cache.mu.RLock()
	contents := cache.contents[ref]
	cache.mu.RUnlock()
	if contents != nil {
		return contents
	}

	cache.mu.Lock()
	contents, first := cache.contents[ref], cache.waiting[ref] == nil
	if contents == nil {
		cache.waiting[ref] = append(cache.waiting[ref], chare.Self[Piece](c))
	}
	cache.mu.Unlock()
	if contents == nil && first {
		fill := chare.To(self.At(c.Node()), (*Cache).Fill, urgent)
		chare.Send(c, chare.ArrayOf[Piece](c).At(ref.Piece), (*Piece).Open, Request{ref, fill}, urgent)
	}
	return contents
}

// Fill takes a node from its owner, and wakes the pieces that wait for it.
func (cache *Cache) Fill(c *chare.Ctx, o Opened) {
	cache.mu.Lock()
	waiting := cache.waiting[o.Ref]
	delete(cache.waiting, o.Ref)
	cache.contents[o.Ref] = o.Contents
	cache.stats.Fetched++
	cache.stats.Waits += len(waiting)
	cache.mu.Unlock()
	for _, piece := range waiting {
		chare.Send(c, piece, (*Piece).Resume, o, remote)
	}
}

// Clear forgets the trees of a step, and sums the statistics so far.
func (cache *Cache) Clear(c *chare.Ctx, total chare.Callback[CacheStats]) {
	cache.mu.Lock()
	clear(cache.contents)
	stats := cache.stats
	cache.mu.Unlock()
	chare.Contribute(c, stats, chare.Sum[CacheStats](), total)
}
