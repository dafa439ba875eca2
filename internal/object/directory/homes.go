package directory

import (
	"iter"

	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Homes maps each key of a collection to its home: the PE where its element starts,
// and which keeps track of it afterwards.
type Homes struct {
	placement   ident.Placement
	size, pes   uint64
	ppn, lane   int    // of PerNode: a process's PEs, and which of them has the member
	short, long uint64 // of Blocks: the keys of a short block, and how many blocks have one more
	custom      func(key uint64) int
}

// Layout is what a Homes is made from.
type Layout struct {
	Placement ident.Placement
	Size      uint64
	PEs, PPN  int
	Creator   int                  // the PE that made the collection
	Custom    func(key uint64) int // for a placement of the program's own
}

// NewHomes returns the homes of a collection.
func NewHomes(l Layout) Homes {
	pes := uint64(l.PEs)
	return Homes{
		placement: l.Placement, size: l.Size, pes: pes, ppn: l.PPN, lane: l.Creator % l.PPN,
		short: l.Size / pes, long: l.Size % pes, custom: l.Custom,
	}
}

// Size returns the number of keys.
func (h *Homes) Size() uint64 { return h.size }

// Of returns the home of a key, which must be below Size.
func (h *Homes) Of(key uint64) int {
	switch h.placement {
	case ident.Blocks:
		if edge := h.long * (h.short + 1); key >= edge { // the long blocks come first
			return int(h.long + (key-edge)/h.short)
		}
		return int(key / (h.short + 1))
	case ident.RoundRobin:
		return int(key % h.pes)
	case ident.Hashed:
		return int(mix.Bits(key) % h.pes)
	case ident.PerNode:
		return int(key)*h.ppn + h.lane
	}
	return h.custom(key)
}

// Block returns the keys that Blocks gives to a PE. RoundRobin gives it as many.
func (h *Homes) Block(pe int) (first, n uint64) {
	p := uint64(pe)
	if p < h.long {
		return p * (h.short + 1), h.short + 1
	}
	return p*h.short + h.long, h.short
}

// Count returns how many keys have their home on a PE, or 0 if only a walk of the
// whole collection could tell.
func (h *Homes) Count(pe int) int {
	switch {
	case h.placement == ident.Blocks || h.placement == ident.RoundRobin:
		_, n := h.Block(pe)
		return int(n)
	case h.placement == ident.PerNode && pe%h.ppn == h.lane:
		return 1
	}
	return 0
}

// Keys yields the keys whose home is a PE, in order.
func (h *Homes) Keys(pe int) iter.Seq[uint64] {
	first, end, step := uint64(0), h.size, uint64(1)
	switch h.placement {
	case ident.Blocks:
		start, n := h.Block(pe)
		first, end = start, start+n
	case ident.RoundRobin:
		first, step = uint64(pe), h.pes
	case ident.PerNode:
		first = uint64(pe / h.ppn)
		end = first + 1
	}
	return func(yield func(uint64) bool) {
		for key := first; key < end; key += step {
			if (h.placement == ident.Blocks || h.Of(key) == pe) && !yield(key) {
				return
			}
		}
	}
}
