package object

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// membership is where an element is in its array's broadcasts and reductions.
type membership struct {
	Cursor uint64 // its next broadcast
	Count  uint64 // its next reduction without a tag
	Weight reduce.Weight
}

// streams is the rest of that, which few elements have, as it travels.
type streams struct {
	Counts reduction.Counts
	Guest  *guest
}

// firstMembership returns that of one of a collection's first elements.
func (pe *PE) firstMembership() membership { return membership{pe.origin, pe.origin, reduce.Units(1)} }

// joinAt sets the counts of a guest that is admitted.
func (ch *Chare) joinAt(joins reduction.Counts) {
	for _, join := range joins {
		if join.Stream == (reduction.Stream{}) {
			ch.Count = join.Next
		} else {
			*ch.more().counts.Next(join.Stream, 0) = join.Next
		}
	}
}

// NextRound returns the number of the reduction that ch's next contribution in a stream is for. Unless
// that is reserved, a tag's numbers start again now and then.
func (ch *Chare) NextRound(s reduction.Stream) uint64 {
	switch {
	case s == reduction.Stream{}:
		return ch.Count
	case ch.extra == nil:
		return ch.coll.pe.origin
	}
	return ch.extra.counts.Peek(s, ch.coll.pe.origin)
}

// takeRound returns the reduction of a contribution that ch makes now.
func (ch *Chare) takeRound(s reduction.Stream) reduction.Round {
	if s != (reduction.Stream{}) {
		return ch.more().counts.Take(ch.ID, s, ch.coll.pe.origin)
	}
	ch.Count++
	return reduction.Round{ID: ch.ID, N: ch.Count - 1}
}

func (ch *Chare) hasStreams() bool {
	return ch.extra != nil && (len(ch.extra.counts) > 0 || ch.extra.guest != nil)
}

func (ch *Chare) unpackStreams(wire []byte) {
	if len(wire) > 0 {
		s, x := message.Unpack[streams](&ch.coll.pe.port, wire), ch.more()
		x.counts, x.guest = s.Counts, s.Guest
	}
}

// splitMembership returns the membership and the packed streams of a child, which joins the
// array exactly where ch stands, with a random part of its weight.
func (ch *Chare) splitMembership() (child membership, packed []byte) {
	pe := ch.coll.pe
	child = ch.membership
	child.Weight = reduce.Weight{Lo: pe.random.Uint64(), Hi: pe.random.Uint64()}
	ch.Weight = ch.Weight.Minus(child.Weight)
	if !ch.hasStreams() {
		return child, nil
	}
	return child, message.Pack(&pe.port, nil, &streams{ch.extra.counts, ch.extra.guest.forChild()})
}

// leaving tells the root of a member's death. Its packed counts follow.
type leaving struct {
	ID ident.ID
	membership
}

// retire takes a dead member out of the reductions that it had not reached.
func (c *Collection) retire(ch *Chare) {
	c.drop(ch)
	c.flights.Sent(1)
	var counts []byte
	if ch.hasStreams() {
		counts = message.Pack(&c.pe.port, nil, &ch.extra.counts)
	}
	message.Send(&c.pe.port, control(c.root, labelLeave), leaving{c.ID, ch.membership}, counts)
}

func (c *Collection) onLeave(m message.Message) {
	c.flights.Arrived()
	dead, packed := raw.Open[leaving](m.Body)
	counts := message.Unpack[reduction.Counts](&c.pe.port, packed)
	counts.Next(reduction.Stream{}, dead.Count)
	counts.Next(reduction.Marks, c.markAfter(dead.Cursor))
	c.reductions.Leave(dead.Weight, counts, c.broadcasts.covered.missedBy(dead.membership))
	c.markIfEmpty()
}

// announceRetirement has every member drop its counts of some tags. Package reduction says how.
func (c *Collection) announceRetirement(r *reduction.Retirement) {
	tellEveryPE(c, control(message.EveryPE, labelRetirement), c.ID, message.Pack(&c.pe.port, nil, r))
}

func (c *Collection) onRetirement(m message.Message) {
	_, packed := raw.Open[ident.ID](m.Body)
	r := message.Unpack[reduction.Retirement](&c.pe.port, packed)
	if c.retirement != nil && c.retirement.Receipt.N > r.Receipt.N {
		return // it is over
	}
	c.retirement = &r
	c.reductions.MembersChanged() // those of two eras meet only at the root
	for _, ch := range c.live {
		c.catchUp(ch)
	}
	if seat := c.group.seat; seat != nil {
		seat.followUpLater(0) // a turn begins with catchUp
	}
}

// catchUp takes an element into the newest era that this PE knows, if it is a member.
func (c *Collection) catchUp(ch *Chare) {
	if c.retirement == nil || ch.IsGuest() {
		return
	}
	if receipt, ok := c.retirement.Apply(&ch.more().counts, ch.Weight); ok {
		c.reductions.Add(receipt.Round, receipt.Spec(), ch.Key, ch.Weight, receipt.Value())
	}
}

// membershipPart is the Part of an element's membership and streams.
type membershipPart struct{}

func (membershipPart) Pack(ch *Chare, wire []byte) []byte {
	if ch.IsSingle() {
		return wire
	}
	wire = append(wire, raw.BytesOf(&ch.membership)...)
	if ch.hasStreams() {
		wire = message.Pack(&ch.coll.pe.port, wire, &streams{ch.extra.counts, ch.extra.guest})
	}
	return wire
}

func (membershipPart) Unpack(ch *Chare, wire []byte) {
	ch.membership = raw.Load[membership](wire)
	ch.unpackStreams(wire[raw.SizeOf[membership]():])
}

func (membershipPart) Save(ch *Chare, record *saved.Chare, w *saved.Writer) {
	record.Cursor, record.Count, record.Weight = ch.Cursor, ch.Count, reduction.SaveWeight(ch.Weight)
	if ch.hasStreams() {
		record.Counts = ch.extra.counts.Save(record.Counts)
		ch.extra.guest.save(record, w)
	}
	if c := ch.coll; ch.IsGuest() && ch.extra.guest.Epoch < c.admissions.epoch && c.retirement != nil {
		w.Check(fmt.Errorf("%v is about to move, and has yet to join its array's reductions", ch)) // in an era that is not saved
	}
}

func (membershipPart) Load(ch *Chare, record *saved.Chare, r *saved.Reader) {
	ch.membership = membership{record.Cursor, record.Count, reduction.LoadWeight(record.Weight)}
	if counts := reduction.LoadCounts(record.Counts, false); len(counts) > 0 {
		ch.more().counts = counts
	}
	if record.Guest {
		ch.more().guest = loadGuest(record, r)
	}
}

// End leaves nothing to an heir. The dead element keeps its membership until retire has told the
// root, which for a guest is only after its admission.
func (membershipPart) End(_ *Chare, inheritance []byte) []byte { return inheritance }
