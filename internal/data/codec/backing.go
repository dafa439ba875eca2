package codec

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"
)

// In a state, slices and pointers may overlap: rows are cut from a flat slice, and a node points at
// its parent, which is an element of a slice. Before a state is written, its reaches are listed and
// those that overlap are put together in a backing. That is written once, and each of them as a view.

// A backing is memory that arrives as one allocation.
type backing struct {
	span
	filled int // the units that are written; the rest are zero
	number int // 0 until it has been written
}

// backings is those of one state. The first is the state itself, which is never written as one.
type backings struct {
	explorer
	root    backing
	byStart map[spanStart]*backing // nil for a slice that arrives alone, without its capacity
	written int
	routes  map[*Plan]route
	needed  bool // whether any slice or pointer may be a view
}

type spanStart struct {
	unit *Plan
	at   unsafe.Pointer
}

// idleBytes is what may travel between and beyond slices that share no element, on top of as much as
// they use. A chare may have a few slices of a large array that is not its own, such as a Readonly.
const idleBytes = 4 << 10

func (b *backings) reset() {
	b.explorer.reset()
	*b = backings{explorer: b.explorer}
}

// find looks for the backings of the state at v.
func (b *backings) find(p *Plan, v unsafe.Pointer) {
	b.root = backing{span: spanOf(p, v, 1)}
	if !p.leads {
		return
	}
	b.explore(b.root.span)
	for known := -1; known != len(b.reaches); {
		b.reaches = slices.DeleteFunc(b.reaches, b.isInRoot)
		slices.SortFunc(b.reaches, byStart)
		b.reaches = slices.Compact(b.reaches)
		known = len(b.reaches)
		clear(b.byStart)
		for _, idle := range b.group(b.reaches, nil) {
			b.pending = append(b.pending, object{plan: idle.unit, at: idle.at, count: idle.count, role: roleSlice})
		}
		b.explore(span{})
	}
}

func (b *backings) isInRoot(r reach) bool {
	inside := b.root.holds(r.span)
	b.needed = b.needed || inside
	return inside
}

func byStart(a, b reach) int {
	if a.at != b.at {
		return cmp.Compare(a.start(), b.start())
	}
	return cmp.Or(cmp.Compare(a.who, b.who), cmp.Compare(a.unit.Hash, b.unit.Hash), cmp.Compare(a.count, b.count))
}

// group makes the backings of some sorted reaches. It appends those to explore: they may have
// elements that are within no slice's length, and lead to more.
func (b *backings) group(reaches []reach, explore []span) []span {
	for len(reaches) > 0 {
		n, end := 1, reaches[0].end()
		for ; n < len(reaches) && reaches[n].start() < end; n++ {
			end = max(end, reaches[n].end())
		}
		b.needed = b.needed || n > 1 || reaches[0].used < reaches[0].bytes()
		if n > 1 {
			explore = b.join(reaches[:n], explore)
		}
		reaches = reaches[n:]
	}
	return explore
}

// join is group for reaches that overlap.
func (b *backings) join(reaches []reach, explore []span) []span {
	whole := outermost(reaches)
	outside := func(r reach) bool { return !whole.holds(r.span) }
	if slices.ContainsFunc(reaches, outside) { // they lie in a field that is not copied, or have another type
		others := slices.DeleteFunc(slices.Clone(reaches), func(r reach) bool { return !outside(r) })
		explore = b.group(others, explore)
		return b.group(slices.DeleteFunc(slices.Clone(reaches), outside), explore)
	}
	joint := newBacking(whole, reaches)
	if b.byStart == nil {
		b.byStart = map[spanStart]*backing{}
	}
	for _, r := range reaches {
		b.byStart[spanStart{r.unit, r.at}] = joint
	}
	if joint != nil && whole.unit.leads {
		explore = append(explore, span{whole.unit, whole.at, joint.filled})
	}
	return explore
}

// outermost returns the span that covers sorted, overlapping reaches, in units of their largest type.
func outermost(reaches []reach) span {
	whole := reaches[0].span
	for _, r := range reaches {
		if r.unit != whole.unit && cmp.Or(cmp.Compare(r.unit.Size, whole.unit.Size), cmp.Compare(nesting(r.unit), nesting(whole.unit))) > 0 {
			whole = r.span
		}
	}
	for _, r := range reaches {
		if r.start() >= whole.start() && r.end() > whole.end() && alike(r.unit, whole.unit) {
			whole.count = int(r.end()-whole.start()) / whole.unit.Size
		}
	}
	return whole
}

// newBacking returns nil if the sorted reaches share no element and it would cost too much to keep
// what lies between and beyond them. Stale elements with pointers may keep anything alive, so any is too much.
func newBacking(whole span, reaches []reach) *backing {
	var (
		used, shared        = 0, false
		usedEnd, touchedEnd = whole.start(), whole.start()
	)
	for _, r := range reaches {
		shared = shared || r.start() < touchedEnd
		touchedEnd = max(touchedEnd, r.usedEnd(), r.start()+1) // an empty slice shares the element that an append would set
		if r.used > 0 {
			used += r.used
			usedEnd = max(usedEnd, r.usedEnd())
		}
	}
	size := whole.unit.Size
	filled := (withoutZeroTail(bytesAt(whole.at, whole.bytes()), int(usedEnd-whole.start())) + size - 1) / size
	if idle := filled*size - used; !shared && idle > 0 && (!whole.unit.Flat || idle > used+idleBytes) {
		return nil
	}
	return &backing{span: whole, filled: filled}
}

var zeroPage [4 << 10]byte

// withoutZeroTail returns the length of b without the zeros that end it, or least if that is more.
func withoutZeroTail(b []byte, least int) int {
	tail := b[least:]
	for len(tail) >= len(zeroPage) && bytes.Equal(tail[len(tail)-len(zeroPage):], zeroPage[:]) {
		tail = tail[:len(tail)-len(zeroPage)]
	}
	return least + len(bytes.TrimRight(tail, "\x00"))
}

// of returns the backing that r is a view of, or nil.
func (b *backings) of(r reach) *backing {
	if b.root.holds(r.span) {
		return &b.root
	}
	joint, known := b.byStart[spanStart{r.unit, r.at}]
	switch {
	case joint != nil && joint.holds(r.span):
		return joint
	case known || r.used == r.bytes():
		return nil
	}
	return newBacking(r.span, []reach{r})
}
