package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/order"
)

// casts is one PE's part in an array's broadcasts. Package order has the idea.
type casts struct {
	log    order.Log[cast]
	trimTo uint64

	sweeping, again bool
	swept           int // how many of live the sweep has visited

	sent    uint64              // by this PE, to be numbered
	senders deque.Deque[*Chare] // of those that have not come back; nil for the runtime

	// On the root:
	next   uint64
	inputs map[int]*order.Resequencer[request]
	marker order.Marks
	marks  deque.Deque[uint64] // where the unfinished ones are
}

type castKind uint32

const (
	castMethod castKind = iota
	castMark
	castAdmission
	castClosing // DoneInserting; only ever a request
)

const noSender = -1

// castHeader starts a kindNumber, where N counts the sender's broadcasts, and a
// kindCast, where it is the place in the log.
type castHeader struct {
	ID     ID
	N      uint64
	Sender int32
	What   castKind
}

// cast is an entry of the log.
type cast struct {
	what      castKind
	entry     *Entry
	arg       []byte
	admission *admission
}

type request struct {
	what     castKind
	entry    *Entry
	arg      []byte
	priority int64
}

func init() {
	handlers[kindNumber] = (*PE).onNumber
	handlers[kindCast] = (*PE).onCast
	handlers[kindTrim] = func(pe *PE, _ uint16, body []byte) {
		r, _ := open[Ref](body)
		if c := pe.known(r.ID, kindTrim, 0, body); c != nil {
			c.casts.trimTo = max(c.casts.trimTo, r.Key)
			c.casts.trim()
		}
	}
}

func (s *casts) start(c *collection) {
	s.next, s.sent = c.pe.origin, c.pe.origin
	s.log.StartAt(s.next)
}

func (s *casts) trim() { s.log.Trim(min(s.trimTo, s.log.End())) }

// broadcast sends arg to every element of a collection. from may be nil.
func (pe *PE) broadcast(id ID, e *Entry, arg []byte, priority int64, from *Chare) {
	if id == 0 {
		pe.s.Abort(errZero("Array or Group"))
	}
	pe.submit(id, request{castMethod, e, arg, priority}, from)
}

// submit takes a request to the root, after this PE's earlier ones.
func (pe *PE) submit(id ID, r request, from *Chare) {
	if c := pe.collection(id); c != nil && c.root == pe.id {
		c.number(noSender, r)
		return
	}
	if from != nil {
		// It may not move yet: from another PE, its next one could overtake.
		from.more().unnumbered++
	}
	what, e, priority := r.what, r.entry, r.priority
	pe.withCollection(id, r.arg, func(c *collection, arg []byte) {
		if c.root == pe.id {
			c.number(noSender, request{what, e, arg, priority})
			pe.numbered(from)
			return
		}
		send(pe, envelope{c.root, kindNumber, e.index, priority}, castHeader{id, c.casts.sent, int32(pe.id), what}, arg)
		if c.casts.sent++; what == castMethod {
			c.casts.senders.PushBack(from)
		}
	})
}

func (pe *PE) onNumber(label uint16, body []byte) {
	h, arg := open[castHeader](body)
	c := pe.known(h.ID, kindNumber, label, body)
	if c == nil {
		return
	}
	input := c.casts.inputs[int(h.Sender)]
	if input == nil {
		input = &order.Resequencer[request]{Next: pe.origin}
		put(&c.casts.inputs, int(h.Sender), input)
	}
	if h.N != input.Next {
		arg = bytes.Clone(arg)
	}
	input.Add(h.N, request{h.What, pe.program.entries[label], arg, pe.s.Priority()}, func(r request) { c.number(h.Sender, r) })
}

// number gives a broadcast its place, on the root.
func (c *collection) number(sender int32, r request) {
	if r.what == castClosing {
		future, _ := open[Ref](r.arg)
		c.requestClosing(future)
		return
	}
	c.publish(castHeader{Sender: sender}, r.entry, r.arg, r.priority)
	c.markIfDue(len(r.arg))
}

