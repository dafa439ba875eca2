package sched

import "github.com/charmgo-hpc/charmgo/mempool"

// Programs tend to give one priority to many messages in a row, such as the number of a step. So
// the small messages of a priority lie end to end, as those of the fifo do. They take one place in
// the heap, and run in bursts.

// openLevels is how many priorities can gather messages at once. It is a power of two.
const openLevels = 32

// level is the open end of the newest records of one priority. They have no word for it.
type level struct {
	Writer
	priority int64 // 0 while it is closed, and then it is empty
	read     int   // how much has run
	place    int   // of its entry in the heap
}

// front is the records of one priority that the PE is running. Meanwhile their entry is out of the
// heap's order, and keeps its place.
type front struct {
	Cursor
	priority int64 // 0 while there are none
	place    int
	retired  *mempool.Buffer // owns Data, if their level was closed meanwhile
}

// roomAt returns the end of a priority's records, and counts one of n bytes that will be put there.
// n is whole words, and the priority is not 0.
func (q *runQueue) roomAt(priority int64, n int) *level {
	if q.levels == nil {
		q.levels = new([openLevels]level)
	}
	l := &q.levels[priority&(openLevels-1)]
	if l.priority != priority || l.used+n > len(l.data) {
		q.reopen(l, priority, n)
	}
	q.priorityBytes += int64(n)
	q.limit.taken += int64(n)
	return l
}

// coveredRoomAt is roomAt for a covered record, and adds its mark if that is needed.
func (q *runQueue) coveredRoomAt(priority int64, n int, t Token) *level {
	mark := t.markBytes()
	l := q.roomAt(priority, mark+n)
	if l.marked != t.weight {
		l.mark(t)
	} else {
		q.priorityBytes -= int64(mark)
		q.limit.taken -= int64(mark)
	}
	return l
}

// reopen makes l the empty end of a priority's records, with room for n bytes.
func (q *runQueue) reopen(l *level, priority int64, n int) {
	q.checkLimit()
	if l.priority != 0 {
		q.close(l)
	}
	if len(l.data) < n {
		if l.buf != nil {
			q.cache.Put(l.buf)
		}
		l.buf = q.cache.Get(max(n, q.chunkBytes/2))
		l.data = l.buf.Bytes()
	}
	l.priority = priority
	l.place = q.byPriority.Push(priority, prioritized{level: l})
	q.outrank(priority)
}

// closeLevel comes before any other entry of a priority, which later records must not overtake.
func (q *runQueue) closeLevel(priority int64) {
	if q.levels == nil || priority == 0 {
		return
	}
	if l := &q.levels[priority&(openLevels-1)]; l.priority == priority {
		q.close(l)
	}
}

// close leaves l's records to their entry.
func (q *runQueue) close(l *level) {
	m := q.byPriority.Ref(l.place)
	m.body, m.buf = q.own(m.records(), l.buf)
	m.level = nil
	running := q.front.priority != 0 && q.front.place == l.place
	if running || m.buf == l.buf {
		if running {
			q.front.retired = l.buf
		} else {
			q.cache.Put(l.buf)
		}
		l.buf = nil
		l.data = nil
	}
	l.empty()
}

func (l *level) empty() {
	l.priority = 0
	l.read = 0
	l.used = 0
	l.marked = 0
}

// records returns those of an entry that are not known to have run.
func (m *prioritized) records() []byte {
	if l := m.level; l != nil {
		return l.data[l.read:l.used]
	}
	return m.body
}

// frontRest returns the records of the front's entry that have yet to run.
func (q *runQueue) frontRest() []byte {
	if q.front.priority == 0 {
		return nil
	}
	return q.byPriority.Ref(q.front.place).records()[q.front.At:]
}

// outrank ends a burst that must not go ahead of new work at a priority.
func (q *runQueue) outrank(priority int64) {
	if priority < q.front.priority {
		q.pacer.interrupted = true
	}
}

// runRecords runs at least one of the records that are first in the heap, and at most limit.
// It returns how many.
func (p *PE) runRecords(limit int) (ran int) {
	q := &p.queue
	turn := q.byPriority.Take()
	m := q.byPriority.Ref(turn.Place)
	q.front = front{Cursor: Cursor{Data: m.records(), token: m.token}, priority: turn.Key, place: turn.Place}
	if turn.Key > 0 {
		q.interruptOnAdd()
	}
	received, withheld := p.received, max(p.pacer.budget-limit, 0)
	p.pacer.budget -= withheld
	if !p.runFront(&q.front.Cursor) {
		q.front.At = len(q.front.Data)
	}
	p.pacer.budget += withheld
	ran = max(int(p.received-received), 1)
	if q.endFront(ran) {
		q.byPriority.Free(turn)
	} else {
		q.byPriority.Return(turn)
	}
	return ran
}

// endFront takes from their entry the records that have run, and reports whether that was all.
func (q *runQueue) endFront(ran int) (done bool) {
	m, n := q.byPriority.Ref(q.front.place), q.front.At
	q.cancelInterruptOnAdd()
	if q.front.retired != nil {
		q.cache.Put(q.front.retired)
	}
	m.token = q.front.token
	q.front = front{}
	q.priorityBytes -= int64(n)
	done = n == len(m.records())
	switch {
	case m.level == nil && done:
		q.cache.Put(m.buf)
	case m.level == nil:
		m.body = m.body[n:]
	case done:
		m.level.empty()
	default:
		m.level.read += n
	}
	if m.owed > 0 {
		paid := m.owed
		if !done {
			paid = min(paid, n+ran*entryBytes)
		}
		m.owed -= paid
		q.backlog.remove(paid)
	}
	return done
}
