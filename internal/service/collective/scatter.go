package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// ReduceScatter returns the result of reducing the part that each member has for the caller.
func ReduceScatter[V any](s *Service, c *object.Context, scope Scope, op *reducer.Op, plan *codec.Plan, parts []V) V {
	k := s.begin(c, scope, reduction.ReduceScatter, op)
	s.checkParts(k, len(parts))
	if op.OfOneRun() && s.isTiny(plan, k.size) {
		return reduceScatterTiny(s, k, parts)
	}
	x := valuesOf[V](s, k, plan)
	x.in, x.out = parts, x.one[:]
	s.join(k, nil)
	result, _ := x.end()
	return result
}

// scattering is a PE's accumulators, one for each of some ranks. They are in the order of their PEs, from its
// head's on, going round.
type scattering struct {
	op         *reducer.Op
	kept, sent *bag // in the next step
	keeps      int  // how many more go in the first
}

func (t *team) newScattering(op *reducer.Op, keeps int) scattering {
	return scattering{op, t.s.newBag(), t.s.newBag(), keeps}
}

// next returns the bag for the next accumulator.
func (x *scattering) next() *bag {
	if x.keeps == 0 {
		return x.sent
	}
	x.keeps--
	return x.kept
}

// ranksUnder returns how many ranks the first n heads from this PE's have.
func (t *team) ranksUnder(n int) int {
	if n >= t.far.n {
		return len(t.ranks)
	}
	ranks := int(t.starts[t.far.at(t.far.me+n)] - t.starts[t.near.first])
	return (ranks + len(t.ranks)) % len(t.ranks)
}

func (t *team) reduceScatter(op *reducer.Op) {
	near, far := &t.near, &t.far
	keeps := t.ranksUnder(halve(far.n))
	x := t.combineParts(op, keeps)
	parent := t.climb(func(child int) {
		x.kept.addAll(x.sent)
		x = t.mergeStream(x, child, len(t.ranks), len(t.ranks), keeps)
	})
	if parent >= 0 {
		x.kept.addAll(x.sent)
		t.s.freeBag(x.sent)
		t.sendBag(toOne, parent, x.kept)
		t.finishParts(op, t.stream(toOne, near.first))
		return
	}
	for n := far.n; n > 1; n = halve(n) {
		keep := halve(n)
		t.post(toOne, far.at(far.me+keep), x.sent, x.sent.end())
		x = t.mergeStream(x, far.at(far.me-keep), t.ranksUnder(keep), t.ranksUnder(n-keep), t.ranksUnder(halve(keep)))
	}
	r := t.local.open(x.kept)
	t.finishParts(op, r)
	for i := 1; i < near.n; i++ {
		b := t.s.newBag()
		t.moveItems(b, r, len(t.ranksAt(near.at(i))))
		t.sendBag(toOne, near.at(i), b)
	}
	t.s.freeBag(x.kept)
	t.s.freeBag(x.sent)
}

// combineParts returns the accumulators of the members here.
func (t *team) combineParts(op *reducer.Op, keeps int) scattering {
	x, first := t.newScattering(op, keeps), int(t.starts[t.near.first])
	for i := range t.ranks {
		rank := int(t.ranks[(first+i)%len(t.ranks)])
		if len(t.calls) == 1 && op.KeepsForm() {
			t.calls[0].values.put(x.next(), rank)
			continue
		}
		acc := t.acc[:0]
		for _, k := range t.calls {
			acc = t.addValue(op, acc, k, rank)
		}
		t.keepAcc(x.next(), acc)
	}
	return x
}

// addValue adds a call's ith value to an accumulator.
func (t *team) addValue(op *reducer.Op, acc []byte, k *call, i int) []byte {
	b := t.s.newBag()
	k.values.put(b, i)
	wire, _ := t.local.open(b).item()
	acc, err := op.Add(acc, 0, wire)
	t.check(err)
	t.s.freeBag(b)
	return acc
}

// keepAcc adds an accumulator that is the caller's own, or has grown from t.acc, to a bag.
func (t *team) keepAcc(b *bag, acc []byte) {
	t.s.addItem(b, acc, true)
	t.acc = nil
	if !t.s.isBlock(len(acc)) {
		t.acc = acc
	}
}

// mergeStream merges the first n of the all that x has kept with those that a PE sends. It ends x, and this PE's stream.
func (t *team) mergeStream(x scattering, from, all, n, keeps int) scattering {
	merged, ours, others := t.newScattering(x.op, keeps), t.local.open(x.kept), t.stream(toOne, from)
	for i := range all {
		if i < n {
			t.keepAcc(merged.next(), t.mergeItems(x.op, ours, others))
		} else {
			t.keepAcc(merged.next(), t.asAcc(ours.item()))
		}
	}
	t.flush()
	t.s.freeBag(x.kept)
	t.s.freeBag(x.sent)
	return merged
}

// mergeItems returns the next accumulator of a bag, merged with the next of a stream.
func (t *team) mergeItems(op *reducer.Op, ours, others *reader) []byte {
	size, otherSize := ours.number(), others.number()
	if size == otherSize && size > 2*t.s.pieceBytes && op.KeepsForm() && op.OfPlainSlice() {
		if elements := ours.lentTail(size); elements != nil { // the other must be put together from its letters anyway
			acc := t.asAcc(others.next(size))
			var v reducer.Vector
			v.ResetToElements(op, acc[size-len(elements):])
			v.Merge(0, len(elements), elements)
			return acc
		}
	}
	acc := t.asAcc(ours.next(size))
	other, _ := others.next(otherSize)
	acc, err := op.Merge(acc, other)
	t.check(err)
	return acc
}

// asAcc returns an item as keepAcc takes it.
func (t *team) asAcc(wire []byte, owned bool) []byte {
	if owned {
		return wire
	}
	return append(t.acc[:0], wire...)
}

// finishParts gives each member here the result of the next accumulator.
func (t *team) finishParts(op *reducer.Op, r *reader) {
	for _, k := range t.calls {
		acc, owned := r.item()
		if !op.KeepsForm() {
			acc, owned = own(acc, owned), true
		}
		result, err := op.Finish(acc)
		t.check(err)
		k.values.take(0, result, owned && op.KeepsForm())
	}
}
