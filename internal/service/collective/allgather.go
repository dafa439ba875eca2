package collective

import (
	"math"
	"math/bits"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Allgather returns every member's v, by rank.
func Allgather[V any](s *Service, c *object.Context, scope Scope, v V) []V {
	op, plan := opOfType[V]()
	k := s.begin(c, scope, reduction.Allgather, op)
	if s.isTiny(plan, k.size) {
		return allgatherTiny(s, k, &v)
	}
	x := valuesOf[V](s, k, plan)
	x.one[0] = v
	x.in = x.one[:]
	s.join(k, nil)
	_, all := x.end()
	return all
}

// Each PE has an entry in what is gathered. That is itemsFollow and its items, or else only a number above that.
const itemsFollow = 0

// allgather takes one pass if the items are small. A pass sends each several times, which costs too much if a few
// PEs have most of the bytes. So for larger ones, the first pass has only their sizes.
func (t *team) allgather() {
	own := t.s.newBag()
	for _, k := range t.calls {
		k.values.put(own, 0)
	}
	isSmall := t.far.n <= 3 || !t.s.s.InPieces(int(min(int64(own.len())*int64(len(t.pes)), math.MaxInt)))
	if sizes := t.pass(own, isSmall); sizes != nil {
		if t.isEven(sizes) {
			t.pass(own, !isSmall)
		} else {
			t.multicastEach(own, sizes)
		}
	}
	t.s.freeBag(own)
}

// pass gives the members the items of the PEs that send theirs. It returns the bytes that each other PE has,
// or nil if there is none.
func (t *team) pass(own *bag, sends bool) (sizes []int) {
	all := t.s.newBag()
	if sends {
		all.addNumber(itemsFollow)
		all.addAll(own)
	} else {
		all.addNumber(own.len())
	}
	entries := t.gatherEntries(all)
	for i := range t.pes {
		position, size := (t.near.first+i)%len(t.pes), entries.number()
		if size == itemsFollow {
			t.giveGathered(entries, position)
			continue
		}
		if sizes == nil {
			sizes = make([]int, len(t.pes))
		}
		sizes[position] = size
	}
	t.s.freeBag(all)
	return sizes
}

// isEven reports whether no head would send more than one and a half times so many bytes in a pass.
func (t *team) isEven(sizes []int) bool {
	n := t.far.n
	before := make([]int64, 2*n+1) // the bytes under the heads before each, going round twice
	for i := range 2 * n {
		before[i+1] = before[i]
		for _, size := range sizes[t.far.at(i):][:t.positionsUnder(i)] {
			before[i+1] += int64(size)
		}
	}
	for head := range n {
		var sent int64
		for has := 1; has < n; has *= 2 {
			sent += before[head+min(has, n-has)] - before[head]
		}
		if 2*sent > 3*before[n] {
			return false
		}
	}
	return true
}

// multicastEach has each PE with a size send its items to all.
func (t *team) multicastEach(own *bag, sizes []int) {
	if sizes[t.me] > 0 {
		t.post(toAll, t.me, own, own.end())
	}
	for position, size := range sizes {
		if size > 0 && position != t.me {
			t.giveGathered(t.stream(toAll, position), position)
		}
	}
	t.flush()
	if sizes[t.me] > 0 {
		t.giveGathered(t.local.open(own), t.me)
	}
}

// gatherEntries returns a reader of every PE's entry, from its head's on, going round. all has its own.
func (t *team) gatherEntries(all *bag) *reader {
	near, far := &t.near, &t.far
	if near.me > 0 {
		t.post(toOne, near.first, all, all.end())
		t.flush()
		return t.stream(toNear, near.first)
	}
	for i := 1; i < near.n; i++ {
		t.moveEntries(all, t.stream(toOne, near.at(i)), near.at(i), 1)
	}
	// Each step doubles the processes that a head has the entries of, but the last may need fewer (Bruck).
	lastNeeds, lastEnd := far.n-1<<(bits.Len(uint(far.n))-1), all.end()
	for has := 1; has < far.n; has *= 2 {
		n, end := has, all.end()
		if far.n-has < has {
			n, end = lastNeeds, lastEnd
		}
		t.post(toOne, far.at(far.me-has), all, end)
		r := t.stream(toOne, far.at(far.me+has))
		for i := has; i < has+n; i++ {
			t.moveEntries(all, r, far.at(far.me+i), t.positionsUnder(far.me+i))
			if i+1 == lastNeeds {
				lastEnd = all.end()
			}
		}
		t.flush()
	}
	if near.n > 1 {
		t.post(toNear, t.me, all, all.end())
		t.flush()
	}
	return t.local.open(all)
}

// moveEntries adds those of n PEs to a bag.
func (t *team) moveEntries(b *bag, r *reader, first, n int) {
	for position := first; position < first+n; position++ {
		start := r.number()
		b.addNumber(start)
		if start == itemsFollow {
			t.moveItems(b, r, len(t.ranksAt(position)))
		}
	}
}

// giveGathered gives the items of a PE to each member here.
func (t *team) giveGathered(r *reader, position int) {
	for _, rank := range t.ranksAt(position) {
		wire, owned := r.item()
		for i, k := range t.calls {
			k.values.take(int(rank), wire, owned && i == len(t.calls)-1)
		}
	}
}
