package collective

import (
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// values is what a member gives and gets, with its type, for its agent.
type values interface {
	// put adds the ith that the member gives to a bag, which may refer to its memory.
	put(b *bag, i int)
	// take sets the ith that it gets. That may keep the wire form if it is owned.
	take(i int, wire []byte, owned bool)
	// room returns the memory of the elements of its one value, if that is a slice whose wire form has n bytes and ends with them.
	room(n int) []byte
}

type typed[V any] struct {
	k       *call
	s       *Service
	plan    *codec.Plan
	in, out []V
	one     [1]V // for either, if there is only one
}

// valuesOf gives a call its values. The last call's serve again, if they had the same type.
func valuesOf[V any](s *Service, k *call, plan *codec.Plan) *typed[V] {
	k.ByTeam = true
	x, ok := k.values.(*typed[V])
	if !ok {
		x = &typed[V]{k: k, s: s, plan: plan}
		k.values = x
	}
	return x
}

// end ends the call, and returns the values that it got.
func (x *typed[V]) end() (one V, all []V) {
	one, all = x.one[0], x.out
	x.in, x.out, x.one = nil, nil, [1]V{}
	if raw.SizeOf[V]() > keptBytes {
		x.k.values = nil
	}
	x.s.end(x.k)
	return one, all
}

func (x *typed[V]) put(b *bag, i int) {
	v, s := &x.in[i], x.s
	n, measured := codec.Measure(x.plan, v)
	if !measured {
		wire, err := codec.Append(x.plan, s.scratch[:0], v)
		if err != nil {
			s.s.Abortf("a %v cannot be sent: %w", x.plan.Type, err)
		}
		owned := cap(wire) > keptBytes
		if !owned {
			s.scratch = wire
		}
		s.addItem(b, wire, owned)
		return
	}
	b.addNumber(n)
	var tail []byte
	if s.isBlock(n) {
		tail = codec.Tail(x.plan, v)
	}
	if s.isBlock(n - len(tail)) {
		wire := make([]byte, n)
		codec.Put(x.plan, wire, v)
		b.addBlock(wire, true)
		return
	}
	at := len(b.bytes)
	b.bytes = slices.Grow(b.bytes, n-len(tail))[:at+n-len(tail)]
	codec.Put(x.plan, b.bytes[at:], v)
	if len(tail) > 0 {
		b.addBlock(tail, false)
	}
}

func (x *typed[V]) take(i int, wire []byte, owned bool) {
	if x.out == nil {
		x.out = make([]V, x.k.size)
	}
	var err error
	if x.k.Kind == reduction.Share {
		err = codec.DecodeInto(x.plan, wire, &x.out[i])
	} else {
		err = codec.Decode(x.plan, wire, &x.out[i], owned)
	}
	if err != nil {
		x.s.s.Abortf("a %v cannot be received: %w", x.plan.Type, err)
	}
}

func (x *typed[V]) room(n int) []byte {
	if x.plan.Short() == nil || x.plan.Type.Kind() != reflect.Slice {
		return nil
	}
	if own, _ := codec.Measure(x.plan, &x.out[0]); own != n {
		return nil
	}
	return codec.Tail(x.plan, &x.out[0])
}

// typeOps saves the lookups of the reducer that stands for a type.
var typeOps registry.TypeCache[typeOp]

type typeOp struct {
	op   *reducer.Op
	plan *codec.Plan
}

func opOfType[V any]() (*reducer.Op, *codec.Plan) {
	found := typeOps.Get(registry.TypeKey[V]())
	if found == nil {
		found = &typeOp{reducer.Overlay(codec.For[V]()), codec.For[V]()}
		typeOps.Put(registry.TypeKey[V](), *found)
	}
	return found.op, found.plan
}
