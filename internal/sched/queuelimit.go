package sched

import "fmt"

// Kept messages are counted again when they may have grown by this share of the limit.
const recountsPerLimit = 8

// queueLimit bounds the messages that wait on a PE: those that are queued, and those that the
// layers above keep for later. Those layers say only when they keep one. What they still have is
// counted when the total may be over the limit.
type queueLimit struct {
	bytes int64               // 0 for none
	name  func(Header) string // names a handler, for the error

	keepers   []Keeper
	kept      int64 // at the last count
	keptSince int64 // some of which may be gone

	// While only the largest message takes the total over the limit, every check would recount.
	taken     int64 // all the bytes ever kept, or queued with a priority
	recountAt int64 // what intake must reach first
}

// Keeper lists the messages that a layer keeps on a PE, with a header for the name of each. It
// may be called during any send, so it must change nothing.
type Keeper func(visit func(h Header, bytes int))

// AddKeeper has some messages count towards the queue's limit, before the PE runs.
func (p *PE) AddKeeper(k Keeper) { p.queue.limit.keepers = append(p.queue.limit.keepers, k) }

// NoteKept says that a Keeper has one more message, of so many bytes.
func (p *PE) NoteKept(bytes int) {
	q, limit := &p.queue, &p.queue.limit
	limit.keptSince += int64(span(bytes))
	limit.taken += int64(span(bytes))
	if limit.keptSince > limit.bytes/recountsPerLimit {
		limit.kept += limit.keptSince
		limit.keptSince = 0
		q.checkLimit()
	}
}

// checkLimit ends the job if the messages are over their limit, not counting
// the largest, so that the limit is not also one on size.
func (q *runQueue) checkLimit() {
	if limit := &q.limit; limit.bytes != 0 && q.bytes()+limit.kept > limit.bytes && q.intake() >= limit.recountAt {
		q.recount()
	}
}

// intake returns all the bytes that have ever come to count towards the limit.
func (q *runQueue) intake() int64 { return q.added() + q.limit.taken }

func (q *runQueue) recount() {
	limit, all := &q.limit, census{byHandler: map[Header]handlerCensus{}}
	limit.kept = 0
	limit.keptSince = 0
	for _, list := range limit.keepers {
		list(func(h Header, bytes int) {
			limit.kept += int64(span(bytes))
			all.add(h, bytes, 1)
		})
	}
	total := q.bytes() + limit.kept
	if total <= limit.bytes {
		return
	}
	q.eachQueued(func(h Header) { all.add(h, h.size(), 0) })
	if room := limit.bytes - (total - int64(all.largest)); room >= 0 {
		limit.recountAt = q.intake() + max(room, limit.bytes/recountsPerLimit)
		return
	}
	fullest, why := all.byHandler[all.fullest], ""
	if fullest.kept > 0 {
		why = fmt.Sprintf("; %d of them cannot run until a guard, an init, an Insert or a Recv takes them, or their node group is free", fullest.kept)
	}
	err := fmt.Errorf("PE %d has %d bytes of messages queued, over the limit of %d (+queue-limit); the fullest is %s, with %d messages of %d bytes in all%s",
		q.pe, total, limit.bytes, limit.name(all.fullest), fullest.messages, fullest.bytes, why)
	limit.bytes = 0 // the running method may go on sending, and counting is slow
	q.fail(err)
}

// eachQueued visits the header of each message that waits to run.
func (q *runQueue) eachQueued(visit func(Header)) {
	visitBatch := func(batch []byte) {
		for h, _, rest, ok := cut(batch); ok; h, _, rest, ok = cut(rest) {
			if h.kind() != kindMark {
				visit(h)
			}
		}
	}
	visitTask := func(t Task) {
		if s, ok := t.(*stretch); ok {
			visitBatch(s.rest())
		}
	}
	q.each(visitBatch)
	visitBatch(q.frontRest())
	for i := range q.byPriority.Len() {
		if m := q.byPriority.At(i); m.isRecords() {
			visitBatch(m.records())
		} else {
			visit(m.header)
			visitTask(m.task)
		}
	}
	for i := range q.tasks.Len() {
		visitTask(q.tasks.At(i))
	}
}

// census adds up messages by their handler.
type census struct {
	byHandler map[Header]handlerCensus
	fullest   Header
	largest   int
}

type handlerCensus struct{ messages, kept, bytes int }

func (c *census) add(h Header, bytes, kept int) {
	key := Head(h.kind(), h.label())
	old := c.byHandler[key]
	c.byHandler[key] = handlerCensus{old.messages + 1, old.kept + kept, old.bytes + bytes}
	if old.bytes+bytes > c.byHandler[c.fullest].bytes {
		c.fullest = key
	}
	c.largest = max(c.largest, bytes)
}
