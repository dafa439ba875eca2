package collective

import (
	"math/bits"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Barrier returns when all members have called it.
func (s *Service) Barrier(c *object.Context, scope Scope) {
	k := s.begin(c, scope, reduction.Barrier, reducer.Nothing())
	s.join(k, nil)
	s.end(k)
}

// Allreduce replaces *v with the result of reducing all members' values. Only an AllreduceInto touches the memory of
// its slices, or reads it after the call has begun to wait.
func Allreduce[V any](s *Service, c *object.Context, scope Scope, kind reduction.CallKind, op *reducer.Op, plan *codec.Plan, v *V) {
	k, inPlace := s.begin(c, scope, kind, op), kind == reduction.AllreduceInto
	var elements []byte
	if !plan.Flat && op.OfPlainSlice() && plan.Type.Kind() == reflect.Slice {
		elements = codec.Tail(plan, v)
		k.Measure, k.Number = reduction.Length, len(elements)/op.ElementBytes()
	}
	var result []byte
	switch n, _ := codec.Measure(plan, v); {
	case n <= s.largeBytes || !op.IsBuiltin():
		result = s.join(k, object.Encode(c, plan, v))
	case inPlace && elements != nil:
		k.newVector().ResetToElements(op, elements)
		s.join(k, nil)
		k.freeVector()
		s.end(k)
		return
	default:
		result = k.newVector().room(n)
		codec.Put(plan, result, v)
		s.joinWithWire(k, result)
	}
	switch {
	case plan.Flat:
		copy(raw.BytesOf(v), result)
	case !inPlace:
		s.pe.Port().Must(codec.Decode(plan, result, v, false))
	case len(elements) > 0:
		copy(elements, result[len(result)-len(elements):])
	default:
		s.pe.Port().Must(codec.DecodeInto(plan, result, v))
	}
	k.freeVector()
	s.end(k)
}

// reduceSmall gives each call the result for all.
func (t *team) reduceSmall(op *reducer.Op) {
	acc, rest := t.acc[:0], t.calls
	if op.KeepsForm() {
		acc, rest = append(acc, rest[0].wire...), rest[1:]
	}
	for _, k := range rest {
		var err error
		acc, err = op.Add(acc, 0, k.wire)
		t.check(err)
	}
	result, err := op.Finish(t.combine(op, acc))
	t.check(err)
	others := t.calls
	if first := t.calls[0]; len(result) == len(t.acc) { // it is the accumulator, which saves a copy
		first.wire, t.acc = result, first.wire
		others = others[1:]
	}
	for _, k := range others {
		k.wire = append(k.wire[:0], result...)
	}
}

// combine merges a small accumulator with those of all other PEs, in log P steps. The result is t.acc.
func (t *team) combine(op *reducer.Op, acc []byte) []byte {
	near, far := &t.near, &t.far
	merge := func(from int) {
		var err error
		acc, err = op.Merge(acc, t.receive(toOne, from))
		t.check(err)
	}
	doubling := 1 << (bits.Len(uint(far.n)) - 1) // the heads beyond so many have another stand for them
	switch parent := t.climb(merge); {
	case parent >= 0:
		t.send(toOne, parent, acc, nil)
		t.acc = append(acc[:0], t.receive(toNear, near.first)...)
		return t.acc
	case far.me >= doubling:
		t.send(toOne, far.at(far.me-doubling), acc, nil)
		acc = append(acc[:0], t.receive(toOne, far.at(far.me-doubling))...)
	default:
		extra := far.me + doubling
		if extra < far.n {
			merge(far.at(extra))
		}
		for bit := 1; bit < doubling; bit *= 2 {
			t.send(toOne, far.at(far.me^bit), acc, nil)
			if far.me&bit == 0 || op.IsOverlay() {
				merge(far.at(far.me ^ bit))
			} else {
				acc = t.mergeAfter(op, t.receive(toOne, far.at(far.me^bit)), acc)
			}
		}
		if extra < far.n {
			t.send(toOne, far.at(extra), acc, nil)
		}
	}
	if near.n > 1 {
		t.send(toNear, t.me, acc, nil)
	}
	t.acc = acc
	return acc
}

// mergeAfter returns acc merged into a partner's, as the partner does it. In the other order the bits might
// differ: a NaN's sign, or whether an empty slice is nil.
func (t *team) mergeAfter(op *reducer.Op, theirs, acc []byte) []byte {
	merged, err := op.Merge(append(t.otherAcc[:0], theirs...), acc)
	t.check(err)
	t.acc, t.otherAcc = merged, acc
	return merged
}

// climb calls take with each child of this PE, in a binomial tree of its process. It returns the parent, or -1 on the head.
func (t *team) climb(take func(child int)) (parent int) {
	near := &t.near
	for bit := 1; bit < near.n; bit *= 2 {
		if near.me&bit != 0 {
			return t.me - bit
		}
		if near.me+bit < near.n {
			take(t.me + bit)
		}
	}
	return -1
}
