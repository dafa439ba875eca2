package rdma

import (
	"fmt"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
)

// TickTime is the time between the calls of [Switchboard.Tick].
const TickTime = 20 * time.Millisecond

const (
	longestPause = int(time.Second / TickTime) // between two hellos
	slowClose    = 10                          // ticks after which a peer is taken to be busy, and another is asked to close
)

// A Driver has the queue pairs that a [Switchboard] opens and closes.
type Driver interface {
	Create(*Peer)
	// Connect joins the queue pair to that of Peer.Theirs. If it cannot yet, it is called again.
	Connect(*Peer) bool
	// Established says that work may be posted.
	Established(*Peer)
	// Drain reports whether all posted work has completed, and sees to it that it will.
	Drain(*Peer) bool
	Destroy(*Peer)
	Send(*Peer, Hello)
	// GiveUp says that the peer has not answered in time. It sets Peer.Lost.
	GiveUp(*Peer, error)
}

// A Peer is the state of the connection to one process.
type Peer struct {
	Rank int
	// Mine is this side. The driver sets its QPN, PSN and InOrder, and counts its Sent.
	Mine     Hello
	Theirs   Hello  // the latest state heard of
	Received uint64 // the driver counts the receives that the peer has used up
	Fault    error  // the driver keeps here why it cannot send or connect for now
	Lost     bool   // nothing more is done for it

	used    uint64 // Switchboard.clock at its last traffic
	wanted  bool   // work waits for it to be established
	asked   bool   // it is owed an answer
	calling bool   // this side has opened, and the other has not

	inChanged, inUnsettled, inInvited, inWanting bool

	age, pause, repeatAt, silent int // in ticks
}

// theirPhase is the peer's phase in this side's epoch.
func (p *Peer) theirPhase() Phase {
	switch {
	case p.Theirs.Epoch > p.Mine.Epoch:
		return Drained
	case p.Theirs.Epoch < p.Mine.Epoch:
		return Closed
	}
	return p.Theirs.Phase
}

// A Switchboard keeps a process's queue pairs within a limit. When another is needed
// it closes the one that has been idle for longest.
//
// A queue pair is destroyed only when both sides have drained and this one has taken
// all that the other sent. So nothing is in flight, and nothing needs to be sent again.
//
// At most half of the queue pairs wait for a peer to open its own. The others can always
// be closed to make room for a peer that calls, so no ring of waits can form.
type Switchboard struct {
	Closes uint64 // queue pairs destroyed so far

	driver  Driver
	limit   int
	timeout time.Duration
	clock   uint64

	open      []*Peer            // those that have a queue pair
	changed   []*Peer            // for the next Tend to look at
	unsettled []*Peer            // whose hellos are repeated
	invited   deque.Deque[*Peer] // they have opened, and wait for room here
	wanting   deque.Deque[*Peer] // work for them waits for room here
	calls     int                // peers that are calling
	ownTurn   bool               // wanting goes before invited
	due       bool
}

// NewSwitchboard returns one for at most limit queue pairs, which is at least 2. A peer
// may take timeout to answer.
func NewSwitchboard(driver Driver, limit int, timeout time.Duration) *Switchboard {
	return &Switchboard{driver: driver, limit: limit, timeout: timeout}
}

// Touch notes traffic to or from p.
func (s *Switchboard) Touch(p *Peer) {
	s.clock++
	p.used = s.clock
}

// Want asks for p to be established, which it is not.
func (s *Switchboard) Want(p *Peer) {
	if !p.wanted {
		p.wanted = true
		s.queue(p)
		s.admit()
		s.due = true
	}
}

// Hear takes a hello from p.
func (s *Switchboard) Hear(p *Peer, h Hello) {
	if h.after(p.Theirs) {
		p.Theirs = h
	}
	if p.Fault == nil {
		p.silent = 0
	}
	p.asked = p.asked || h.Asks
	s.Changed(p)
}

// Changed notes that p may be able to move on, as when work of a closing one completes.
func (s *Switchboard) Changed(p *Peer) {
	s.due = true
	if !p.inChanged {
		p.inChanged = true
		s.changed = append(s.changed, p)
	}
}

// Due reports whether Tend has something to do.
func (s *Switchboard) Due() bool { return s.due }

// Ticking reports whether Tick has something to do.
func (s *Switchboard) Ticking() bool { return len(s.unsettled) > 0 }

// Tend moves the connections on. One that it establishes stays so until the next call,
// so that the work that waited is posted however many others want its place.
func (s *Switchboard) Tend() {
	s.due = false
	changed, began := s.changed, s.clock
	s.changed = nil
	for _, p := range changed {
		p.inChanged = false
		s.advance(p)
	}
	s.admit()
	s.makeRoom(began)
}

// advance takes p as far as it can go, and tells the peer.
func (s *Switchboard) advance(p *Peer) {
	before := p.Mine
	for !p.Lost && s.step(p) && p.Mine.Phase != Established {
	}
	if p.theirPhase() != Closed {
		s.endCall(p)
	}
	if p.Mine.Phase == Closed && s.queue(p) && len(s.open) < s.limit {
		return // the hello of its opening is about to be the answer
	}
	if moved := p.Mine.after(before); moved || p.asked {
		s.send(p, moved)
	}
}

func (s *Switchboard) endCall(p *Peer) {
	if p.calling {
		p.calling = false
		s.calls--
	}
}

