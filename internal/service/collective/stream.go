package collective

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// A bag travels as a stream of letters. An agent sends one whenever it asks for one, so two that exchange large
// bags work on pieces that are in the cache, and neither fills the other's queue.

// outgoing is the stream that an agent is sending.
type outgoing struct {
	cursor
	block []byte // the rest of one
	way   way
	to    int
}

// post starts to send a bag up to a mark. It may grow meanwhile. flush must follow.
func (t *team) post(w way, to int, b *bag, end mark) {
	t.out = outgoing{cursor: cursor{bag: b, end: end}, way: w, to: to}
	t.pump()
}

// pump sends the next letter of the stream, if it has one.
func (t *team) pump() {
	out, most := &t.out, t.s.pieceBytes
	if out.bag == nil {
		return
	}
	if out.way == toOne || len(t.pes) == 2 { // nobody waits to pass it on, and each letter costs system calls
		most *= 2
	}
	var head []byte
	if len(out.block) == 0 {
		head = out.bytes(most)
		if next := out.cursor.block(); next != nil {
			out.block = next.data
		}
	}
	pieces := max((len(out.block)+most-1)/most, 1)
	tail := out.block[:min(message.Padded((len(out.block)+pieces-1)/pieces), len(out.block))]
	out.block = out.block[len(tail):]
	if len(tail) == 0 {
		head, tail = nil, head
	}
	if len(out.block) == 0 && out.at == out.end {
		out.bag = nil
	}
	t.send(out.way, out.to, head, tail)
}

// flush sends the rest of the stream.
func (t *team) flush() {
	for t.out.bag != nil {
		t.pump()
	}
	t.out.block = nil
}

// sendBag sends all of one, and frees it.
func (t *team) sendBag(w way, to int, b *bag) {
	t.post(w, to, b, b.end())
	t.flush()
	t.s.freeBag(b)
}

// reader takes a bag apart, or a stream from another PE.
type reader struct {
	rest  []byte
	owned bool // rest is a whole block that is

	cursor       // of a bag
	team   *team // nil for that
	way    way
	from   int
}

// stream returns the reader of the next stream from a position, which must be read to its end.
func (t *team) stream(w way, from int) *reader {
	t.in = reader{team: t, way: w, from: from}
	return &t.in
}

// open makes r the reader of a bag.
func (r *reader) open(b *bag) *reader {
	*r = reader{cursor: cursor{bag: b, end: b.end()}}
	return r
}

// openBytes makes r the reader of a bag that has been flattened.
func (r *reader) openBytes(flat []byte) *reader {
	*r = reader{rest: flat}
	return r
}

func (r *reader) more() {
	r.owned = false
	if r.team != nil {
		r.team.pump()
		r.rest = r.team.receive(r.way, r.from)
	} else if next := r.block(); next != nil {
		r.rest, r.owned = next.data, next.owned
	} else {
		r.rest = r.bytes(math.MaxInt)
	}
}

func (r *reader) number() (n int) {
	for shift := 0; ; shift += 7 { // binary.Uvarint would need it in one piece
		if len(r.rest) == 0 {
			r.more()
		}
		b := r.rest[0]
		r.rest = r.rest[1:]
		n |= int(b&0x7f) << shift
		if b < 0x80 {
			return n
		}
	}
}

// item returns the next one. Unless it is owned, it is read-only, and valid until the next call of a stream's reader.
func (r *reader) item() (wire []byte, owned bool) { return r.next(r.number()) }

// next is item for one whose length has been read.
func (r *reader) next(n int) (wire []byte, owned bool) {
	if n > 0 && len(r.rest) == 0 {
		r.more()
		owned = r.owned && n == len(r.rest)
	}
	if n <= len(r.rest) {
		wire, r.rest = r.rest[:n:n], r.rest[n:]
		return wire, owned
	}
	wire = raw.Unzeroed(n)
	r.fill(wire)
	return wire, true
}

// lentTail is next for a bag's item that ends in a member's own slice, and returns only that. For any other it
// reads nothing, and returns nil.
func (r *reader) lentTail(n int) []byte {
	ahead := r.cursor
	tail := ahead.block()
	if tail == nil || tail.owned || len(r.rest)+len(tail.data) != n {
		return nil
	}
	r.cursor, r.rest = ahead, nil
	return tail.data
}

func (r *reader) fill(dst []byte) {
	for len(dst) > 0 {
		if len(r.rest) == 0 {
			r.more()
		}
		n := bulk.Copy(dst, r.rest)
		dst, r.rest = dst[n:], r.rest[n:]
	}
}

// moveItems adds the next n items of r to a bag.
func (t *team) moveItems(b *bag, r *reader, n int) {
	for range n {
		wire, owned := r.item()
		t.s.addItem(b, wire, owned)
	}
}
