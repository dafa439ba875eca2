package object

import (
	"bytes"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Work waits with a node group's member, not on a PE. A PE that sees some only sends itself a ticket, with the
// work's priority, and the first whose ticket comes up does it.

// promiseLife is how long a member is kept for a PE that has one of its methods to resume.
const promiseLife = time.Millisecond

// ringErrands rings the other PEs that have errands. One that has missed a turn is promised the
// next, or a stream of messages could starve its waiting methods. The caller holds the lock.
func (s *seat) ringErrands() {
	if s.errands == 0 {
		return
	}
	for _, other := range s.seats {
		if other == nil || other == s || other.wakes.Len() == 0 && !other.followUp.some {
			continue
		}
		other.pe.s.Ring()
		if other.missed && s.promised == nil {
			other.missed = false
			s.promised = other
			s.promisedAt = s.pe.s.Now()
		}
	}
}

// offer lists the member for all PEs, if it has work and no holder. The caller holds the lock.
func (s *seat) offer() {
	if !s.offered && s.waits() {
		g := &s.pe.process.nodeGroups
		s.offered = true
		g.offered = append(g.offered, s.sharedMember)
		s.pe.s.Node().OfferWork(true)
	}
}

func (m *sharedMember) waits() bool { return m.holder == nil && m.mail.Len()+m.errands > 0 }

// withdrawIfServed reports whether the member is to be taken off the list. The caller holds the lock.
func (m *sharedMember) withdrawIfServed() bool {
	m.offered = m.waits()
	return !m.offered
}

// wakeLater is [Context.Wake] for a method whose member is not in its seat.
func (s *seat) wakeLater(method *Context, wire []byte) {
	if method.thread.woken {
		return // by one of several things that it waits for
	}
	method.thread.woken = true
	s.pe.s.Hold()
	s.mu.Lock()
	s.wakes.PushBack(wake{method, bytes.Clone(wire)})
	s.errands++
	s.offer()
	s.mu.Unlock()
	s.askForTurn()
}

// followUpLater is [Chare.FollowUp] for a member that is not in its seat.
func (s *seat) followUpLater(priority int64) {
	s.mu.Lock()
	s.addFollowUp(s, priority)
	s.offer()
	s.mu.Unlock()
	s.askForTurn()
}

// offerLog has the member see the broadcasts that this PE has opened, unless it has run them.
func (s *seat) offerLog(priority int64) {
	s.mu.Lock()
	behind := s.rest.Cursor < s.chare.coll.broadcasts.open()
	s.mu.Unlock()
	if behind {
		s.followUpLater(priority)
	}
}

// addFollowUp gives a seat that errand. The caller holds the lock.
func (s *seat) addFollowUp(to *seat, priority int64) {
	if s.ended.Load() {
		return
	}
	if !to.followUp.some {
		s.pe.s.Hold()
		s.errands++
	}
	if !to.followUp.covers(priority) {
		to.followUp = urgency{true, priority}
	}
}

// mayRunMessages reports whether the member is free of the other PEs. The caller holds the lock.
func (s *seat) mayRunMessages() bool { return s.bound == nil || s.bound == s }

// next returns the priority of the work that this PE would do first. The caller holds the lock.
func (s *seat) next() urgency {
	switch {
	case s.wakes.Len() > 0:
		return urgency{true, sched.Ahead}
	case s.mail.Len() > 0 && s.mayRunMessages() && !s.followUp.covers(s.mail.Min()):
		return urgency{true, s.mail.Min()}
	}
	return s.followUp
}

// askForTurn queues a ticket if the member has work. If that must wait here, it tells another PE.
func (s *seat) askForTurn() {
	s.mu.Lock()
	work, taken, bound := s.next(), s.holder != nil, s.bound
	s.missed = taken && s.wakes.Len() > 0
	anyPE := s.mail.Len() > 0 && !taken
	s.mu.Unlock()
	if anyPE && bound != nil && bound != s {
		bound.pe.s.Ring()
	}
	if !work.some || taken || s.hasTicket(work.priority) {
		return
	}
	if anyPE && bound == nil && s.pe.s.HasWork() {
		s.pe.s.Node().RingFree()
	}
	s.addTicket(work.priority)
}

// hasTicket reports whether one is queued that is at least so urgent.
func (s *seat) hasTicket(priority int64) bool {
	return len(s.tickets) > 0 && s.tickets[len(s.tickets)-1] <= priority
}

func (s *seat) addTicket(priority int64) {
	s.tickets = append(s.tickets, priority)
	ticket := control(s.pe.id, labelTicket)
	ticket.Priority = priority
	s.pe.s.Aside(func() { message.Send(&s.pe.port, ticket, s.chare.ID) })
}

func (pe *PE) onTicket(m message.Message) {
	c := pe.Collection(raw.Load[ident.ID](m.Body))
	if c == nil {
		return
	}
	c.Build()
	s := c.group.seat
	s.tickets = slices.DeleteFunc(s.tickets, func(priority int64) bool { return priority == m.Priority })
	if taken := s.take(); taken {
		s.sit()
		c.catchUp(s.chare)
		s.serve()
		s.leave()
	}
}

// take makes this PE the holder, if it may be and has work. If not, it is rung when that changes.
func (s *seat) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder != nil {
		s.missed = s.wakes.Len() > 0
		return false
	}
	kept := s.promised != nil && s.promised != s && s.pe.s.Now()-s.promisedAt < promiseLife
	if kept || !s.next().some || s.pe.LacksGroups() {
		return false
	}
	s.promised = nil
	s.holder = s.pe
	return true
}

