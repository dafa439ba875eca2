package collective

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Alltoall sends each member its part, and returns those that were sent to the caller, by rank.
func Alltoall[V any](s *Service, c *object.Context, scope Scope, parts []V) []V {
	op, plan := opOfType[V]()
	k := s.begin(c, scope, reduction.Alltoall, op)
	s.checkParts(k, len(parts))
	if k.size < 1<<15 && s.isTiny(plan, k.size*(k.size-1)) { // or that could overflow
		return alltoallTiny(s, k, parts)
	}
	x := valuesOf[V](s, k, plan)
	x.in = parts
	s.join(k, nil)
	_, all := x.end()
	return all
}

func (t *team) alltoall() {
	t.deliver(func(to int, b *bag) {
		for _, k := range t.calls {
			for _, rank := range t.ranksAt(to) {
				k.values.put(b, int(rank))
			}
		}
	}, func(from int, r *reader) {
		for _, rank := range t.ranksAt(from) {
			for _, k := range t.calls {
				wire, owned := r.item()
				k.values.take(int(rank), wire, owned)
			}
		}
	})
}

// A filler adds to a bag what this PE has for another, which may be nothing. A taker reads all that one has added, if anything.
type (
	filler func(to int, b *bag)
	taker  func(from int, r *reader)
)

// deliver takes something from each PE of the team to each, by their positions.
func (t *team) deliver(fill filler, take taker) {
	everyone := t.everyone()
	if t.far.n == everyone.n {
		t.route(everyone, fill, take)
		return
	}
	all, marks := t.s.newBag(), make([]mark, everyone.n+1)
	for to := range everyone.n {
		fill(to, all)
		marks[to+1] = all.end()
	}
	filled := func(to int, b *bag) { b.addPart(all, marks[to], marks[to+1]) }
	total := raw.Load[int64](t.combine(adding, binary.NativeEndian.AppendUint64(t.acc[:0], uint64(all.len()))))
	if each := total / int64(everyone.n) / int64(everyone.n); t.s.s.InPieces(int(each)) { // each fills letters of its own
		t.route(everyone, filled, take)
	} else {
		t.funnel(filled, take)
	}
	t.s.freeBag(all)
}

var adding = reducer.Builtin(reducer.Sum, codec.For[int64]())

// addPacket adds a bag as an item, after a number that is not 0 and its sender. A 0 ends a list of those.
func (b *bag) addPacket(number, from int, contents *bag) {
	b.addNumber(number)
	b.addNumber(from)
	b.addNumber(contents.len())
	b.addAll(contents)
}

// eachPacket calls visit with each of a list.
func eachPacket(r *reader, visit func(number, from int, contents []byte)) {
	for number := r.number(); number != 0; number = r.number() {
		from := r.number()
		contents, _ := r.item()
		visit(number, from, contents)
	}
}

func (b *bag) addFlatPacket(number, from int, contents []byte) {
	b.addNumber(number)
	b.addNumber(from)
	b.addSmall(contents)
}

// funnel is deliver by way of the heads, so that two processes exchange one stream. A packet's number is its
// destination plus one.
func (t *team) funnel(fill filler, take taker) {
	near, packets, one := &t.near, t.s.newBag(), t.s.newBag()
	for to := range t.pes {
		fill(to, one)
		if one.len() > 0 {
			packets.addPacket(to+1, t.me, one)
		}
		one.reset()
	}
	packets.addNumber(0)
	t.s.freeBag(one)
	var r *reader
	if near.me > 0 {
		t.sendBag(toOne, near.first, packets)
		r = t.stream(toOne, near.first)
	} else {
		r = new(reader).open(t.sortAtHead(packets))
	}
	eachPacket(r, func(_, from int, contents []byte) { take(from, t.local.openBytes(contents)) })
}

// sortAtHead takes the packets of this process to the other heads, and theirs to its PEs. It returns the head's own.
func (t *team) sortAtHead(own *bag) *bag {
	near, byHead, byPE := &t.near, map[int]*bag{}, make([]bag, t.near.n)
	toHeads := func(number, from int, contents []byte) {
		head := t.headOver(number - 1)
		if byHead[head] == nil {
			byHead[head] = new(bag)
		}
		byHead[head].addFlatPacket(number, from, contents)
	}
	eachPacket(t.local.open(own), toHeads)
	t.s.freeBag(own)
	for i := 1; i < near.n; i++ {
		eachPacket(t.stream(toOne, near.at(i)), toHeads)
	}
	t.route(t.far, func(to int, b *bag) {
		if packets := byHead[to]; packets != nil {
			b.addAll(packets)
			b.addNumber(0)
			delete(byHead, to)
		}
	}, func(_ int, r *reader) {
		eachPacket(r, func(number, from int, contents []byte) {
			byPE[number-1-near.first].addFlatPacket(number, from, contents)
		})
	})
	for i := range byPE {
		byPE[i].addNumber(0)
		if i > 0 {
			t.post(toOne, near.at(i), &byPE[i], byPE[i].end())
			t.flush()
		}
	}
	return &byPE[0]
}

