package sched

import "github.com/charmgo-hpc/charmgo/mempool"

// The runtime's own messages share the fifo with the program's, where they cost least. When urgent
// messages keep a PE from its fifo, it sifts that: it empties it into stretches, which take their
// turns by class. A message is sifted at most once.

// Class says whose work a message of default priority is, and so how long urgent ones may delay it.
type Class uint8

const (
	// ClassProgram waits for as long as there are urgent messages.
	ClassProgram Class = iota
	// ClassCreation makes a chare. It ranks with the program's messages, but gets a rare turn,
	// since an urgent message may be waiting for that chare.
	ClassCreation
	// ClassRuntime ranks with tasks.
	ClassRuntime
)

// stretch is records of one class that followed each other in the fifo. As a task, it runs the first
// of them and queues the rest.
type stretch struct {
	Cursor
	buf   *mempool.Buffer // owns Data
	pe    *PE
	class Class
	owed  bool // it is part of the backlog
}

// sift empties the fifo.
func (p *PE) sift() {
	q := &p.queue
	owed := q.backlog.arrivalsEnd > q.ran()
	for q.batchBuf != nil || q.refill() {
		from, buf := &q.run, q.runBuf
		if q.batchBuf != nil {
			from, buf = &q.batch, q.batchBuf
		}
		if !p.siftFront(from, buf, owed) {
			q.malformed()
			return
		}
		if q.batchBuf != nil && q.batch.done() {
			q.closeBuffer()
		}
	}
}

// siftFront takes one stretch from a batch, which buf holds unless it is nil. It reports false if
// the first record is malformed.
func (p *PE) siftFront(from *Cursor, buf *mempool.Buffer, owed bool) bool {
	q, start := &p.queue, from.At
	h, body, rest, ok := cut(from.rest())
	if !ok {
		return false
	}
	from.At = len(from.Data) - len(rest)
	switch h.kind() {
	case kindBuffer:
		q.openBuffer()
		return true
	case kindRoot:
		return true
	case kindMark:
		from.token = p.scopes.openMark(body)
		return true
	}
	s := &stretch{Cursor: Cursor{token: from.token}, pe: p, class: p.classOf(h, body), owed: owed}
	for {
		h, body, rest, ok = cut(from.rest())
		if !ok || h.kind() == kindBuffer || h.kind() == kindMark || p.classOf(h, body) != s.class {
			break
		}
		from.At = len(from.Data) - len(rest)
	}
	s.Data, s.buf = q.own(from.Data[start:from.At], buf)
	q.addStretch(s)
	return true
}

func (p *PE) classOf(h Header, body []byte) Class {
	if h&hasStamp != 0 {
		body = body[min(wordBytes, len(body)):]
	}
	switch k := h.kind(); {
	case k < FirstObjectKind || k == FirstRuntimeKind: // the latter serves one-sided accesses
		return ClassRuntime
	case p.Hooks.Classify == nil:
		return ClassProgram
	default:
		return p.Hooks.Classify(k, h.label(), body)
	}
}

func (q *runQueue) addStretch(s *stretch) {
	q.priorityBytes += int64(len(s.Data))
	if s.owed {
		q.backlog.add(len(s.Data))
	}
	if s.class == ClassRuntime {
		q.tasks.PushBack(s)
		return
	}
	q.siftedBytes += int64(len(s.Data))
	q.byPriority.Push(0, prioritized{task: s})
	if s.class == ClassCreation {
		q.creations.PushBack(s)
	}
}

// ranInLine is fifo.ran, less what was sifted and still waits its turn.
func (q *runQueue) ranInLine() int64 { return q.ran() - q.siftedBytes }

// Run implements Task.
func (s *stretch) Run() {
	if !s.done() { // creations may have run out of turn
		s.runFront()
	}
	switch q := &s.pe.queue; {
	case s.done():
	case s.class == ClassRuntime:
		q.tasks.PushBack(s)
	default:
		q.byPriority.PushFirst(0, prioritized{task: s})
	}
}

// runFront runs the next message, and perhaps more.
func (s *stretch) runFront() {
	q, start := &s.pe.queue, s.At
	s.pe.runFront(&s.Cursor)
	q.priorityBytes -= int64(s.At - start)
	if s.class != ClassRuntime {
		q.siftedBytes -= int64(s.At - start)
	}
	if s.owed {
		q.backlog.remove(s.At - start)
	}
	if !s.done() {
		return
	}
	q.cache.Put(s.buf)
	s.Cursor = Cursor{}
	if s.class == ClassCreation {
		q.creations.PopFront() // they run in order, in or out of turn
	}
}
