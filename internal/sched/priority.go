package sched

// Ahead is the priority that runs before any other. The runtime's own messages have it when they are
// on the way to urgent work, and only pass that on or queue it.
const Ahead int64 = -1 << 63

// Priority returns the priority of the message being handled.
func (p *PE) Priority() int64 { return p.step.priority }

// SwapPriority sets what Priority returns, for a message that the layer above has kept and now
// runs. It returns the old value, which the caller puts back.
func (p *PE) SwapPriority(priority int64) (old int64) {
	old = p.step.priority
	p.step.priority = priority
	return old
}

// Outranked reports whether work that is more urgent than a priority waits.
func (p *PE) Outranked(priority int64) bool {
	q := &p.queue
	if q.byPriority.Len() > 0 && q.byPriority.Min() < priority {
		return true
	}
	if q.front.priority < priority && len(q.frontRest()) > 0 {
		return true
	}
	return priority > 0 && (!q.empty() || q.tasks.Len() > 0)
}

// DeferFirst queues t at a priority, ahead of the messages that have the same.
func (p *PE) DeferFirst(priority int64, t Task) {
	p.queue.byPriority.PushFirst(priority, prioritized{task: t})
	p.pacer.interrupted = true
}

// DeferAs queues t in place of a message that has come, with a priority and n bytes. It counts as that
// message would towards back-pressure and the queue's limit.
func (p *PE) DeferAs(h Header, n int, priority int64, t Task) {
	p.queue.push(priority, prioritized{header: h | Header(n), task: t, owed: n + entryBytes})
	p.queue.checkLimit()
}

// runByPriority runs the work that is next, unless only positive priorities wait here and there is other work.
func (p *PE) runByPriority() bool {
	q := &p.queue
	switch first := q.byPriority.Min(); {
	case first < 0:
		if !p.interruptUrgent() {
			f := &p.step.fairness
			f.urgentRun += uint64(p.runPrioritized(f.urgentAllowed()) - 1)
		}
		return true
	case first == 0: // older than anything in the fifo
		if p.step.count >= p.step.nextLook && p.runSpareIfDue() {
			return true
		}
		if q.tasks.Len() > 0 && p.step.taskWins() {
			p.runTask(q.tasks.PopFront())
			return true
		}
	case !q.empty() || q.tasks.Len() > 0:
		return false
	case p.runSpare():
		return true
	}
	p.runPrioritized(maxStride)
	return true
}

// runPrioritized runs what is first in the heap. If that is messages, it runs at most limit.
// It returns how many it ran, or 1.
func (p *PE) runPrioritized(limit int) (ran int) {
	p.step.priority = p.queue.byPriority.Min()
	ran = 1
	if p.queue.byPriority.First().isRecords() {
		ran = p.runRecords(limit)
	} else if _, m := p.queue.pop(); m.task != nil {
		p.runTask(m.task)
	} else {
		p.step.buf = m.buf
		p.Resume(m.token)
		p.dispatch(m.header, m.body)
		p.step.buf = nil
		p.Cache().Put(m.buf)
	}
	p.step.priority = 0
	return ran
}
