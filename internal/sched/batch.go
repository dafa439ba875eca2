package sched

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/mempool"
)

const (
	batchBytes = 8 << 10
	// SmallBytes is the longest record that is batched.
	SmallBytes  = 2 << 10
	maxOutboxes = 256 // two PEs that share an outbox take turns in it

	// inboxHighWater is the bytes that a PE may leave in its inbox before the
	// other PEs of its process wait for it.
	inboxHighWater = 8 << 20

	localSendCost = 100 * time.Nanosecond
	// A busy PE works this many times as long as its last flush took before
	// it flushes again.
	workPerFlush = 6
)

// Writer is the open end of a batch: the PE's own queue, or an outbox, which
// gathers the small messages to another PE. The owner appends without a lock and
// publishes committed. Whoever holds outMu may send an outbox up to there, so
// the watcher can do it during a long method.
type Writer struct {
	to        int // -1 while closed
	used      int
	_         [0]atomic.Int64 // aligns the next on 32-bit processors
	committed uint64
	data      []byte
	buf       *mempool.Buffer
	sent      int
	mixed     atomic.Bool
}

func (p *PE) outbox(to int) *Writer { return p.outboxes[to&(len(p.outboxes)-1)] }

// Queue returns the PE's own queue, if it has room for size bytes. With Next and
// Commit it is Reserve for a caller who counts nanoseconds. The PE must be Plain.
func (p *PE) Queue(size int) *Writer {
	if w := &p.queue.tail; w.used+size <= len(w.data) {
		return w
	}
	return nil
}

// Outbox is Queue for another PE. It returns nil for -1.
func (p *PE) Outbox(to, size int) *Writer {
	if w := p.outbox(to); to >= 0 && w.fits(to, size) {
		return w
	}
	return nil
}

// Plain reports whether the PE's messages are batched and unstamped.
func (p *PE) Plain() bool { return p.fastBytes > 0 }

// fits reports whether w has room for a record of size bytes to a PE.
func (w *Writer) fits(to, size int) bool { return w.to == to && w.used+size <= len(w.data) }

// Next returns the first byte of a record that has room. The caller counts the
// message, with Hold.
func (w *Writer) Next(size int) unsafe.Pointer {
	record := unsafe.Add(unsafe.Pointer(unsafe.SliceData(w.data)), w.used)
	w.used += size
	return record
}

// Commit says that the records so far are written.
func (w *Writer) Commit() { publish(&w.committed, uint64(w.used)) }

func (w *Writer) extend(size int) []byte {
	w.used += size
	return w.data[w.used-size : w.used]
}

// closedOutbox stands for each outbox that was never used. Nobody writes it.
var closedOutbox = &Writer{to: -1}

func (p *PE) extendOutbox(to, size int) []byte {
	o := p.outbox(to)
	if !o.fits(to, size) {
		o = p.openOutbox(to)
	}
	p.writing = o
	return o.extend(size)
}

func (p *PE) openOutbox(to int) *Writer {
	at := &p.outboxes[to&(len(p.outboxes)-1)]
	if *at == closedOutbox {
		*at = &Writer{to: -1}
	}
	o := *at
	last := o.to
	p.outMu.Lock()
	if last < 0 {
		p.dirty, p.interrupted, p.reflex.armed = append(p.dirty, o), true, false
	} else {
		p.empty(o)
	}
	if o.buf == nil {
		o.buf = p.cache.Get(batchBytes)
		if o.data = o.buf.Bytes(); last == to { // another core read it last, and this one will fill it
			spin.Claim(unsafe.Pointer(&o.data[0]), len(o.data))
		}
	}
	o.to = to
	p.outMu.Unlock()
	if last >= 0 {
		p.Throttle(last)
	}
	return o
}

// empty sends what is left in o. The caller holds outMu.
func (p *PE) empty(o *Writer) {
	mixed := o.mixed.Load()
	switch {
	case o.sent == 0 && o.used > SmallBytes && p.node.lane(o.to) != nil:
		o.buf.Truncate(o.used)
		p.shipBuffer(o.to, o.buf, mixed)
		o.buf, o.data = nil, nil
	case o.sent < o.used:
		p.ship(o.to, o.data[o.sent:o.used], mixed)
	}
	if mixed {
		o.mixed.Store(false)
	}
	o.used, o.sent = 0, 0
	publish(&o.committed, 0)
}

// Flush sends every batched message now.
func (p *PE) Flush() {
	if len(p.dirty) == 0 {
		return
	}
	p.flushed = p.flushed[:0]
	p.outMu.Lock()
	for _, o := range p.dirty {
		p.empty(o)
		p.flushed = append(p.flushed, o.to)
		o.to = -1
	}
	p.dirty = p.dirty[:0]
	p.outMu.Unlock()
	for _, to := range p.flushed {
		p.Throttle(to)
	}
}

// flushIfDue sends the batches between two methods, unless that would spend
// too much of a busy PE's time.
func (p *PE) flushIfDue(now time.Duration) {
	if now < p.flushAt {
		return
	}
	p.Flush()
	var cost time.Duration
	for _, to := range p.flushed {
		if p.node.lane(to) != nil {
			cost += localSendCost
		} else {
			cost += p.node.cfg.Network.SendCost(to / p.node.ppn)
		}
	}
	p.flushAt = now + min((workPerFlush+1)*cost, watchInterval)
}

// flushFor sends the committed part of p's batches through the watcher's port.
func (w *porter) flushFor(p *PE) {
	if !p.outMu.TryLock() {
		return
	}
	defer p.outMu.Unlock()
	for _, o := range p.dirty {
		if end := int(atomic.LoadUint64(&o.committed)); o.sent < end {
			w.ship(o.to, o.data[o.sent:end], o.mixed.Load())
			o.sent = end
		}
	}
}

// Congested reports whether a send to a PE may have to wait for room.
func (p *PE) Congested(to int) bool {
	if other := p.node.lane(to); other != nil {
		return other != p && other.inbox.bytes.Load() > inboxHighWater
	}
	return p.port.Throttle(to / p.node.ppn)
}

// Throttle waits until there is room for more messages to a PE. It takes in
// arrivals meanwhile, so two PEs that flood each other cannot deadlock.
func (p *PE) Throttle(to int) {
	for spins := 0; p.Congested(to) && !p.hurried && !p.node.Ended(); spins++ {
		p.takeIn()
		if spins > 1<<14 {
			time.Sleep(50 * time.Microsecond)
		} else if spins > 64 || p.node.cfg.Crowded {
			p.giveWay()
		}
	}
}

// Lazily runs send, whose messages may wait for company until the PE next looks
// at the network or runs out of work.
func (p *PE) Lazily(send func()) {
	interrupted := p.interrupted
	p.reflex.armed = false
	send()
	p.interrupted = interrupted
}

// Hurry keeps sends from waiting for room, while it is on.
func (p *PE) Hurry(on bool) { p.hurried = on }