// markIfDue follows an entry of so many bytes with a mark, now and then.
func (c *collection) markIfDue(bytes int) {
	if s := &c.casts; s.marker.Due(bytes) {
		n := c.markAfter(s.next)
		s.marks.PushBack(s.next)
		c.publish(castHeader{What: castMark, Sender: noSender}, entryBody, bytesOf(&n), 0)
		c.circle.finish(marks)
	}
}

func (c *collection) publish(h castHeader, e *Entry, arg []byte, priority int64) {
	h.ID, h.N = c.ID, c.casts.next
	c.casts.next++
	send(c.pe, envelope{everyPE, kindCast, e.index, priority}, h, arg)
}

// markAfter returns the number of the first mark at or after a cursor.
func (c *collection) markAfter(cursor uint64) uint64 {
	i := c.casts.marks.Len()
	for i > 0 && c.casts.marks.At(i-1) >= cursor {
		i--
	}
	return c.circle.ledger.Stream(marks).Next + uint64(i)
}

// passedMark has the logs trimmed, now that every element is past the oldest mark.
func (c *collection) passedMark() {
	send(c.pe, envelope{to: everyPE, kind: kindTrim}, Ref{c.ID, c.casts.marks.PopFront() + 1})
}

func (pe *PE) onCast(label uint16, body []byte) {
	h, arg := open[castHeader](body)
	c := pe.known(h.ID, kindCast, label, body)
	if c == nil {
		return
	}
	s, entry := &c.casts, cast{what: h.What, entry: pe.program.entries[label]}
	if h.What == castAdmission {
		entry.admission = new(unpack[admission](pe, arg))
	} else {
		entry.arg = append(make([]byte, 0, padded(len(arg))), arg...)
	}
	if int(h.Sender) == pe.id {
		pe.numbered(s.senders.PopFront())
	}
	end := s.log.End()
	s.log.Add(h.N, entry)
	if s.trim(); s.log.End() == end {
		return
	}
	if s.again = s.sweeping; !s.sweeping {
		s.sweeping = true
		(*sweep)(c).Run()
	}
}

// sweep is the task that offers the log to each of a collection's elements.
type sweep collection

func (w *sweep) Run() {
	c, s := (*collection)(w), &w.casts
	for s.swept < len(c.live) {
		from := s.swept
		if c.sweepPlain(); s.swept == from {
			ch := c.live[s.swept]
			s.swept++
			ch.flags |= behind
			c.pe.settle(ch)
		}
		if c.pe.s.Spend(1) && s.swept < len(c.live) {
			c.pe.s.Defer(w)
			return
		}
	}
	if s.swept, s.sweeping, s.again = 0, s.again, false; s.sweeping {
		c.pe.s.Defer(w)
	}
}

// offerCast moves an element along the log, and reports whether it should be
// looked at again.
func (c *collection) offerCast(ch *Chare) bool {
	pe, log := c.pe, &c.casts.log
	if g := ch.guest(); g != nil {
		return c.offerAdmission(ch, g)
	}
	if ch.Cursor >= log.End() {
		ch.flags &^= behind
		return false
	}
	next := log.At(ch.Cursor)
	if next.entry.guarded {
		if ok, _ := pe.ready(ch, next.entry, next.arg); !ok {
			return false
		}
	}
	if ch.Cursor++; ch.Cursor == log.End() {
		ch.flags &^= behind
	}
	switch next.what {
	case castMethod:
		pe.invoke(ch, next.entry, next.arg, Ref{})
	case castMark:
		n, _ := open[uint64](next.arg)
		c.circle.add(round{c.ID, marks, n, 0}, reducer.Nothing(), Callback{}, ch.Key, ch.Weight, nil)
	}
	return true
}

// offerAdmission skips a guest to its admission. What was trimmed cannot have
// held that, since the marks after it wait for the guest.
func (c *collection) offerAdmission(ch *Chare, g *guest) bool {
	log := &c.casts.log
	for ch.Cursor = max(ch.Cursor, log.First()); ch.Cursor < log.End(); {
		a := log.At(ch.Cursor).admission
		if ch.Cursor++; a != nil && a.Epoch == g.Epoch {
			if c.join(ch, a); ch.flags&ghost != 0 {
				c.retire(ch)
			}
			return true
		}
	}
	ch.flags &^= behind
	return false
}
