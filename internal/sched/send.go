package sched

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

// Reserve starts a message to a PE and returns its n bytes of payload, 8-byte
// aligned. The caller fills them and calls Commit before it sends again.
func (p *PE) Reserve(to int, h Header, n int) []byte {
	w := p.batchTo(to)
	switch {
	case n > p.plainBytes:
		return p.reserveUnusual(to, h, n)
	case w.fits(to, n):
	case p.mayGoAtOnce(to) && !p.queue.pending() && p.queue.front.done():
		w = p.atOnce.take(to)
	default:
		w = p.makeRoom(to, n)
	}
	return p.begin(w, h, n)
}

// reserveUnusual is Reserve for a message that is large, stamped or covered.
func (p *PE) reserveUnusual(to int, h Header, n int) []byte {
	w := p.batchTo(to)
	switch {
	case n > p.visit.coveredBytes || !p.covers(h):
		return p.ReserveAt(to, h, n, 0)
	case w.fits(to, n+p.visit.markBytes):
	case p.mayGoAtOnce(to) && !p.queue.pending() && p.queue.front.done():
		w = p.atOnce.take(to)
	default:
		w = p.makeRoom(to, n+p.visit.markBytes)
	}
	return p.beginCovered(w, h, n)
}

// mayGoAtOnce reports whether a message may skip the outbox if no work waits. There is then no open
// batch to overtake.
func (p *PE) mayGoAtOnce(to int) bool {
	return p.atOnce.ready() && to != p.id && to != p.node.common.id // this PE may be the one to take that in
}

// batchTo returns the outbox that messages to a PE use, or the PE's own queue for itself.
func (p *PE) batchTo(to int) *Writer {
	if to != p.id {
		return p.out.slot(to)
	}
	return &p.queue.tail
}

// Room returns the open batch to a PE if n bytes of payload fit there, and otherwise nil. If
// [PE.Admit] agrees, a chare's message can simply be appended. Otherwise the caller falls back on
// Reserve. Room, Admit, Append and [Writer.Commit] all inline.
func (p *PE) Room(to, n int) *Writer {
	if w := p.batchTo(to); w.fits(to, n) {
		return w
	}
	return nil
}

// Admit returns the header with which the message must now be appended, or 0 if it needs a stamp or a mark.
func (p *PE) Admit(w *Writer, h Header, n int) Header {
	if n <= p.plainBytes {
		return h
	}
	if n > p.visit.coveredBytes || w.marked != p.visit.weight {
		return 0
	}
	p.visit.made++
	return h | isCovered
}

// Append is Reserve in a Writer that Room has just returned for that n. The message goes
// with the Writer's own Commit.
func (p *PE) Append(w *Writer, h Header, n int) []byte {
	p.sent++
	return w.frame(h, n)
}

// begin is Append for a message that [PE.Commit] will send.
func (p *PE) begin(w *Writer, h Header, n int) []byte {
	p.writing = w
	return p.Append(w, h, n)
}

// beginWith is begin for a message with a prefix, whose body has n bytes.
func (p *PE) beginWith(w *Writer, x *prefix, n int) []byte {
	if x.mark > 0 {
		return p.beginCovered(w, x.header, n)
	}
	return p.begin(w, x.header, n)
}

// Commit sends the reserved message.
func (p *PE) Commit() {
	if p.writing.way == inBatch {
		p.writing.Commit()
	} else {
		p.commitAlone()
	}
}

// Plain reports whether the PE's messages are batched and unstamped.
func (p *PE) Plain() bool { return p.visit.uncoveredBytes >= 0 }

// makeRoom returns the batch to a PE, with room for a small record whose body has n bytes.
func (p *PE) makeRoom(to, n int) *Writer {
	w := p.batchTo(to)
	if w.fits(to, n) {
		return w
	}
	p.checkSender()
	if to == p.id {
		return p.queue.room(span(n))
	}
	w, sentTo := p.out.reopen(to)
	if sentTo == closed {
		p.pacer.interrupted = true // so that the batch does not wait behind a long burst
		p.atOnce.expected = false
	} else {
		p.Throttle(sentTo)
	}
	return w
}