// routing is the state of a route.
type routing struct {
	ring
	passing *bag         // packets on their way, each numbered with the distance from its sender to its end
	large   map[int]*bag // by that distance
	due     []int        // the distances from which those come
}

// route is deliver among the PEs of a ring, by their places in it.
//
// In each of log P steps a PE sends to the one that is a power of two ahead (Bruck). What is for that one goes along.
// What is for another goes as a packet, in the step of each bit of its distance. But if it is large, an
// empty packet says so, and it is sent straight there afterwards.
func (t *team) route(among ring, fill filler, take taker) {
	x, one := routing{ring: among, passing: t.s.newBag()}, t.s.newBag()
	for distance := 3; distance < x.n; distance++ {
		if distance&(distance-1) == 0 {
			continue
		}
		fill((x.me+distance)%x.n, one)
		if one.len() > t.s.pieceBytes/256 {
			x.passing.addFlatPacket(distance, x.me, nil)
			mapx.Put(&x.large, distance, one)
			one = t.s.newBag()
		} else if one.len() > 0 {
			x.passing.addPacket(distance, x.me, one)
			one.reset()
		}
	}
	for step := 1; step < max(x.n, 2); step *= 2 {
		if x.n > 1 {
			t.postStep(&x, step, one, fill)
		}
		if step == 1 {
			t.routeToSelf(x.me, fill, take) // while the first letter travels
		}
		if x.n > 1 {
			t.readStep(&x, step, take)
		}
		one.reset()
	}
	t.s.freeBag(one)
	t.s.freeBag(x.passing)
	if len(x.large)+len(x.due) > 0 {
		t.routeLarge(&x, take)
	}
}

// routeToSelf is for what a PE has for its own members.
func (t *team) routeToSelf(me int, fill filler, take taker) {
	own := t.s.newBag()
	fill(me, own)
	if own.len() > 0 {
		take(me, t.local.open(own))
	}
	t.s.freeBag(own)
}

// postStep sends the packets of a step, and then whether anything goes along, and that.
func (t *team) postStep(x *routing, step int, out *bag, fill filler) {
	if x.passing.len() > 0 {
		staying := t.s.newBag()
		x.passing.addNumber(0)
		eachPacket(t.local.open(x.passing), func(distance, from int, contents []byte) {
			if distance&step != 0 {
				out.addFlatPacket(distance, from, contents)
			} else {
				staying.addFlatPacket(distance, from, contents)
			}
		})
		t.s.freeBag(x.passing)
		x.passing = staying
	}
	out.bytes = append(out.bytes, 0, 1)
	before := out.len()
	fill((x.me+step)%x.n, out)
	if out.len() == before {
		out.bytes[len(out.bytes)-1] = 0
	}
	t.post(toOne, x.at(x.me+step), out, out.end())
}

func (t *team) readStep(x *routing, step int, take taker) {
	r := t.stream(toOne, x.at(x.me-step))
	eachPacket(r, func(distance, from int, contents []byte) {
		switch {
		case distance >= 2*step:
			x.passing.addFlatPacket(distance, from, contents)
		case len(contents) == 0:
			x.due = append(x.due, distance)
		default:
			take(from, t.local.openBytes(contents))
		}
	})
	if r.number() != 0 {
		take((x.me-step+x.n)%x.n, r)
	}
	t.flush()
}

// routeLarge has all PEs go through the distances in one order, so that each sends to one that is reading.
func (t *team) routeLarge(x *routing, take taker) {
	slices.Sort(x.due)
	for distance := 3; distance < x.n; distance++ {
		b := x.large[distance]
		if b != nil {
			t.post(toOne, x.at(x.me+distance), b, b.end())
		}
		if len(x.due) > 0 && x.due[0] == distance {
			x.due = x.due[1:]
			take((x.me-distance+x.n)%x.n, t.stream(toOne, x.at(x.me-distance)))
		}
		if b != nil {
			t.flush()
			t.s.freeBag(b)
		}
	}
}

// note is some bytes on their way to a position, or that have come from one.
type note struct {
	position int
	data     []byte
}

// shuffle is deliver for a few notes, and returns those that came.
func (t *team) shuffle(out []note) (in []note) {
	byPosition := func(n note, position int) int { return cmp.Compare(n.position, position) }
	slices.SortStableFunc(out, func(a, b note) int { return byPosition(a, b.position) })
	t.deliver(func(to int, b *bag) {
		first, found := slices.BinarySearchFunc(out, to, byPosition)
		if !found {
			return
		}
		end, _ := slices.BinarySearchFunc(out, to+1, byPosition)
		b.addNumber(end - first)
		for _, n := range out[first:end] {
			t.s.addItem(b, n.data, true)
		}
	}, func(from int, r *reader) {
		for range r.number() {
			in = append(in, note{from, own(r.item())})
		}
	})
	return in
}

// own returns an item that the caller may keep and change.
func own(wire []byte, owned bool) []byte {
	if owned {
		return wire
	}
	return bytes.Clone(wire)
}
