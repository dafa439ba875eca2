package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/crew"
	"github.com/charmgo-hpc/charmgo/internal/protocol/order"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// office is all that only a collection's root has, on its way to the next root.
type office struct {
	Crew           crew.Set
	Muster, Serial uint64

	NextEntry        uint64
	NextInputs       map[int]uint64
	Marks            []uint64
	Covered          []packedEntry
	Entries, Bytes   int // since the last mark
	UnmarkedPriority int64

	Reductions reduction.Books
}

// packedEntry is a coveredEntry as it travels.
type packedEntry struct {
	N     uint64
	Token []byte
}

// RootSerial returns a number above all that it has returned before, on this root or a former one.
func (c *Collection) RootSerial() uint64 {
	c.crew.serial++
	return c.crew.serial
}

// AtRoot reports whether this PE is the root. If not, it sends m on towards the root.
func (c *Collection) AtRoot(m message.Message) bool {
	if c.root == c.pe.id {
		return true
	}
	c.pe.port.PassOn(c.root, m)
	return false
}

// toRoot is toCollection for a message that only the root can handle.
func (pe *PE) toRoot(handle func(*Collection, message.Message)) message.Handler {
	return func(m message.Message) {
		if c := pe.Known(raw.Load[ident.ID](m.Body), m); c != nil && c.AtRoot(m) {
			handle(c, m)
		}
	}
}

// mustStayRoot reports whether this root leads something that involves every PE anyway, or is bypassed.
// When that ends, planCrew must be called.
func (c *Collection) mustStayRoot() bool {
	return len(c.admissions.callers) > 0 || c.reductions.Bypassed()
}

// handOver makes another PE the root.
func (c *Collection) handOver(to int) {
	pe, b, w := c.pe, &c.broadcasts, &c.crew
	c.root = to
	pe.hooks.tellRerooted(c)
	w.muster++ // so that this PE's own musters cannot make it the root again
	o := office{
		Crew: w.pes, Muster: w.muster, Serial: w.serial, NextEntry: b.next,
		Entries: b.unmarked.entries, Bytes: b.unmarked.bytes, UnmarkedPriority: b.unmarked.priority,
		Reductions: c.reductions.Resign(to),
	}
	for b.marks.Len() > 0 {
		o.Marks = append(o.Marks, b.marks.PopFront())
	}
	for b.covered.Len() > 0 {
		entry := b.covered.PopFront()
		o.Covered = append(o.Covered, packedEntry{entry.n, entry.token.Append(nil)})
	}
	for sender, input := range b.inputs {
		mapx.Put(&o.NextInputs, sender, input.Next)
	}
	message.Send(&pe.port, urgent(to, labelHandOver), c.ID, message.Pack(&pe.port, nil, &o))
	for sender, input := range mapx.Sorted(b.inputs) {
		for n, s := range input.Early() {
			token := s.token
			s.token = sched.Token{}
			pe.s.Within(token, func() { s.send(&pe.port, to, kindSubmit, broadcastHeader{ID: c.ID, N: n, Sender: int32(sender)}) })
		}
	}
	c.forgetUnmarked()
	b.inputs, b.direct = nil, false
	w.pes, w.audience, w.leftFor = nil, nil, noPE
}

func (c *Collection) onHandOver(m message.Message) {
	pe, b, w := c.pe, &c.broadcasts, &c.crew
	_, wire := raw.Open[ident.ID](m.Body)
	o := message.Unpack[office](&pe.port, wire)
	c.root = pe.id
	w.pes, w.muster, w.serial = o.Crew, o.Muster, o.Serial
	c.musterCrew()
	b.next = o.NextEntry
	for _, mark := range o.Marks {
		b.marks.PushBack(mark)
	}
	for _, entry := range o.Covered {
		token, _ := pe.s.OpenToken(entry.Token)
		b.covered.PushBack(coveredEntry{entry.N, token})
	}
	for sender, next := range o.NextInputs {
		mapx.Put(&b.inputs, sender, &order.Resequencer[submission]{Next: next})
	}
	c.checkDirect()
	c.countUnmarked(o.Entries, o.Bytes, o.UnmarkedPriority)
	c.reductions.Succeed(o.Reductions)
	pe.hooks.tellRerooted(c)
	if len(c.live) == 0 {
		c.planCrew()
	}
}

func (h *hookLists) tellRerooted(c *Collection) {
	for _, tell := range h.rerooted {
		tell(c)
	}
}
