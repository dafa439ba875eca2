package machine

import (
	"sync/atomic"
	"time"
)

// A spinLock is a mutex for holders that are brief, and pollers that can come back
// later. It is there because a small message takes the lock twice, and the release
// of a sync.Mutex costs a locked instruction.
type spinLock struct {
	held    uint32
	waiting atomic.Int32  // goroutines in wait
	parked  atomic.Int32  // those of them that have stopped spinning
	freed   chan struct{} // wakes one that is parked; its capacity is 1
}

// tryLock fails while any goroutine waits in lock, so that pollers cannot starve it.
func (s *spinLock) tryLock() bool { return s.waiting.Load() == 0 && s.take() }

func (s *spinLock) take() bool {
	return atomic.LoadUint32(&s.held) == 0 && atomic.CompareAndSwapUint32(&s.held, 0, 1)
}

func (s *spinLock) lock() {
	if !atomic.CompareAndSwapUint32(&s.held, 0, 1) {
		s.wait()
	}
}

// wait spins for about as long as a send over TCP takes, then parks.
func (s *spinLock) wait() {
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	for range 1 << 14 {
		if s.take() {
			return
		}
	}
	s.parked.Add(1)
	defer s.parked.Add(-1)
	// unlock has no barrier, so it can miss a goroutine that is just parking.
	retry := time.NewTicker(time.Millisecond)
	defer retry.Stop()
	for !s.take() {
		select {
		case <-s.freed:
		case <-retry.C:
		}
	}
}

func (s *spinLock) unlock() {
	release(&s.held)
	if s.parked.Load() != 0 {
		select {
		case s.freed <- struct{}{}:
		default:
		}
	}
}