// ReserveAt is Reserve with a priority. Lower runs first, and 0 is the default.
func (p *PE) ReserveAt(to int, h Header, n int, priority int64) []byte {
	if to == p.id && priority != 0 && n <= p.plainBytes {
		return p.begin(&p.queue.roomAt(priority, span(n)).Writer, h, n)
	}
	if to == p.id && priority != 0 && n <= p.visit.coveredBytes && p.covers(h) {
		return p.beginCovered(&p.queue.coveredRoomAt(priority, span(n), p.visit.Token).Writer, h, n)
	}
	x := p.prefix(to, h, n, priority)
	n += x.bytes
	var w *Writer
	if x.mark+span(n) > p.out.smallBytes || to == p.id && priority != 0 {
		w = p.lone.start(p.Cache().Get(x.mark+span(n)), toOnePE, to, priority)
	} else {
		w = p.makeRoom(to, x.mark+n)
		if priority != 0 && !w.priorities.Load() {
			w.priorities.Store(true)
		}
	}
	return x.write(p.beginWith(w, &x, n))
}

// everyPE is the destination of a multicast, as a Tracer is told it.
const everyPE = -1

// ReserveAll is ReserveAt for a message that every PE gets, this one too. It
// travels down the spanning tree, and is passed on even by a process whose PEs
// are all in long methods.
func (p *PE) ReserveAll(h Header, n int, priority int64) []byte {
	x := p.prefix(everyPE, h, n, priority)
	n += x.bytes
	audience := p.audience.bytes()
	w := p.startToAll(p.Cache().Get(rootRecordBytes+len(audience)+x.mark+span(n)), audience, priority, x.mark > 0)
	return x.write(p.beginWith(w, &x, n))
}

// ReserveAny is ReserveAt for whichever PE of a process is free.
func (p *PE) ReserveAny(node int, h Header, n int, priority int64) []byte {
	first := node * p.node.ppn
	x := p.prefix(first, h, n, priority)
	n += x.bytes
	w := p.lone.start(p.Cache().Get(x.mark+span(n)), toAnyPE, first, priority)
	return x.write(p.beginWith(w, &x, n))
}

// prefix returns what goes in front of a message's n bytes of payload.
func (p *PE) prefix(to int, h Header, n int, priority int64) prefix {
	x := prefix{header: h, priority: priority}
	if priority != 0 {
		x.header |= hasPriority
		x.bytes += wordBytes
	}
	if p.covers(h) {
		x.mark = p.visit.markBytes
	}
	if p.tracer != nil && h.kind() >= FirstObjectKind {
		x.header |= hasStamp
		x.bytes += wordBytes
		x.stamp = p.tracer.Sent(p.node.OnePE(to), p.audience.filter(), h.kind(), h.label(), n)
	}
	return x
}

// commitAlone sends a reserved message that is not in a batch.
func (p *PE) commitAlone() {
	w := p.writing
	to := w.to
	switch {
	case w.way != nowCopied:
		p.commitBuffer()
		return
	case w.used <= len(ring.Line{}) && p.router.lines != nil && p.Remote(to):
		p.router.batches++
		peer, lane := p.node.split(to)
		p.router.lines.SendLine(peer, lane, (*ring.Line)(w.data), w.used)
	default:
		p.router.sendCopy(to, w.data[:w.used], false)
	}
	p.Throttle(to)
}

// commitBuffer sends a reserved message that has a buffer of its own.
func (p *PE) commitBuffer() {
	way, to, b := p.lone.way, p.lone.to, p.lone.finish()
	switch {
	case way == toEveryPE:
		before := p.queue.added()
		p.router.multicast(b)
		if p.out.relaying {
			p.queue.noteArrivals(p.queue.added() - before)
		}
		for _, child := range p.router.children {
			p.Throttle(child * p.node.ppn)
		}
		for _, other := range p.node.nearLanes {
			if !p.audience.leavesOut(other.id) {
				p.Throttle(other.id)
			}
		}
	case way == toAnyPE:
		p.router.sendToAny(to, b)
		if p.Remote(to) {
			p.Throttle(to)
		}
	case p.node.near(to) == p:
		p.queue.backlog.local = true
		p.queue.accept(b)
		p.queue.backlog.local = false
	default:
		if p.out.slot(to).to == to {
			p.Flush() // order is not promised, but overtaking would surprise
		}
		p.Throttle(to) // first, so that a sender need not wait for its receiver after each large message
		p.router.sendBuffer(to, b)
	}
}

