package runtime

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Until runs handlers until done returns true. done is asked again after each
// handler and each completion on this PE, and not after it has returned true. It
// must not wait. A plain put is neither: see [Watch].
func (pe *PE) Until(done func() bool) { pe.wait("Until", done) }

// Yield takes in what has arrived, and runs handlers until none is queued or, if
// more keep coming, for a while.
func (pe *PE) Yield() {
	pe.mayWait("Yield")
	pe.s.Flush()
	pe.s.GiveWay()
	pe.s.Attend()
	y := &pe.yield
	if !y.queued { // it ranks below every message
		y.queued = true
		pe.s.ReserveAt(pe.ID(), sched.Head(kindResume, 0), 0, math.MaxInt64)
		pe.s.Commit()
	}
	y.patience = minPatience + pe.s.Counters().QueuedBytes/(2*wordBytes)
	pe.suspend("Yield")
}

// minPatience is how many handlers may run in a Yield, besides those queued before.
const minPatience = 1024

type yielding struct {
	queued   bool  // a kindResume is in the queue
	patience int64 // handlers that may yet run; 0 outside Yield
}

func (pe *PE) onResume(uint16, []byte) {
	y := &pe.yield
	y.queued = false
	if y.patience > 0 {
		y.patience = 0
		pe.resume()
	}
}

// looksPerYield keeps a yield, which some transports need, off a quick exchange.
const looksPerYield = 128

// Watch returns the value of a word in one of this PE's regions, once that is no
// longer old. It spins and yields, so it counts as running. It is the quickest way
// to learn of a put, and is sure only of that word: the bytes of a put land in any
// order. Change the word by an atomic access, or a put of just that word.
func Watch[W ~int64 | ~uint64](pe *PE, word *W, old W) W {
	pe.mayWait("Watch")
	for looks := 1; ; looks++ {
		if now := onesided.Peek(word); now != old {
			return now
		}
		spin.Relax()
		if looks%looksPerYield == 0 {
			pe.Yield()
		}
	}
}

// WaitQuiescence returns when no message or access is in transit or runnable,
// and every body waits or has returned.
//
// If that comes about while no PE is in WaitQuiescence and some body still
// waits, the job is deadlocked, and aborts with a report of what each waits for.
func (pe *PE) WaitQuiescence() {
	pe.mayWait("WaitQuiescence")
	pe.s.OnQuiescence(sched.Func(pe.resume))
	pe.suspend("WaitQuiescence")
}

// canWait reports whether the caller is the body, outside any condition.
func (pe *PE) canWait() bool { return pe.s.Thread() != nil && pe.until == nil }

// mayWait is asked even when there is no need to wait, so that a mistake always
// shows.
func (pe *PE) mayWait(call string) {
	if sched.Race {
		pe.s.Touch()
	}
	if !pe.canWait() {
		pe.s.Abortf("%s waits, which only the body may do: not a handler, a callback or the condition of Until", call)
	}
}

func (pe *PE) wait(call string, done func() bool) {
	pe.mayWait(call)
	pe.until = done
	if !done() {
		pe.suspend(call)
	}
	pe.until = nil
}

func (pe *PE) suspend(call string) {
	pe.waitsFor = call
	pe.awake = false
	pe.body.Suspend()
}

// progress follows whatever may have ended the body's wait.
func (pe *PE) progress() {
	if y := &pe.yield; y.patience > 0 {
		y.patience--
		if y.patience == 0 {
			pe.resume()
		}
	} else if pe.until != nil && !pe.awake && pe.until() {
		pe.resume()
	}
}

func (pe *PE) resume() {
	pe.awake = true
	pe.s.Defer((*bodyTask)(pe))
}
