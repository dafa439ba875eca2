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
	creations     deque.Deque[*stretch]     // those in byPriority that are of that Class
	priorityBytes int64                     // in byPriority, and in stretches
	siftedBytes   int64                     // in the stretches in byPriority
	backlog       backlog

	pacer *pacer // is interrupted by a message with a priority
	limit queueLimit
	fail  func(error)
}

// prioritized is a message with a priority, or a task.
type prioritized struct {
	header Header          // of a task: the message that it stands for, or zero
	body   []byte          // without the priority
	buf    *mempool.Buffer // owns body
	task   Task
	owed   bool // it is part of the backlog
}

func (q *runQueue) init(pe int, cache *mempool.Cache, chunkBytes int, pacer *pacer, limit queueLimit, fail func(error)) {
	*q = runQueue{pacer: pacer, limit: limit, fail: fail}
	q.fifo = fifo{tail: Writer{to: pe}, cache: cache, chunkBytes: chunkBytes, growing: q.checkLimit}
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
	m := prioritized{header: h, owed: !q.backlog.local}
	m.body, m.buf = q.own(body[wordBytes:], buf)
	q.push(int64(Word(body, 0)), m)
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
	q.byPriority.Push(priority, m)
	q.priorityBytes += int64(m.header.size())
	q.limit.taken += int64(m.header.size())
	if m.owed {
		q.backlog.add(m.header.size() + entryBytes)
	}
	q.pacer.interrupted = true
}

func (q *runQueue) pop() (priority int64, m prioritized) {
	priority, m = q.byPriority.Pop()
	q.priorityBytes -= int64(m.header.size())
	if m.owed {
		q.backlog.remove(m.header.size() + entryBytes)
	}
	return priority, m
}

func (q *runQueue) malformed() { q.fail(fmt.Errorf("PE %d got a malformed message", q.tail.to)) }
