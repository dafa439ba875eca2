package snapshot

import (
	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// turn says who may call Checkpoint or Restored. In a job with a body there is only one who can.
// Without, any number of clients' functions may, one after the other.
type turn struct {
	taken   bool
	waiting deque.Deque[*object.Context]
}

// takeTurn makes c the one that leads the steps, until done is called. It aborts if c may not.
func (s *Service) takeTurn(c *object.Context, call string) (done func()) {
	isBody, t := c.Leads(), &s.turn
	switch bodyless := s.Clients.Bodyless(); {
	case bodyless && !c.IsBody():
		s.pe.Sched().Abortf("under Start, %s can be called only from a function of Client.Do", call)
	case !bodyless && !isBody:
		s.pe.Sched().Abortf("%s can be called only from the body", call)
	}
	c.Lead(true)
	if t.taken {
		t.waiting.PushBack(c)
		c.Wait("another call's checkpoint")
	}
	t.taken = true
	s.body = c
	return func() {
		c.Lead(isBody)
		t.taken = t.waiting.Len() > 0
		if t.taken {
			s.pe.Sched().Defer(t.waiting.PopFront().Waker())
		}
	}
}
