package collective

import (
	"math/bits"
	"slices"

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

// Each PE has an entry in what is gathered, which starts with one of these.
const (
	itemsFollow = iota
	itemsApart  // they are large, and the PE multicasts them itself. So none is sent twice, however unequal they are
)

func (t *team) allgather() {
	own, all := t.s.newBag(), t.s.newBag()
	for _, k := range t.calls {
		k.values.put(own, 0)
	}
	if len(t.pes) > 2 && t.s.s.InPieces(own.len()) {
		all.addNumber(itemsApart)
	} else {
		all.addNumber(itemsFollow)
		all.addAll(own)
	}
	var apart []int
	entries := t.gatherEntries(all)
	for i := range t.pes {
		if position := (t.near.first + i) % len(t.pes); entries.number() == itemsFollow {
			t.giveGathered(entries, position)
		} else {
			apart = append(apart, position)
		}
	}
	if slices.Contains(apart, t.me) {
		t.post(toAll, t.me, own, own.end())
	}
	for _, position := range apart {
		if position != t.me {
			t.giveGathered(t.stream(toAll, position), position)
		}
	}
	t.flush()
	if slices.Contains(apart, t.me) {
		t.giveGathered(t.local.open(own), t.me)
	}
	t.s.freeBag(own)
	t.s.freeBag(all)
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
