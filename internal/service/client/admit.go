package client

import (
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// A call may leave work behind, as a Do that only sends does. So that this cannot pile up, a PE sends
// itself a message after each batch of calls, and lets no more in until that has had its turn. Work for
// another PE is bounded as any sender's is, since a send waits for room there.
//
// That message has the default priority, which no other can starve. Urgent calls do not wait for it.

const batchCalls = 32

// admission is what decides when a PE lets a call in.
type admission struct {
	door     door
	urgent   list // the calls that wait, and have a negative priority
	others   list
	admitted int // of the others, in this batch
}

// door says whom a checkpoint or a restart lets in.
type door uint8

const (
	open door = iota
	ajar      // Go functions, since the checkpoint waits for them to return
	shut
)

func (s *Service) lines() [2]*list { return [2]*list{&s.urgent, &s.others} }

// Run implements [sched.Task], for the knock.
func (c *call) Run() {
	s := c.service
	line := &s.others
	if c.priority < 0 {
		line = &s.urgent
	}
	switch {
	case c.state.Load() == givenUp:
	case line.first == nil && s.mayAdmit(c):
		s.admit(c)
	default:
		line.add(c)
		s.startPatience()
		if c.inGo.Load() {
			s.admitSoon()
		}
	}
}

// mayAdmit also waits for groups, since a caller may have the handle of any that its process has.
func (s *Service) mayAdmit(c *call) bool {
	return (s.admitted < batchCalls || c.priority < 0) && s.door == open && !s.crowded() && !s.pe.LacksGroups()
}

func (s *Service) admit(c *call) {
	counts := c.priority >= 0 // read now, since the caller may have the call back after begin
	s.stopPatience()
	s.begin(c)
	if !counts {
		return
	}
	s.admitted++
	if s.admitted == batchCalls {
		s.pe.Port().SendBytes(message.Envelope{To: s.pe.ID(), Kind: s.kind}, nil)
	}
}

func (s *Service) onCaughtUp(message.Message) {
	s.admitted = 0
	s.admitSoon()
}

func (s *Service) onCollection(*object.Collection) { s.admitSoon() }

// admitSoon lets waiting calls in from a task, so that they get no Finish or priority from the caller.
func (s *Service) admitSoon() {
	if s.urgent.first != nil || s.others.first != nil {
		s.sched.Defer((*admitTask)(s))
	}
}

type admitTask Service

func (t *admitTask) Run() {
	s := (*Service)(t)
	for _, line := range s.lines() {
		for line.first != nil && s.mayAdmit(line.first) && !s.hub.node.Ended() {
			c := line.first
			line.remove(c)
			if c.state.Load() != givenUp {
				s.admit(c)
			}
		}
		if line.first != nil {
			s.startPatience()
		}
		if s.door == ajar {
			s.admitGoFunctions(line)
		}
	}
}

func (s *Service) admitGoFunctions(line *list) {
	for c := range line.all {
		if c.inGo.Load() && !s.pe.LacksGroups() && !s.hub.node.Ended() {
			line.remove(c)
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
