package codec

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sync"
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

// idleBytes is what may travel between and beyond the lengths of some slices, on top of as much as
// they use. A chare may have a few slices of a large array that is not its own, such as a Readonly.
const idleBytes = 4 << 10

var idleBackings = sync.Pool{New: func() any { return new(backings) }}

// explored returns the backings of the state at v. The caller releases them.
func explored(p *Plan, v unsafe.Pointer) *backings {
	b := idleBackings.Get().(*backings)
	b.find(p, v)
	return b
}

func (b *backings) release() {
	b.reset()
	b.root, b.byStart, b.routes = backing{}, nil, nil
	b.written, b.needed = 0, false
	idleBackings.Put(b)
}

// plainlyApart reports whether the direct state at v has only a few full slices of flat values, of
// which none overlaps another or the state. Most states do, and need no search.
func plainlyApart(p *Plan, v unsafe.Pointer) bool {
	type extent struct{ start, end uintptr }
	var seen [8]extent
	seen[0] = extent{uintptr(v), uintptr(v) + uintptr(p.Size)}
	n := 1
	for i := range p.steps {
		switch s := &p.steps[i]; s.op {
		case stepBytes, stepString, stepFiller:
		case stepSlice, stepArray:
			return false
		case stepFlatSlice:
			h := (*sliceHeader)(unsafe.Add(v, s.offset))
			if h.len < h.cap || n == len(seen) {
				return false
			}
			next := extent{uintptr(h.data), uintptr(h.data) + uintptr(h.cap*s.elem.Size)}
			for _, other := range seen[:n] {
				if next.start < other.end && other.start < next.end {
					return false
				}
			}
			seen[n] = next
			n++
		}
	}
	return true
}

// find looks for the backings of the state at v.
func (b *backings) find(p *Plan, v unsafe.Pointer) {
	b.root = backing{span: spanOf(p, v, 1)}
	if !p.leads {
		return
	}
	b.explore(b.root.span)
	b.reaches = slices.DeleteFunc(b.reaches, b.isInRoot)
	slices.SortFunc(b.reaches, byStart)
	b.reaches = slices.Compact(b.reaches)
	b.group(b.reaches)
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

// overlapping yields the runs of sorted reaches that overlap.
func overlapping(reaches []reach) iter.Seq[[]reach] {
	return func(yield func([]reach) bool) {
		for len(reaches) > 0 {
			n, end := 1, reaches[0].end()
			for ; n < len(reaches) && reaches[n].start() < end; n++ {
				end = max(end, reaches[n].end())
			}
			if !yield(reaches[:n]) {
				return
			}
			reaches = reaches[n:]
		}
	}
}

// group makes the backings of some sorted reaches.
func (b *backings) group(reaches []reach) {
	for run := range overlapping(reaches) {
		b.needed = b.needed || len(run) > 1 || run[0].used < run[0].bytes()
		if len(run) > 1 {
			b.join(run)
		}
	}
}

// join is group for reaches that overlap.
func (b *backings) join(reaches []reach) {
	whole := outermost(reaches)
	outside := func(r reach) bool { return !whole.holds(r.span) }
	if slices.ContainsFunc(reaches, outside) { // they lie in a field that is not copied, or have another type
		b.group(slices.DeleteFunc(slices.Clone(reaches), func(r reach) bool { return !outside(r) }))
		b.group(slices.DeleteFunc(slices.Clone(reaches), outside))
		return
	}
	if joint := newBacking(whole, reaches); joint != nil {
		b.assign(reaches, joint)
	} else {
		b.joinByLength(whole, reaches)
	}
}

// joinByLength joins only the reaches that share an element, and leaves the rest of whole behind.
func (b *backings) joinByLength(whole span, reaches []reach) {
	for i, r := range reaches {
		reaches[i].count = max(r.used/r.unit.Size, 1) // an empty slice has the element that an append would set
	}
	for run := range overlapping(reaches) {
		if len(run) == 1 {
			b.assign(run, nil)
			continue
		}
		joint := &backing{span: outermost(run)}
		used, end := usedBy(run)
		joint.filled = joint.unitsTo(end)
		if isLast := &run[len(run)-1] == &reaches[len(reaches)-1]; isLast && joint.unit == whole.unit {
			// Pointers to the elements rely on the room to append. A few stale elements there become zero.
			rest := whole.from(whole.unitsTo(joint.start()))
			if rest.unitsTo(nonZeroEnd(rest, end))*rest.unit.Size <= 2*used+idleBytes {
				joint.span = rest
			}
		}
		b.assign(run, joint)
	}
}

func (b *backings) assign(reaches []reach, to *backing) {
	if b.byStart == nil {
		b.byStart = map[spanStart]*backing{}
	}
	for _, r := range reaches {
		b.byStart[spanStart{r.unit, r.at}] = to
	}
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

// usedBy returns how many bytes are within the lengths of some sorted reaches, and where they end.
func usedBy(reaches []reach) (bytes int, end uintptr) {
	end = reaches[0].start()
	for _, r := range reaches {
		if r.used > 0 && r.usedEnd() > end {
			bytes += int(r.usedEnd() - max(end, r.start()))
			end = r.usedEnd()
		}
	}
	return bytes, end
}

// newBacking returns nil if it would cost too much to keep what lies between and beyond the lengths of
// the sorted reaches. Stale elements with pointers may keep anything alive, so any of those is too much.
func newBacking(whole span, reaches []reach) *backing {
	used, end := usedBy(reaches)
	filled := whole.unitsTo(nonZeroEnd(whole, end))
	if idle := filled*whole.unit.Size - used; idle > 0 && (!whole.unit.Flat || idle > used+idleBytes) {
		return nil
	}
	return &backing{span: whole, filled: filled}
}

var zeroPage [4 << 10]byte

// nonZeroEnd returns the address of the zeros that end s, or least if that is later.
func nonZeroEnd(s span, least uintptr) uintptr {
	tail := bytesAt(s.at, s.bytes())[least-s.start():]
	for len(tail) >= len(zeroPage) && bytes.Equal(tail[len(tail)-len(zeroPage):], zeroPage[:]) {
		tail = tail[:len(tail)-len(zeroPage)]
	}
	return least + uintptr(len(bytes.TrimRight(tail, "\x00")))
}

// of returns the backing that a slice of elem is a view of, and its capacity there, or nil.
func (b *backings) of(elem *Plan, h sliceHeader) (_ *backing, capacity int) {
	r := reach{span: spanOf(elem, h.data, h.cap), used: h.len * elem.Size}
	if b.root.holds(r.span) {
		return &b.root, h.cap
	}
	joint, known := b.byStart[spanStart{r.unit, r.at}]
	if joint != nil {
		capacity = min(h.cap, int(joint.end()-r.start())/elem.Size)
		if capacity >= max(h.len, 1) && joint.holds(spanOf(elem, h.data, capacity)) {
			return joint, capacity
		}
	}
	if known || h.len == h.cap {
		return nil, 0
	}
	return newBacking(r.span, []reach{r}), h.cap
}
