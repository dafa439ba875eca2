package sched

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/mempool"
)

// single is a reserved message that has a buffer of its own.
type single struct {
	buf   *mempool.Buffer
	to    int  // or everyPE
	any   bool // for any PE of the process of to
	mixed bool
}

const everyPE = -1

// Reserve starts a message to a PE and returns its n bytes of payload, 8-byte
// aligned. The caller fills them and calls Commit before it sends again.
func (p *PE) Reserve(to int, h Header, n int) []byte {
	size := span(n)
	if size > p.fastBytes {
		return p.ReserveAt(to, h, n, 0)
	}
	p.sent++
	var record []byte
	switch {
	case to == p.id:
		record = p.queue.extend(size)
	case p.mayReflex():
		record = p.reserveReflex(to, size)
	default:
		record = p.extendOutbox(to, size)
	}
	PutWord(record, 0, uint64(h)|uint64(n))
	return record[wordBytes : wordBytes+n]
}

// ReserveAt is Reserve with a priority. Lower runs first, and 0 is the default.
func (p *PE) ReserveAt(to int, h Header, n int, priority int64) []byte {
	p.sent++
	h, stamp := p.dress(to, h, n, priority)
	size := span(h.size())
	var record []byte
	switch {
	case size > SmallBytes || p.node.cfg.Unbatched || to == p.id && priority != 0:
		p.single = single{buf: p.cache.Get(size), to: to, mixed: priority != 0}
		record = p.single.buf.Bytes()
	case to == p.id:
		record = p.queue.extend(size)
	default:
		record = p.extendOutbox(to, size)
		if priority != 0 {
			p.writing.mixed.Store(true)
		}
	}
	return putPrefix(record, h, priority, stamp)
}

// ReserveAll is ReserveAt for a message that every PE gets, this one too. It
// travels down the spanning tree, and is passed on even by a process whose PEs
// are all in long methods.
func (p *PE) ReserveAll(h Header, n int, priority int64) []byte {
	p.sent += uint64(p.node.pes)
	h, stamp := p.dress(everyPE, h, n, priority)
	p.single = single{buf: p.cache.Get(span(wordBytes) + span(h.size())), to: everyPE, mixed: priority != 0}
	b := p.single.buf.Bytes()
	PutWord(b, 0, uint64(Head(kindRoot, 0))|wordBytes)
	PutWord(b, 1, uint64(p.node.cfg.Rank))
	return putPrefix(b[span(wordBytes):], h, priority, stamp)
}

// ReserveAny is ReserveAt for whichever PE of a process is free.
func (p *PE) ReserveAny(node int, h Header, n int, priority int64) []byte {
	p.sent++
	to := node * p.node.ppn
	h, stamp := p.dress(to, h, n, priority)
	p.single = single{buf: p.cache.Get(span(h.size())), to: to, any: true, mixed: priority != 0}
	return putPrefix(p.single.buf.Bytes(), h, priority, stamp)
}

// StreamBytes is the payload above which CommitWithTail may save a copy.
const StreamBytes = 16 << 10

// Remote reports whether a PE is in another process.
func (p *PE) Remote(to int) bool { return p.node.lane(to) == nil }

// ReserveHead starts a message to a Remote PE, and returns the first n bytes of
// its payload. The rest goes to CommitWithTail. The PE must be Plain.
func (p *PE) ReserveHead(h Header, n, tail int) []byte {
	p.sent++
	p.head = slices.Grow(p.head[:0], wordBytes+n)[:wordBytes+n]
	PutWord(p.head, 0, uint64(h)|uint64(n+tail))
	return p.head[wordBytes:]
}

// CommitWithTail sends the message, with the tail read from where it lies.
func (p *PE) CommitWithTail(to int, tail []byte) {
	p.Flush()
	peer, lane := p.node.split(to)
	p.batches++
	p.port.SendParts(peer, lane, p.head, tail)
	p.Throttle(to)
}

// Record builds, in the memory of dst, a message that the caller carries to a
// lane of the PE's process itself. The caller counts it, with Hold.
func (p *PE) Record(dst []byte, to int, h Header, payload []byte, priority int64) (record []byte, lane int) {
	h, stamp := p.dress(to, h, len(payload), priority)
	record = slices.Grow(dst[:0], span(h.size()))[:span(h.size())]
	copy(putPrefix(record, h, priority, stamp), payload)
	_, lane = p.node.split(to)
	return record, lane | flags(priority != 0)
}

// dress completes the header of a message with n bytes of payload.
func (p *PE) dress(to int, h Header, n int, priority int64) (_ Header, stamp uint64) {
	if priority != 0 {
		h = (h | hasPriority) + wordBytes
	}
	if p.tracer != nil && h.kind() >= FirstObjectKind {
		stamp = p.tracer.Sent(to, h.kind(), h.label(), n)
		h = (h | hasStamp) + wordBytes
	}
	return h + Header(n), stamp
}

func putPrefix(record []byte, h Header, priority int64, stamp uint64) (payload []byte) {
	PutWord(record, 0, uint64(h))
	payload = record[wordBytes : wordBytes+h.size()]
	if h&hasPriority != 0 {
		PutWord(payload, 0, uint64(priority))
		payload = payload[wordBytes:]
	}
	if h&hasStamp != 0 {
		PutWord(payload, 0, stamp)
		payload = payload[wordBytes:]
	}
	return payload
}

// Commit sends the reserved message.
func (p *PE) Commit() {
	switch r := &p.reflex; {
	case len(r.record) > 0:
		p.ship(r.to, r.record, false)
		r.record = r.record[:0]
		p.Throttle(r.to)
	case p.single.buf != nil:
		p.commitSingle()
	default:
		p.writing.Commit()
	}
}

// Send sends a copy of payload.
func (p *PE) Send(to int, h Header, payload []byte) {
	copy(p.Reserve(to, h, len(payload)), payload)
	p.Commit()
}

// SendWords sends a message made of 64-bit words.
func (p *PE) SendWords(to int, h Header, words ...uint64) {
	b := p.Reserve(to, h, len(words)*wordBytes)
	for i, w := range words {
		PutWord(b, i, w)
	}
	p.Commit()
}

// Background takes the message that was just sent, or the one being handled,
// out of the count that quiescence waits for. Both ends must call it.
func (p *PE) Background(sent bool) {
	if sent {
		p.sent--
	} else {
		p.received--
	}
}

func (p *PE) commitSingle() {
	s := p.single
	p.single.buf = nil
	switch {
	case s.to == everyPE:
		p.spread(parcel{s.buf, s.mixed})
		for _, child := range p.children {
			p.Throttle(child * p.node.ppn)
		}
	case s.any && !p.node.cfg.Unbatched:
		if p.node.lane(s.to) != nil {
			p.deliver(p.target(laneAny), parcel{s.buf, s.mixed})
		} else {
			p.port.SendBuffer(s.to/p.node.ppn, laneAny|flags(s.mixed), s.buf)
			p.Throttle(s.to)
		}
	case s.to == p.id && !p.node.cfg.Unbatched:
		p.accept(s.buf, s.mixed)
	default:
		if s.to != p.id && p.outbox(s.to).to == s.to {
			p.Flush() // not promised, but overtaking would surprise
		}
		p.shipBuffer(s.to, s.buf, s.mixed)
		p.Throttle(s.to)
	}
}
