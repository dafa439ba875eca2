package sched

import (
	"container/heap"
	"math"
	"time"
)

// Timer runs a task on its PE at a set time.
type Timer struct {
	at         time.Duration
	order      uint64
	task       Task
	place      int // in the heap; -1 once it has fired or been stopped
	background bool
}

type timerQueue struct {
	heap       []*Timer
	started    uint64
	foreground int
}

func (q *timerQueue) Len() int { return len(q.heap) }

func (q *timerQueue) Less(i, j int) bool {
	a, b := q.heap[i], q.heap[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (q *timerQueue) Swap(i, j int) {
	q.heap[i], q.heap[j] = q.heap[j], q.heap[i]
	q.heap[i].place, q.heap[j].place = i, j
}

func (q *timerQueue) Push(t any) { q.heap = append(q.heap, t.(*Timer)) }

func (q *timerQueue) Pop() any {
	last := len(q.heap) - 1
	q.heap[last].place, q.heap[last] = -1, nil
	q.heap = q.heap[:last]
	return nil
}

// After runs task once d has passed. Until then, quiescence is no deadlock.
func (p *PE) After(d time.Duration, task Task) *Timer {
	p.timers.foreground++
	return p.startTimer(d, task, false)
}

// InBackground is After for housekeeping, which does not hide a deadlock.
func (p *PE) InBackground(d time.Duration, task Task) *Timer { return p.startTimer(d, task, true) }

func (p *PE) startTimer(d time.Duration, task Task, background bool) *Timer {
	q, now := &p.timers, p.Now()
	t := &Timer{now + min(max(d, 0), math.MaxInt64-now), q.started, task, len(q.heap), background}
	q.started++
	heap.Push(q, t)
	return t
}

// Stop cancels t if it has not fired. t may be nil.
func (p *PE) Stop(t *Timer) {
	if t == nil || t.place < 0 {
		return
	}
	heap.Remove(&p.timers, t.place)
	if !t.background {
		p.timers.foreground--
		// Counted as activity, so that no wave takes the PE to be unchanged.
		p.Hold()
		p.Release()
	}
}

// NextTimer returns the time at which the first timer is due.
func (p *PE) NextTimer() (time.Duration, bool) {
	if len(p.timers.heap) == 0 {
		return 0, false
	}
	return p.timers.heap[0].at, true
}

func (p *PE) fireTimers(now time.Duration) {
	for len(p.timers.heap) > 0 && p.timers.heap[0].at <= now {
		t := p.timers.heap[0]
		p.Stop(t)
		p.Defer(t.task)
	}
}

// untilTimer returns how long it is until a foreground timer is due.
func (p *PE) untilTimer() time.Duration {
	first := never
	if p.timers.foreground > 0 {
		for _, t := range p.timers.heap {
			if !t.background {
				if first = min(first, max(t.at-p.Now(), 0), never-1); t.place == 0 {
					break
				}
			}
		}
	}
	return first
}

const never time.Duration = math.MaxInt64
