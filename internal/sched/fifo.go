package sched

import (
	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// fifo holds a PE's messages of default priority. Small ones are copied end to
// end into chunks; a larger batch stays in its buffer, and a kindBuffer record
// keeps its place in line.
type fifo struct {
	tail Writer // the chunk being written
	read int    // how much of tail has been taken

	run      Cursor          // records taken from a chunk, which have not all run
	runBuf   *mempool.Buffer // owns run, unless tail does
	batch    Cursor          // a queued buffer, which comes before the rest of run
	batchBuf *mempool.Buffer // owns batch; nil if there is none

	full    deque.Deque[chunk]           // the chunks between run and tail
	buffers deque.Deque[*mempool.Buffer] // one for each kindBuffer record

	before int64 // all the bytes ever added, apart from those in tail
	taken  int64 // all the bytes ever moved to run or batch

	pe         int
	pacer      *pacer
	cache      *mempool.Cache
	chunkBytes int
	growing    func() // called before the queue takes another chunk
}

// Cursor is a batch, and the place of its next record.
type Cursor struct {
	Data []byte
	At   int

	// Flags is what the headers of a burst must have. It is zero unless the burst is covered.
	Flags Header
	token Token // of the last mark
}

func (c *Cursor) done() bool   { return c.At == len(c.Data) }
func (c *Cursor) rest() []byte { return c.Data[c.At:] }

type chunk struct {
	buf  *mempool.Buffer
	data []byte
}

func (q *fifo) added() int64 { return q.before + int64(q.tail.used) }
func (q *fifo) bytes() int64 { return q.added() - q.taken }
func (q *fifo) empty() bool  { return q.bytes() == 0 && q.run.done() && q.batch.done() }

// ran returns all the bytes that have ever run.
func (q *fifo) ran() int64 { return q.taken - int64(len(q.run.rest())+len(q.batch.rest())) }

// room returns the end of the queue, with n bytes free.
func (q *fifo) room(n int) *Writer {
	if q.tail.to == closed {
		q.cancelInterruptOnAdd()
		q.pacer.interrupted = true
	}
	if q.tail.used+n > len(q.tail.data) {
		q.grow(n)
	}
	return &q.tail
}

// interruptOnAdd has the next message that is added end the running burst. It closes tail, so that
// a send checks nothing more than it would.
func (q *fifo) interruptOnAdd() { q.tail.to = closed }

func (q *fifo) cancelInterruptOnAdd() { q.tail.to = q.pe }

// extend returns n bytes at the end of the queue, for records that are framed already.
func (q *fifo) extend(n int) []byte {
	n = padded(n)
	w := q.room(n)
	w.used += n
	w.marked = 0 // they may have marks of their own
	return w.data[w.used-n : w.used]
}

func (q *fifo) grow(n int) {
	q.growing()
	t := &q.tail
	if t.buf != nil {
		// Even with nothing unread: the running handler may be looking at it.
		q.full.PushBack(chunk{t.buf, t.data[q.read:t.used]})
	}
	q.rewind()
	t.buf = q.cache.Get(max(n, q.chunkBytes))
	t.data = t.buf.Bytes()
}

// rewind makes tail empty.
func (q *fifo) rewind() {
	q.before = q.added()
	q.tail.used = 0
	q.tail.marked = 0
	q.read = 0
}

func (q *fifo) addBuffer(b *mempool.Buffer) {
	q.room(span(0)).frame(Head(kindBuffer, 0), 0)
	q.buffers.PushBack(b)
	q.before += int64(len(b.Bytes()))
}

// refill makes run the next stretch of records. No handler is running, so the
// memory of earlier ones can be reused.
func (q *fifo) refill() bool {
	for q.run.done() {
		if q.runBuf != nil {
			q.cache.Put(q.runBuf)
			q.runBuf = nil
		}
		switch {
		case q.full.Len() > 0:
			c := q.full.PopFront()
			q.run.Data, q.run.At = c.data, 0
			q.runBuf = c.buf
		case q.read == q.tail.used:
			q.rewind()
			return false
		default:
			q.run.Data, q.run.At = q.tail.data[q.read:q.tail.used], 0
			q.read = q.tail.used
		}
		q.taken += int64(len(q.run.Data))
	}
	return true
}

// openBuffer moves on to the batch that a kindBuffer record stood for.
func (q *fifo) openBuffer() {
	q.batchBuf = q.buffers.PopFront()
	q.batch = Cursor{Data: q.batchBuf.Bytes()}
	q.taken += int64(len(q.batch.Data))
}

func (q *fifo) closeBuffer() {
	q.cache.Put(q.batchBuf)
	q.batchBuf = nil
	q.batch = Cursor{}
}

// each visits the stretches of records that have not run.
func (q *fifo) each(visit func(batch []byte)) {
	visit(q.batch.rest())
	visit(q.run.rest())
	for i := range q.full.Len() {
		visit(q.full.At(i).data)
	}
	visit(q.tail.data[q.read:q.tail.used])
	for i := range q.buffers.Len() {
		visit(q.buffers.At(i).Bytes())
	}
}
