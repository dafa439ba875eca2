package sched

import (
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// This file has the short ways for a conversation, in which a PE wakes for one
// message and answers with one. There, every instruction is latency.

const (
	// An idle PE follows each of its first looks with glances at the likeliest places.
	watchfulLooks = 16
	glances       = 8
)

// alignedLine holds a message at a multiple of 8 bytes, on 32-bit processors too.
type alignedLine struct {
	_ [0]atomic.Int64
	ring.Line
}

// catch watches the inbox and the port's lookout for a moment. If a short message
// comes, it becomes the running stretch of the queue, which must be empty.
func (p *PE) catch() bool {
	var lookout ring.Lookout
	if p.direct != nil {
		lookout = p.direct.Lookout(p.lane)
	}
	s, turn := &p.inbox.slots[p.inbox.head%inboxSlots], uint32(p.inbox.head+1)
	if !lookout.Posted() && p.port != nil {
		return false
	}
	for range glances {
		if lookout.Posted() && lookout.Sees() {
			n := p.direct.Catch(lookout, &p.caught.Line)
			p.queue.run = Cursor{Data: p.caught.Line[:n]}
			return n > 0
		}
		if s.turn.Load() == turn {
			return p.catchSlot(s)
		}
		spin.Relax()
	}
	return false
}

func (p *PE) catchSlot(s *slot) bool {
	if s.buf != nil || s.mixed || s.size > firstLineBytes {
		return false
	}
	*(*[firstLineBytes]byte)(p.caught.Line[:]) = *(*[firstLineBytes]byte)(s.data[:])
	p.queue.run = Cursor{Data: p.caught.Line[:s.size]}
	p.inbox.advance(1)
	return true
}

// A PE that last woke to send just one message is probably in a conversation,
// and sends the next at once. Batching it would only add two lock rounds.
type reflex struct {
	armed, used bool
	to          int
	record      []byte // not empty while it is reserved
	line        alignedLine
}

func (p *PE) mayReflex() bool {
	return p.reflex.armed && !p.reflex.used && len(p.dirty) == 0 && !p.pending()
}

func (p *PE) reserveReflex(to, size int) []byte {
	p.reflex.used, p.reflex.to, p.reflex.record = true, to, p.reflex.record[:size]
	return p.reflex.record
}

// LineBytes is the longest payload that ReserveLine takes.
const LineBytes = len(ring.Line{}) - wordBytes

// ReserveLine is Reserve for a short message that is to leave at once, and goes with
// CommitLine. For any other it returns nil, and does nothing.
func (p *PE) ReserveLine(to int, h Header, n int) *[LineBytes]byte {
	r := &p.reflex
	if !r.armed || r.used || n > LineBytes || to == p.id || len(p.dirty) > 0 || !p.Plain() || p.pending() {
		return nil
	}
	p.sent++
	r.used = true
	PutWord(r.line.Line[:], 0, uint64(h)|uint64(n))
	return (*[LineBytes]byte)(r.line.Line[wordBytes:])
}

// CommitLine sends the message that ReserveLine started.
func (p *PE) CommitLine(to, n int) {
	if p.direct != nil && p.Remote(to) {
		p.batches++
		peer, lane := p.node.split(to)
		p.direct.SendLine(peer, lane, &p.reflex.line.Line, span(n))
	} else {
		p.ship(to, p.reflex.line.Line[:span(n)], false)
	}
	p.Throttle(to)
}

// flushLast is Flush for a PE that has run out of work.
func (p *PE) flushLast() {
	r := &p.reflex
	if len(p.dirty) == 1 && !r.used && p.batches == p.batchesAtRest {
		o := p.dirty[0]
		if r.armed = o.used > 0 && span(Header(Word(o.data, 0)).size()) == o.used; r.record == nil {
			r.record = make([]byte, 0, SmallBytes)
		}
	}
	p.Flush()
	r.used, p.batchesAtRest = false, p.batches
}
