package client

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Callers that give up and call again would outrun the job without end. So a PE lets no call in while it
// has mostOverdue whose work goes on without their callers. If none of those ends for overduePatience,
// they may be waiting for another call, so the oldest few cease to count.
const (
	mostOverdue     = 1024
	overduePatience = time.Second
	forgivenAtOnce  = 128
)

type overdue struct {
	calls    list
	count    int
	patience *sched.Timer
}

func (o *overdue) full() bool { return o.count >= mostOverdue }

func (s *Service) beginOverdue(c *call) {
	c.in.remove(c)
	if c.f == nil {
		c.wire = nil // it has been sent
	}
	s.overdue.calls.add(c)
	s.overdue.count++
	s.restartPatience()
}

func (s *Service) endOverdue(c *call) {
	s.overdue.calls.remove(c)
	s.overdue.count--
	s.restartPatience()
	s.admitSoon()
}

func (s *Service) restartPatience() {
	s.sched.Stop(s.overdue.patience)
	if s.overdue.full() {
		s.overdue.patience = s.sched.After(overduePatience, sched.Func(s.forgiveOldest))
	}
}

func (s *Service) forgiveOldest() {
	for s.overdue.count > mostOverdue-forgivenAtOnce {
		s.forgive(s.overdue.calls.first)
	}
}

func (s *Service) forgive(c *call) {
	s.endOverdue(c)
	if c.f == nil {
		s.pe.Forget(c.reply)
	}
}

// DropOverdue drops the futures of the Asks that have been given up, which a checkpoint cannot save.
func (s *Service) DropOverdue() {
	for c := range s.overdue.calls.all {
		if c.f == nil {
			s.forgive(c)
		}
	}
}
