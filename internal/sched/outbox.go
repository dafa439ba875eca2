package sched

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
)

// A busy PE works this many times as long as its last flush took before it
// flushes again.
const workPerFlush = 6

// closed is the destination of an outbox that holds nothing. It is not -1, so that
// Room has nothing for a caller's "no PE" either.
const closed = math.MinInt

// neverOpened stands for each outbox that was never used. Nobody writes it.
var neverOpened = &Writer{to: closed}

// outboxes gather a PE's small messages to other PEs, a batch for each.
type outboxes struct {
	slots []*Writer // by the low bits of the destination

	// mu is held to send from an outbox or to change open, since the watcher sends too.
	mu   sync.Mutex
	open []*Writer

	flushed []flushedBatch // by the last flush
	trickle int            // bytes flushed to congested PEs since the last wait
	flushAt time.Duration  // a busy PE does not flush before this
	hurried bool           // sends do not wait for room

	relaying bool // what is sent came from source
	source   int

	router                 *router
	smallBytes, batchBytes int
}

type flushedBatch struct{ to, bytes int }

func (o *outboxes) init(r *router, sizes *Sizes, pes int) {
	n := 1
	for n < min(pes, sizes.Outboxes) {
		n *= 2
	}
	*o = outboxes{
		slots:  slices.Repeat([]*Writer{neverOpened}, n),
		router: r, smallBytes: sizes.SmallBytes, batchBytes: sizes.BatchBytes,
	}
}

// slot returns the outbox that messages to a PE use. It may be closed, or open to another.
func (o *outboxes) slot(to int) *Writer { return o.slots[to&(len(o.slots)-1)] }

func (o *outboxes) anyOpen() bool { return len(o.open) > 0 }

// reopen returns an empty outbox to a PE. It sends what was in that slot, and returns
// where to, or closed.
func (o *outboxes) reopen(to int) (w *Writer, sentTo int) {
	w = o.slot(to)
	if w == neverOpened {
		w = &Writer{to: closed}
		o.slots[to&(len(o.slots)-1)] = w
	}
	sentTo = w.to
	o.mu.Lock()
	if sentTo == closed {
		o.open = append(o.open, w)
	} else {
		o.sendRest(w)
	}
	if w.buf == nil {
		w.buf = o.router.cache.Get(o.batchBytes)
		w.data = w.buf.Bytes()
		if sentTo == to { // another core read this memory last, and this one will fill it
			spin.Claim(w.data)
		}
	}
	w.to = to
	o.mu.Unlock()
	return w, sentTo
}

// sendRest sends what the watcher has not, and empties w. The caller holds mu.
func (o *outboxes) sendRest(w *Writer) {
	priorities := w.priorities.Load()
	switch {
	case w.sent == 0 && w.used > o.smallBytes && o.router.node.near(w.to) != nil:
		// Within a process, handing over a long batch is cheaper than copying it.
		w.buf.Truncate(w.used)
		o.router.sendBuffer(w.to, bufferedBatch{w.buf, priorities})
		w.buf = nil
		w.data = nil
	case w.sent < w.used:
		o.router.sendCopy(w.to, w.unsent(w.used), priorities)
	}
	if priorities {
		w.priorities.Store(false)
	}
	w.used = 0
	w.sent = 0
	w.marked, w.sentMark = 0, nil
	w.Commit()
}

// unsent returns an outbox's records from sent to end, as a batch that stands alone.
func (w *Writer) unsent(end int) []byte {
	if w.sentMark != nil {
		return slices.Concat(w.sentMark, w.data[w.sent:end])
	}
	return w.data[w.sent:end]
}

// flush sends and closes every outbox, and returns where each went and how large it was.
func (o *outboxes) flush() []flushedBatch {
	o.flushed = o.flushed[:0]
	o.mu.Lock()
	for _, w := range o.open {
		o.flushed = append(o.flushed, flushedBatch{w.to, w.used})
		o.sendRest(w)
		w.to = closed
	}
	o.open = o.open[:0]
	o.mu.Unlock()
	return o.flushed
}

// planFlush sets flushAt from what the last flush cost.
func (o *outboxes) planFlush(now time.Duration) {
	var cost time.Duration
	for _, batch := range o.flushed {
		cost += o.router.sendCost(batch.to)
	}
	o.flushAt = now + min((workPerFlush+1)*cost, watchInterval)
}

// sendCommitted is flush for another goroutine, with its own router. The outboxes stay
// open, since the PE may be in the middle of a record.
func (o *outboxes) sendCommitted(r *router) {
	if !o.mu.TryLock() {
		return
	}
	defer o.mu.Unlock()
	for _, w := range o.open {
		if end := int(atomic.LoadUint64(&w.committed)); w.sent < end {
			r.sendCopy(w.to, w.unsent(end), w.priorities.Load())
			w.sentMark = lastMark(w.data[w.sent:end], w.sentMark)
			w.sent = end
		}
	}
}
