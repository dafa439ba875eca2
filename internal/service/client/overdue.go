package client

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A call is overdue while its work goes on without its caller. Callers that give up and call again would
// outrun the job without end, so a PE that has mostOverdue lets no more in. But that work may be waiting
// for another call. So when callers have stood still for overduePatience, the PE makes a few places more.
// From then on a call takes the place of one that has ended.
const (
	mostOverdue     = 1024
	overduePatience = time.Second
	morePlaces      = 128
)

type overdue struct {
	calls    list
	count    int
	places   int // for all calls that have begun, while count is mostOverdue or more
	patience *sched.Timer
}

func (s *Service) crowded() bool {
	return s.overdue.count >= mostOverdue && s.begun >= s.overdue.places
}

func (s *Service) beginOverdue(c *call) {
	c.in.remove(c)
	if c.f == nil {
		c.wire = nil // it has been sent
	}
	s.overdue.calls.add(c)
	s.overdue.count++
}

func (s *Service) endOverdue() {
	s.overdue.count--
	if s.overdue.count < mostOverdue {
		s.overdue.places = 0
	}
}

// startPatience is told that a call has to wait.
func (s *Service) startPatience() {
	if s.overdue.patience == nil && s.crowded() {
		s.overdue.patience = s.sched.After(overduePatience, sched.Func(s.makePlaces))
	}
}

// stopPatience is told that a call gets in.
func (s *Service) stopPatience() {
	if s.overdue.patience != nil {
		s.sched.Stop(s.overdue.patience)
		s.overdue.patience = nil
	}
}

func (s *Service) makePlaces() {
	s.overdue.patience = nil
	if s.crowded() {
		s.overdue.places = s.begun + morePlaces
		s.admitSoon()
	}
}

// DropOverdue drops the futures of the Asks that have been given up, which a checkpoint cannot save.
func (s *Service) DropOverdue() {
	for c := range s.overdue.calls.all {
		if c.f == nil {
			s.pe.Forget(c.reply)
			s.end(c)
		}
	}
}
