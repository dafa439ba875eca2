package sched

import (
	"cmp"
	"sync/atomic"
)

// activity tells other goroutines what a PE is running.
type activity struct {
	_      [0]atomic.Int64 // aligns word on 32-bit processors
	word   uint64          // an activityWord
	labels uint64          // how many calls Label has had
	last   uint64          // the word before the PE last went idle
}

// activityWord is the kind and label of the running work, below a count that
// tells one long method from many short ones.
type activityWord uint64

const notRunning activityWord = 0

func (w activityWord) header() Header { return Header(w << labelShift) }

// Label says what the PE has begun to run.
func (a *activity) Label(h Header) {
	a.labels++
	publish(&a.word, a.labels<<(64-labelShift)|uint64(h)>>labelShift)
}

func (a *activity) clear() {
	publish(&a.last, a.word)
	publish(&a.word, uint64(notRunning))
}

func (a *activity) load() activityWord { return activityWord(atomic.LoadUint64(&a.word)) }

// latest returns what the PE is running, or else what it ran last.
func (a *activity) latest() activityWord {
	return cmp.Or(a.load(), activityWord(atomic.LoadUint64(&a.last)))
}

// Busy reports whether the PE has work. Any goroutine may call it.
func (a *activity) Busy() bool { return a.load() != notRunning }
