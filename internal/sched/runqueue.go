package sched

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// readAheadBytes is how much a PE that could be running its messages takes in
// before it has run them. Stopping there slows the senders.
const readAheadBytes = 4 << 20

// runQueue is all the work that waits on one PE.
type runQueue struct {
	fifo          // messages of default priority
	tasks         deque.Deque[Task]
	byPriority    minheap.Heap[prioritized] // equal priorities run in order of arrival
	priorityBytes int64                     // in byPriority
	arrivalsEnd   int64                     // what fifo.taken will be when all arrivals have run

	pacer *pacer // is interrupted by a message with a priority
	limit queueLimit
	fail  func(error)
}

// prioritized is a message with a priority.
type prioritized struct {
	header Header
	body   []byte          // without the priority
	buf    *mempool.Buffer // owns body
}

type queueLimit struct {
	bytes int64               // 0 for none
	name  func(Header) string // names a handler, for the error
}

func (q *runQueue) init(pe int, cache *mempool.Cache, chunkBytes int, pacer *pacer, limit queueLimit, fail func(error)) {
	*q = runQueue{pacer: pacer, limit: limit, fail: fail}
	q.fifo = fifo{tail: Writer{to: pe}, cache: cache, chunkBytes: chunkBytes, growing: q.checkLimit}
}

// pending reports whether there is any work.
func (q *runQueue) pending() bool { return !q.fifo.empty() || q.tasks.Len()|q.byPriority.Len() != 0 }

func (q *runQueue) bytes() int64 { return q.fifo.bytes() + q.priorityBytes }

// noteArrivals says that the last n bytes of the fifo came from other PEs.
func (q *runQueue) noteArrivals(n int64) {
	if n > 0 {
		q.arrivalsEnd = max(q.arrivalsEnd, q.taken) + n
	}
}

// behind reports whether the PE should run what it has before it takes in more.
func (q *runQueue) behind() bool { return q.arrivalsEnd-q.taken > readAheadBytes }

// acceptCopy queues a copy of a batch. priorities is set if any record may have one.
func (q *runQueue) acceptCopy(batch []byte, priorities bool) {
	if priorities {
		q.sort(batch, nil)
	} else {
		copy(q.extend(len(batch)), batch)
	}
}

// accept queues a batch, and takes one count of its buffer.
func (q *runQueue) accept(b bufferedBatch) {
	if b.priorities {
		q.sort(b.buf.Bytes(), b.buf)
		q.cache.Put(b.buf)
	} else {
		q.addBuffer(b.buf)
		q.checkLimit()
	}
}

// sort splits a batch between fifo and byPriority. buf, if not nil, holds the batch.
func (q *runQueue) sort(batch []byte, buf *mempool.Buffer) {
	for len(batch) > 0 {
		h, body, rest, ok := cut(batch)
		switch {
		case !ok || h&hasPriority != 0 && len(body) < wordBytes:
			q.malformed()
			return
		case h&hasPriority == 0:
			copy(q.extend(span(len(body))), batch)
		default:
			q.pushPrioritized(h, body, buf)
		}
		batch = rest
	}
	q.checkLimit()
}

func (q *runQueue) pushPrioritized(h Header, body []byte, buf *mempool.Buffer) {
	m := prioritized{header: h, body: body[wordBytes:], buf: buf}
	if buf != nil && 2*len(body) >= len(buf.Bytes()) {
		buf.Retain()
	} else { // copied, so that a small message does not pin a large buffer
		m.buf = q.cache.Get(len(body))
		n := copy(m.buf.Bytes(), m.body)
		m.body = m.buf.Bytes()[:n]
	}
	q.byPriority.Push(int64(Word(body, 0)), m)
	q.priorityBytes += int64(len(m.body))
	q.pacer.interrupted = true
}

func (q *runQueue) malformed() { q.fail(fmt.Errorf("PE %d got a malformed message", q.tail.to)) }

// checkLimit ends the job if the queues are over their limit, not counting
// the largest message, so that the limit is not also one on size.
func (q *runQueue) checkLimit() {
	total, limit := q.bytes(), q.limit.bytes
	if limit == 0 || total <= limit {
		return
	}
	type tally struct{ messages, bytes int }
	tallies := map[Header]tally{}
	var fullest Header
	largest := 0
	count := func(h Header) {
		key := Head(h.kind(), h.label())
		tallies[key] = tally{tallies[key].messages + 1, tallies[key].bytes + h.size()}
		if tallies[key].bytes > tallies[fullest].bytes {
			fullest = key
		}
		largest = max(largest, h.size())
	}
	q.each(func(batch []byte) {
		for {
			h, _, rest, ok := cut(batch)
			if !ok {
				return
			}
			count(h)
			batch = rest
		}
	})
	for i := range q.byPriority.Len() {
		count(q.byPriority.At(i).header)
	}
	if total-int64(largest) <= limit {
		return
	}
	q.limit.bytes = 0 // the running method may go on sending, and counting is slow
	t := tallies[fullest]
	q.fail(fmt.Errorf("PE %d has %d bytes of messages queued, over the limit of %d (+queue-limit); the fullest is %s, with %d messages of %d bytes in all",
		q.tail.to, total, limit, q.limit.name(fullest), t.messages, t.bytes))
}