// Send sends a copy of payload.
func (p *PE) Send(to int, h Header, payload []byte) {
	copy(p.Reserve(to, h, len(payload)), payload)
	p.Commit()
}

// SendAtOnce sends a small message to another PE from where it lies, if it is the first since the PE
// woke and no work waits that could add to a batch. Otherwise it reports false. The payload is
// all of record but its first word, which is overwritten.
func (p *PE) SendAtOnce(to int, h Header, record []byte) (sent bool) {
	n := len(record) - wordBytes
	if n > p.plainBytes || to == p.id || p.atOnce.used || p.out.anyOpen() || p.queue.pending() || !p.queue.front.done() {
		return false
	}
	if len(p.step.lazy) > 0 && p.router.sendCost(to) > serviceInterval {
		return false // what a lazy task sends had better share its batch
	}
	p.atOnce.used = true
	p.Append(&Writer{data: record}, h, n)
	p.router.sendCopy(to, record, false)
	p.Throttle(to)
	return true
}

// SendWords sends a message made of 64-bit words.
func (p *PE) SendWords(to int, h Header, words ...uint64) {
	b := p.Reserve(to, h, len(words)*wordBytes)
	for i, w := range words {
		PutWord(b, i, w)
	}
	p.Commit()
}

// Remote reports whether a PE is in another process.
func (p *PE) Remote(to int) bool { return p.node.lane(to) == nil }

// ReserveHead starts a message to a Remote PE, and returns the first n bytes of
// its payload. The other tail bytes go to CommitWithTail. The PE must be Plain.
func (p *PE) ReserveHead(h Header, n, tail int) []byte {
	x := p.prefix(0, h, n, 0) // at most a mark
	head := slices.Grow(p.lone.head[:0], x.mark+wordBytes+n)[:x.mark+wordBytes+n]
	p.lone.head = head
	p.lone.Writer = Writer{data: head}
	payload := p.beginWith(&p.lone.Writer, &x, n)
	record := head[x.mark:]
	PutWord(record, 0, Word(record, 0)+uint64(tail)) // the length covers the tail too
	return payload
}

// CommitWithTail sends the message, with the tail read from where it lies.
func (p *PE) CommitWithTail(to int, tail []byte) {
	p.Flush()
	p.Throttle(to)
	p.router.sendParts(to, p.lone.head, tail)
}

// Record builds, in the memory of dst, a message that the caller carries to a
// lane of the PE's process itself. The caller counts it, with Hold. It is not covered.
func (p *PE) Record(dst []byte, to int, h Header, payload []byte, priority int64) (record []byte, lane int) {
	x := p.prefix(to, h, len(payload), priority)
	n := x.bytes + len(payload)
	w := Writer{data: slices.Grow(dst[:0], span(n))[:span(n)]}
	copy(x.write(w.frame(x.header, n)), payload)
	_, lane = p.node.split(to)
	return w.data, lane | priorityFlag(priority != 0)
}

// Flush sends every batched message now.
func (p *PE) Flush() {
	if p.out.anyOpen() {
		p.flush()
	}
}

func (p *PE) flush() { p.throttleFlushed(p.out.flush(), closed) }

// throttleFlushed follows a flush. It does not wait for room at except.
func (p *PE) throttleFlushed(flushed []flushedBatch, except int) {
	for _, batch := range flushed {
		if batch.to != except && p.mustWait(batch.to) {
			p.throttleTrickle(batch)
		}
	}
}

// flushIfDue sends the batches between two methods, unless that would spend
// too much of a busy PE's time.
func (p *PE) flushIfDue(now time.Duration) {
	if now < p.out.flushAt {
		return
	}
	if p.mayCollect() {
		p.flushAndCollect()
	} else {
		p.flush()
	}
	p.out.planFlush(now)
}
