package client

import (
	"math"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A call may leave work behind: a Do that only sends, or an Ask that is given up. So that this cannot
// pile up, a PE sends itself a message after each batch of calls, and lets no more in until that has had
// its turn. Work for another PE is bounded as any sender's is, since a send waits for room there.

const (
	batchCalls = 32

	// A PE lets no call in while so many functions run on whose callers have gone. If none of them ends
	// for overduePatience, they are not behind but stuck, and no longer count.
	mostOverdue     = 1024
	overduePatience = time.Second
)

// admission is what decides when a PE lets a call in.
type admission struct {
	door  door
	lines [3]line // for the calls of negative, default and positive priority

	overdue  int
	forgiven uint64 // how often those have ceased to count
	patience *sched.Timer
}

// door says whom a checkpoint or a restart lets in.
type door uint8

const (
	open door = iota
	ajar      // Go functions, since the checkpoint waits for them to return
	shut
)

// line is the calls of one class of priority.
type line struct {
	waiting  list
	admitted int   // in this batch
	last     int64 // the least urgent priority among those
}

func classOf(c *call) uint16 {
	switch {
	case c.priority == 0:
		return 1
	case c.priority < 0:
		return 0
	}
	return 2
}

// Run implements [sched.Task], for the knock.
func (c *call) Run() {
	s, class := c.service, classOf(c)
	if l := &s.lines[class]; l.waiting.first == nil && s.mayAdmit(l) {
		s.admit(class, c)
	} else if c.state.Load() != givenUp {
		l.waiting.add(c)
		if c.inGo.Load() {
			s.admitSoon()
		}
	}
}

// mayAdmit also waits for groups, since a caller may have the handle of any that its process has.
func (s *Service) mayAdmit(l *line) bool {
	return l.admitted < batchCalls && s.door == open && s.overdue < mostOverdue && !s.pe.LacksGroups()
}

func (s *Service) admit(class uint16, c *call) {
	if c.state.Load() == givenUp {
		return
	}
	l := &s.lines[class]
	if l.admitted == 0 {
		l.last = math.MinInt64
	}
	l.last = max(l.last, c.priority)
	l.admitted++
	s.begin(c)
	if l.admitted == batchCalls {
		s.pe.Port().SendBytes(message.Envelope{To: s.pe.ID(), Kind: s.kind, Label: class, Priority: l.last}, nil)
	}
}

func (s *Service) onCaughtUp(m message.Message) {
	s.lines[m.Label].admitted = 0
	s.admitSoon()
}

func (s *Service) onCollection(*object.Collection) { s.admitSoon() }

// admitSoon lets waiting calls in from a task, so that they get no Finish or priority from the caller.
func (s *Service) admitSoon() {
	for class := range s.lines {
		if s.lines[class].waiting.first != nil {
			s.sched.Defer((*admitTask)(s))
			return
		}
	}
}

type admitTask Service

func (t *admitTask) Run() {
	s := (*Service)(t)
	for class := range s.lines {
		for l := &s.lines[class]; l.waiting.first != nil && s.mayAdmit(l) && !s.hub.node.Ended(); {
			c := l.waiting.first
			l.waiting.remove(c)
			s.admit(uint16(class), c)
		}
		if s.door == ajar {
			s.admitGoFunctions(&s.lines[class].waiting)
		}
	}
}

func (s *Service) admitGoFunctions(waiting *list) {
	for c := range waiting.all {
		if c.inGo.Load() && !s.pe.LacksGroups() && !s.hub.node.Ended() {
			waiting.remove(c)
			s.begin(c)
		}
	}
}

// Hold lets in only the calls of Go functions, until Freeze or Resume.
func (s *Service) Hold() { s.setDoor(ajar) }

// Freeze lets no call in, until Hold or Resume.
func (s *Service) Freeze() { s.setDoor(shut) }

// Resume lets all calls in again.
func (s *Service) Resume() { s.setDoor(open) }

func (s *Service) setDoor(to door) {
	s.door = to
	s.admitSoon()
}

// beginOverdue counts a function whose caller has gone.
func (s *Service) beginOverdue(c *call) {
	c.overdue = s.forgiven + 1
	s.overdue++
	s.restartPatience()
}

// endOverdue is told of each function that returns.
func (s *Service) endOverdue(c *call) {
	if c.overdue == s.forgiven+1 {
		s.overdue--
		s.restartPatience()
		s.admitSoon()
	}
}

func (s *Service) restartPatience() {
	s.sched.Stop(s.patience)
	if s.overdue >= mostOverdue {
		s.patience = s.sched.After(overduePatience, sched.Func(s.forgive))
	}
}

func (s *Service) forgive() {
	s.forgiven++
	s.overdue = 0
	s.admitSoon()
}
