package sched

import "sync/atomic"

// activity tells other goroutines what a PE is running.
type activity struct {
	_      [0]atomic.Int64 // aligns word on 32-bit processors
	word   uint64          // an activityWord
	labels uint64          // how many calls Label has had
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

func (a *activity) clear() { publish(&a.word, uint64(notRunning)) }

func (a *activity) load() activityWord { return activityWord(atomic.LoadUint64(&a.word)) }

// Busy reports whether the PE has work. Any goroutine may call it.
func (a *activity) Busy() bool { return a.load() != notRunning }
