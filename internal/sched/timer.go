package sched

import (
	"container/heap"
	"math"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
)

const never time.Duration = math.MaxInt64

// Timer runs a task on its PE at a set time.
type Timer struct {
	at         time.Duration
	order      uint64 // breaks ties
	task       Task
	place      int // in the heap; -1 once it has fired or been stopped
	background bool
}

func (t *Timer) pending() bool { return t != nil && t.place >= 0 }

// timers are those of one PE.
type timers struct {
	heap       timerHeap
	started    uint64
	foreground int // how many in heap are not background
	clock      func() time.Duration
	counts     *messageCounts
}

// After runs task once d has passed. Until then, quiescence is no deadlock.
func (q *timers) After(d time.Duration, task Task) *Timer {
	q.foreground++
	return q.start(new(Timer), d, task, false)
}

// InBackground is After for housekeeping, which does not hide a deadlock.
func (q *timers) InBackground(d time.Duration, task Task) *Timer {
	return q.start(new(Timer), d, task, true)
}

// InBackgroundWith is InBackground with a Timer of the caller's, which is not pending. It allocates nothing.
func (q *timers) InBackgroundWith(t *Timer, d time.Duration, task Task) { q.start(t, d, task, true) }

func (q *timers) start(t *Timer, d time.Duration, task Task, background bool) *Timer {
	now := q.clock()
	*t = Timer{at: now + min(max(d, 0), never-now), order: q.started, task: task, place: len(q.heap), background: background}
	q.started++
	heap.Push(&q.heap, t)
	return t
}

// Stop cancels t if it has not fired. t may be nil.
func (q *timers) Stop(t *Timer) {
	if !t.pending() {
		return
	}
	heap.Remove(&q.heap, t.place)
	if !t.background {
		q.foreground--
		// Counted as a message, so that no wave takes the PE to be unchanged.
		q.counts.Hold()
		q.counts.Release()
	}
}

// NextTimer returns the time at which the first timer is due.
func (q *timers) NextTimer() (time.Duration, bool) {
	if len(q.heap) == 0 {
		return 0, false
	}
	return q.heap[0].at, true
}

// fire queues the tasks of the timers that are due.
func (q *timers) fire(now time.Duration, tasks *deque.Deque[Task]) {
	for len(q.heap) > 0 && q.heap[0].at <= now {
		t := q.heap[0]
		q.Stop(t)
		tasks.PushBack(t.task)
	}
}

// untilForeground returns how long it is until a foreground timer is due, or never if
// there is none.
func (q *timers) untilForeground() time.Duration {
	if q.foreground == 0 {
		return never
	}
	return max(q.heap.firstForeground(0)-q.clock(), 0)
}

// firstForeground returns the time of the first foreground timer in the subtree at i. It looks
// only below the background ones, which are few.
func (h timerHeap) firstForeground(i int) time.Duration {
	switch {
	case i >= len(h):
		return never - 1
	case !h[i].background:
		return min(h[i].at, never-1)
	}
	return min(h.firstForeground(2*i+1), h.firstForeground(2*i+2))
}

// timerHeap implements heap.Interface.
type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place = i
	h[j].place = j
}

func (h *timerHeap) Push(t any) { *h = append(*h, t.(*Timer)) }

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	(*h)[last].place = -1
	(*h)[last] = nil
	*h = (*h)[:last]
	return nil
}