func (s *Switchboard) step(p *Peer) (moved bool) {
	switch mine, theirs := p.Mine.Phase, p.theirPhase(); {
	case mine == Opening && theirs >= Opening && s.driver.Connect(p):
		s.enter(p, Ready)
	case mine == Ready && theirs >= Ready:
		p.wanted = false
		s.enter(p, Established)
		s.Touch(p)
		s.Changed(p) // the peer may be closing already
		s.driver.Established(p)
	case mine == Established && theirs >= Closing:
		s.enter(p, Closing)
	case mine == Closing && s.driver.Drain(p):
		s.enter(p, Drained)
	case mine == Drained && theirs == Drained && p.Received == p.Theirs.Sent:
		s.driver.Destroy(p)
		s.open = slices.DeleteFunc(s.open, func(other *Peer) bool { return other == p })
		s.Closes++
		p.Mine.Epoch++
		s.enter(p, Closed)
	default:
		return false
	}
	return true
}

func (s *Switchboard) enter(p *Peer, phase Phase) {
	if p.Mine.Phase.settled() {
		p.age = 0
		p.silent = 0
	}
	p.Mine.Phase = phase
	p.pause = 1
	p.repeatAt = p.age + 2 // the next tick may be at once
	if !phase.settled() && !p.inUnsettled {
		p.inUnsettled = true
		s.unsettled = append(s.unsettled, p)
	}
}

// send sends p's hello. An answer never asks for one, so the talk ends.
func (s *Switchboard) send(p *Peer, unprompted bool) {
	p.asked = false
	h := p.Mine
	h.Asks = unprompted && !h.Phase.settled()
	if !p.Lost {
		s.driver.Send(p, h)
	}
}

// queue puts p in line for a queue pair, and reports whether the peer waits for that.
func (s *Switchboard) queue(p *Peer) (invited bool) {
	if p.isInvited() && !p.inInvited {
		p.inInvited = true
		s.invited.PushBack(p)
	}
	if p.isWanting() && !p.inWanting {
		p.inWanting = true
		s.wanting.PushBack(p)
	}
	return p.isInvited()
}

func (p *Peer) isInvited() bool { return p.Mine.Phase == Closed && p.theirPhase() == Opening }

func (p *Peer) isWanting() bool { return p.Mine.Phase == Closed && p.wanted }

// admit opens queue pairs while there is room. The two lines take turns.
func (s *Switchboard) admit() {
	for {
		for s.invited.Len() > 0 && !s.invited.At(0).isInvited() {
			s.invited.PopFront().inInvited = false
		}
		for s.wanting.Len() > 0 && !s.wanting.At(0).isWanting() {
			s.wanting.PopFront().inWanting = false
		}
		switch {
		case len(s.open) == s.limit || s.waiting() == 0:
			return
		case s.invited.Len() == 0 || s.ownTurn && s.mayCall() > 0:
			s.start(s.wanting.At(0))
		default:
			s.start(s.invited.At(0))
		}
		s.ownTurn = !s.ownTurn
	}
}

// mayCall counts the wanted peers that could be called now, given room.
func (s *Switchboard) mayCall() int { return min(s.wanting.Len(), s.limit/2-s.calls) }

func (s *Switchboard) waiting() int { return s.invited.Len() + s.mayCall() }

func (s *Switchboard) start(p *Peer) {
	if !p.isInvited() {
		p.calling = true
		s.calls++
	}
	s.open = append(s.open, p)
	s.enter(p, Opening)
	s.driver.Create(p)
	if !p.Lost {
		s.step(p)
	}
	s.send(p, true)
}

// makeRoom starts to close as many queue pairs as are waited for, a few at a time. It
// spares those used since the clock stood at began.
func (s *Switchboard) makeRoom(began uint64) {
	need := min(s.waiting(), max(s.limit/8, 1))
	if need == 0 {
		return
	}
	for _, p := range s.unsettled {
		if p.Mine.Phase >= Closing && p.age < slowClose {
			need--
		}
	}
	for ; need > 0; need-- {
		var idlest *Peer
		for _, p := range s.open {
			if p.Mine.Phase == Established && !p.Lost && p.used <= began && (idlest == nil || p.used < idlest.used) {
				idlest = p
			}
		}
		if idlest == nil {
			return
		}
		s.enter(idlest, Closing)
		s.step(idlest)
		s.send(idlest, true)
	}
}

// Tick repeats the hellos that have had no answer, less often as time goes by. Unlike a
// clock, the ticks stop while the process does.
func (s *Switchboard) Tick() {
	s.due = true
	s.unsettled = slices.DeleteFunc(s.unsettled, func(p *Peer) bool {
		if p.Lost {
			s.endCall(p)
		}
		p.inUnsettled = !p.Lost && !p.Mine.Phase.settled()
		return !p.inUnsettled
	})
	for _, p := range s.unsettled {
		p.age++
		p.silent++
		if p.silent > int(s.timeout/TickTime) {
			s.driver.GiveUp(p, s.explainSilence(p))
		}
		if p.Mine.Phase == Closing {
			s.Changed(p) // Drain may have lacked room for its request
		}
		if p.age >= p.repeatAt {
			p.pause = min(2*p.pause, longestPause)
			p.repeatAt = p.age + p.pause
			s.send(p, true)
		}
	}
}

func (s *Switchboard) explainSilence(p *Peer) error {
	switch {
	case p.Fault != nil:
		return fmt.Errorf("no route to the peer's port in %v (+ibv-connect-timeout): %w", s.timeout, p.Fault)
	case p.Mine.Epoch == 0 && p.Mine.Phase < Established:
		return fmt.Errorf("no answer to the handshake in %v (+ibv-connect-timeout): the peer is dead, or the fabric does not connect the two ports", s.timeout)
	}
	return fmt.Errorf("no answer in %v (+ibv-connect-timeout) to the closing or reopening of a queue pair: the peer is dead or stopped, or the link is down", s.timeout)
}
