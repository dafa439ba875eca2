package collective

import (
	"encoding/binary"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Share gives every member the *v of the one whose rank is root.
func Share[V any](s *Service, c *object.Context, scope Scope, root int, v *V) {
	op, plan := opOfType[V]()
	k := s.begin(c, scope, reduction.Share, op)
	if root < 0 || root >= k.size {
		s.s.Abortf("Share was given root %d, but the ranks are 0 to %d", root, k.size-1)
	}
	k.Measure, k.Number = reduction.Root, root
	if s.isTiny(plan, 1) {
		shareTiny(s, k, v)
		return
	}
	x := valuesOf[V](s, k, plan)
	x.one[0] = *v
	x.in, x.out = x.one[:], x.one[:]
	s.join(k, nil)
	isRoot := k.rank == root
	if shared, _ := x.end(); !isRoot {
		*v = shared
	}
}

// joining is a reducer that lays accumulators end to end.
var joining = reducer.Gather(codec.For[byte](), codec.For[[]byte]())

// The last byte of what the root's PE gives to combine says what comes before it.
const (
	theValue = iota
	itsPosition
)

// share has all PEs combine, which carries a small value. A large one is then a multicast.
func (t *team) share(root int) {
	acc, b := t.acc[:0], t.s.newBag()
	for _, k := range t.calls {
		if k.rank != root {
			continue
		}
		k.values.put(b, 0)
		if b.len() <= t.s.largeBytes {
			wire, _ := t.local.open(b).item()
			acc = append(append(acc, wire...), theValue)
		} else {
			acc = append(binary.LittleEndian.AppendUint32(acc, uint32(t.me)), itsPosition)
		}
	}
	acc = t.combine(joining, acc)
	switch last := len(acc) - 1; {
	case acc[last] == theValue:
		t.giveShared(acc[:last], root)
	case b.len() == 0:
		t.receiveShared(t.stream(toAll, int(binary.LittleEndian.Uint32(acc))), b)
	default:
		if len(t.pes) > 1 {
			t.post(toAll, t.me, b, b.end())
			t.flush()
		}
		t.copyShared(b, root)
	}
	t.s.freeBag(b)
}

// receiveShared reads the value straight into a member's slice, if that fits it. b is empty.
func (t *team) receiveShared(r *reader, b *bag) {
	n, first := r.number(), t.calls[0]
	room := first.values.room(n)
	if room == nil {
		wire, _ := r.next(n)
		t.giveShared(wire, -1)
		return
	}
	r.next(n - len(room))
	r.fill(room)
	first.values.put(b, 0)
	t.copyShared(b, first.rank)
}

// copyShared gives the value in a bag to the members here, but for the one whose it is.
func (t *team) copyShared(b *bag, except int) {
	if len(t.calls) > 1 {
		wire, _ := t.local.open(b).item()
		t.giveShared(wire, except)
	}
}

func (t *team) giveShared(wire []byte, except int) {
	for _, k := range t.calls {
		if k.rank != except {
			k.values.take(0, wire, false)
		}
	}
}