// serve is one turn. Like a burst, it goes on only with work of the default priority.
func (s *seat) serve() {
	scheduler := s.pe.s
	scheduler.BeginServing()
	defer scheduler.EndServing()
	for due := false; !due && !s.isOver(); {
		s.mu.Lock()
		work := s.next()
		switch {
		case !work.some || scheduler.Outranked(work.priority) || s.pe.LacksGroups():
			s.mu.Unlock()
			return
		case s.wakes.Len() > 0:
			s.unlockAndWake()
		case work == s.followUp:
			s.unlockAndFollowUp()
		default:
			due = s.unlockAndDeliver()
		}
		scheduler.Release()
		due = due || scheduler.Spend(1) || work.priority != 0
	}
}

// isOver reports whether the member in the seat has ended, or the job has.
func (s *seat) isOver() bool { return s.chare.Gone() || s.pe.s.Node().Ended() }

// unlockToRun also queues a ticket for the next work. What the member holds ranks with the PE's
// queue, and so gives way to more urgent mail.
func (s *seat) unlockToRun() {
	next := s.next()
	s.mu.Unlock()
	if next.some && !s.hasTicket(next.priority) {
		s.addTicket(next.priority)
	}
}

func (s *seat) unlockAndWake() {
	w, here := s.wakes.PopFront(), s.mayRunMessages()
	s.errands--
	if !here {
		s.addFollowUp(s.bound, 0)
	}
	s.unlockToRun()
	outer := s.pe.s.SwapPriority(0)
	w.method.thread.woken = false
	w.method.resume(w.wire, here)
	s.pe.s.SwapPriority(outer)
}

func (s *seat) unlockAndFollowUp() {
	priority, here := s.followUp.priority, s.mayRunMessages()
	s.followUp = urgency{}
	s.errands--
	if !here {
		s.addFollowUp(s.bound, priority)
	}
	s.unlockToRun()
	if here {
		outer := s.pe.s.SwapPriority(priority)
		s.chare.FollowUp()
		s.pe.s.SwapPriority(outer)
	}
}

// WakeSoon wakes a method after the running one. One of a node group may be waiting on another PE.
func (pe *PE) WakeSoon(c *Context) {
	if c.pe == pe {
		pe.s.Defer(c.Waker())
	} else {
		pe.wakeElsewhere(c)
	}
}

func (pe *PE) wakeElsewhere(c *Context) {
	pe.s.Hold()
	c.s.Post(func() {
		c.s.Release()
		c.Wake(nil)
	})
}
