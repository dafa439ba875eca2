package object

import "iter"

// Placement says which PE is the home of each index.
type Placement int32

// The built-in placements. The program's own are numbered after them.
const (
	Hashed Placement = iota
	Blocks
	RoundRobin
	perNode
	firstCustom
)

// home returns the PE that knows where the element at key is.
func (c *collection) home(key uint64) int {
	pes := uint64(c.pe.pes)
	if key >= c.size {
		c.pe.s.Abortf("index %d is out of range for a group of %d %s members", int64(key), c.size, c.typ.Name)
	}
	switch c.Placement {
	case Blocks:
		// The first blocks are longer by one.
		if edge := c.longBlocks * (c.shortBlock + 1); key >= edge {
			return int(c.longBlocks + (key-edge)/c.shortBlock)
		}
		return int(key / (c.shortBlock + 1))
	case RoundRobin:
		return int(key % pes)
	case Hashed:
		return int(mix(key) % pes)
	case perNode:
		ppn := c.pe.s.Node().Config().PPN
		return int(key)*ppn + c.ID.creator()%ppn
	}
	index := c.Shape.Index(Ref{c.ID, key})
	home := c.pe.program.placements[c.Placement-firstCustom](index, c.extents, int(pes))
	if home < 0 || home >= int(pes) {
		c.pe.s.Abortf("the placement of %s gave PE %d, which is out of range: the job has PEs 0 to %d", c.name(key), home, pes-1)
	}
	return home
}

// block returns the keys that Blocks gives to a PE. RoundRobin gives it as many.
func (c *collection) block(pe int) (first, n uint64) {
	p, short, long := uint64(pe), c.shortBlock, c.longBlocks
	if p < long {
		return p * (short + 1), short + 1
	}
	return p*short + long, short
}

// share returns how many of the first elements a PE gets, or 0 if only a walk
// of the whole array could tell.
func (c *collection) share(pe int) int {
	switch ppn := c.pe.s.Node().Config().PPN; {
	case c.Sparse:
	case c.Placement == Blocks || c.Placement == RoundRobin:
		_, n := c.block(pe)
		return int(n)
	case c.Placement == perNode && c.home(uint64(pe/ppn)) == pe:
		return 1
	}
	return 0
}

// homeKeys yields the keys whose home this PE is.
func (c *collection) homeKeys() iter.Seq[uint64] {
	key, end, step := uint64(0), c.size, uint64(1)
	switch c.Placement {
	case Blocks:
		key, end = c.first, c.first+uint64(len(c.dense))
	case RoundRobin:
		key, step = uint64(c.pe.id), uint64(c.pe.pes)
	case perNode:
		key = uint64(c.pe.s.Node().Config().Rank)
		end = key + 1
	}
	return func(yield func(uint64) bool) {
		for ; key < end; key += step {
			if (c.Placement == Blocks || c.home(key) == c.pe.id) && !yield(key) {
				return
			}
		}
	}
}
