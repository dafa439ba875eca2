package sched

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// runQueue is all the work that waits on one PE.
type runQueue struct {
	fifo          // messages of default priority
	tasks         deque.Deque[Task]
	byPriority    minheap.Heap[prioritized] // equal priorities run in order of arrival
	levels        *[openLevels]level        // by the low bits of their priorities; nil until one is needed
	front         front
	creations     deque.Deque[*stretch] // those in byPriority that are of that Class
	priorityBytes int64                 // in byPriority, and in stretches
	siftedBytes   int64                 // in the stretches in byPriority
	backlog       backlog

	smallBytes int // the longest record that a level takes
	scopes     *scopeTable
	limit      queueLimit
	fail       func(error)
}

// prioritized is a task, a large message with a priority, or the records of some small ones.
type prioritized struct {
	header Header          // of a task: the message that it stands for, or zero. Zero for records
	body   []byte          // without the priority; or the records, unless a level has them
	buf    *mempool.Buffer // owns body
	level  *level
	task   Task
	token  Token // of the large message, or of the last mark that has run
	owed   int   // its part of the backlog
}

func (m *prioritized) isRecords() bool { return m.header == 0 && m.task == nil }

func (q *runQueue) init(pe int, cache *mempool.Cache, sizes *Sizes, pacer *pacer, limit queueLimit, fail func(error)) {
	*q = runQueue{smallBytes: sizes.SmallBytes, limit: limit, fail: fail}
	q.fifo = fifo{tail: Writer{to: pe}, pe: pe, pacer: pacer, cache: cache, chunkBytes: sizes.ChunkBytes, growing: q.checkLimit}
}

// pending reports whether there is any work.
func (q *runQueue) pending() bool { return !q.fifo.empty() || q.tasks.Len()|q.byPriority.Len() != 0 }

func (q *runQueue) bytes() int64 { return q.fifo.bytes() + q.priorityBytes }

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
	var token Token
	for len(batch) > 0 {
		h, body, rest, ok := cut(batch)
		switch {
		case !ok || h&hasPriority != 0 && len(body) < wordBytes:
			q.malformed()
			return
		case h.kind() == kindMark:
			token = q.scopes.openMark(body)
		case h&isCovered != 0 && token.scope == nil:
			q.malformed()
			return
		case h&hasPriority != 0:
			q.pushPrioritized(h, body, buf, token)
		case h&isCovered != 0:
			w := q.room(token.markBytes() + span(len(body)))
			if w.marked != token.weight {
				w.mark(token)
			}
			copy(w.frame(h&^sizeMask, len(body)), body)
		default:
			copy(q.extend(span(len(body))), batch)
		}
		batch = rest
	}
	q.checkLimit()
}

func (q *runQueue) pushPrioritized(h Header, body []byte, buf *mempool.Buffer, token Token) {
	if h&isCovered == 0 {
		token = Token{}
	}
	priority, owed := int64(Word(body, 0)), h.size()+entryBytes
	body = body[wordBytes:]
	if q.backlog.local {
		owed = 0
	}
	if span(len(body)) > q.smallBytes || priority == 0 {
		m := prioritized{header: h, token: token, owed: owed}
		m.body, m.buf = q.own(body, buf)
		q.push(priority, m)
		return
	}
	var l *level
	if token.scope == nil {
		l = q.roomAt(priority, span(len(body)))
	} else {
		l = q.coveredRoomAt(priority, span(len(body)), token)
	}
	copy(l.frame(h&^(hasPriority|sizeMask), len(body)), body)
	q.byPriority.Ref(l.place).owed += owed
	q.backlog.add(owed)
}

// own returns data, with a count of a buffer that holds it. buf, if not nil, holds it now.
func (q *runQueue) own(data []byte, buf *mempool.Buffer) ([]byte, *mempool.Buffer) {
	if buf != nil && 2*(len(data)+wordBytes) >= len(buf.Bytes()) {
		buf.Retain()
		return data, buf
	}
	buf = q.cache.Get(len(data) + wordBytes) // a copy, so that a small message does not pin a large buffer
	return buf.Bytes()[:copy(buf.Bytes(), data)], buf
}

func (q *runQueue) push(priority int64, m prioritized) {
	q.closeLevel(priority)
	q.byPriority.Push(priority, m)
	q.priorityBytes += int64(m.header.size())
	q.limit.taken += int64(m.header.size())
	q.backlog.add(m.owed)
	q.pacer.interrupted = true
}

func (q *runQueue) pop() (priority int64, m prioritized) {
	priority, m = q.byPriority.Pop()
	q.priorityBytes -= int64(m.header.size())
	if m.owed > 0 {
		q.backlog.remove(m.owed)
	}
	return priority, m
}

func (q *runQueue) malformed() { q.fail(fmt.Errorf("PE %d got a malformed message", q.pe)) }
