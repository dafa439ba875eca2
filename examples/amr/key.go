package main

import "math/bits"

// A Key names a square of a quadtree in 63 bits: two for each turn on the way
// down from the root, then a one, then zeros. That allows 31 levels.
type Key int

const root Key = 1 << 62

func (k Key) lowBit() Key { return k & -k }

func (k Key) level() int { return 31 - bits.TrailingZeros64(uint64(k))/2 }

// child returns a quadrant. Bit 0 of its number is x, and bit 1 is y.
func (k Key) child(quadrant int) Key {
	low := k.lowBit()
	return k - low + Key(quadrant)*(low/2) + low/4
}

func (k Key) parent() Key {
	low := k.lowBit() * 4
	return k&-low | low
}

// quadrant returns which child of its parent k is.
func (k Key) quadrant() int { return int(k / k.lowBit() >> 1 & 3) }

// at returns the squares that replace k at a level that differs by at most one.
func (k Key) at(level int) []Key {
	switch {
	case level < k.level():
		return []Key{k.parent()}
	case level > k.level():
		return []Key{k.child(0), k.child(1), k.child(2), k.child(3)}
	}
	return []Key{k}
}

// A square is measured in cells of the finest level.
type square struct {
	corner [2]int
	side   int
}

// square returns the place of k in a mesh whose finest level is depth.
func (k Key) square(depth int) square {
	s := square{side: patchSide << depth}
	for level := range k.level() {
		quadrant := int(k>>(61-2*level)) & 3
		s.side /= 2
		s.corner[0] += quadrant & 1 * s.side
		s.corner[1] += quadrant >> 1 * s.side
	}
	return s
}

// neighbours returns those of others that share an edge or a corner with k.
func (k Key) neighbours(others []Key, depth int) (touching []Key) {
	s := k.square(depth)
	for _, other := range others {
		o := other.square(depth)
		if other != k && overlap(s.corner[0], s.side, o.corner[0], o.side) >= 0 &&
			overlap(s.corner[1], s.side, o.corner[1], o.side) >= 0 {
			touching = append(touching, other)
		}
	}
	return touching
}

// overlap returns the length that two intervals share, or minus their distance.
func overlap(a, aLength, b, bLength int) int {
	return min(a+aLength, b+bLength) - max(a, b)
}
