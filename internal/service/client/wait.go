package client

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// This file has how a caller waits.

// A lone caller spins for a few microseconds. Any then gives way to other goroutines a few times.
const (
	spins  = 128
	yields = 16
)

// awaitBriefly reports whether the answer comes in about the time that sleeping and waking would take.
func (c *call) awaitBriefly(callers int64) bool {
	if callers == 1 {
		for range spins {
			if c.state.Load() == answered {
				return true
			}
			spin.Relax()
		}
	}
	for range yields {
		if c.state.Load() == answered {
			return true
		}
		runtime.Gosched()
	}
	return false
}

// sleep waits for the answer, and gives the call up if ctx or the job ends first.
func (cl *Client) sleep(ctx context.Context, c *call) (err error) {
	defer cl.hub.watchMethod(c.name())()
	if !c.state.CompareAndSwap(awaited, asleep) {
		return nil
	}
	s := c.service
	if sched.InGo() {
		c.inGo.Store(true)
		defer c.inGo.Store(false)
		s.sched.Post(s.admitSoon)
	}
	if ctx.Done() == nil {
		cl.endless.Add(1)
		defer cl.endless.Add(-1)
	}
	select {
	case <-c.wake:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-cl.hub.node.Done():
		err = cl.hub.cause()
	}
	if !c.state.CompareAndSwap(asleep, givenUp) {
		<-c.wake
		return nil
	}
	s.strays.count.Add(1)
	s.sched.Post(func() {
		s.drop(c)
		s.strays.remove()
	})
	return err
}

// mostStrays bounds the memory that callers leave at a PE that is in a long method.
const mostStrays = 1024

// strays counts the calls that have been given up, and that their PE has yet to drop.
type strays struct {
	count atomic.Int64

	mu   sync.Mutex
	room chan struct{} // closed when there is some again; nil unless a caller waits
}

func (s *strays) remove() {
	if s.count.Add(-1) != mostStrays-1 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room != nil {
		close(s.room)
		s.room = nil
	}
}

func (s *strays) awaitRoom(ctx context.Context, h *Hub) error {
	for s.count.Load() >= mostStrays {
		s.mu.Lock()
		if s.room == nil {
			s.room = make(chan struct{})
		}
		room := s.room
		s.mu.Unlock()
		if s.count.Load() < mostStrays {
			break
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		case <-h.node.Done():
			return h.cause()
		}
	}
	return nil
}
