// Package iterate runs the loops of Iterate, and halts them for a checkpoint.
//
// An element's loop is a part, so it moves and is saved with the element. Each iteration waits for
// its turn as a message that the PE sends to itself, in line with the program's own. An element that
// leaves gets a new turn where it arrives.
//
// The end of a loop is a contribution to a reserved stream of the array's reductions, so the array's
// root knows exactly when all have ended, whatever was inserted, destroyed or moved.
package iterate

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// The labels of the control kind.
const (
	labelNotice uint16 = iota // to an array's root
	labelNews                 // from there to every PE
	labelOrder                // to every PE: how far the loops may run
	labelCensus
	labelAnswer
)

// Balancer is told of the loops of every array. Only a Balanced one's matter to it.
type Balancer interface {
	// InAtSync reports whether ch has called AtSync, and not resumed.
	InAtSync(ch *object.Chare) bool
	// Looping is told, on every PE, that an array has begun a loop, or that its loop is over.
	Looping(c *object.Collection, iterates bool)
	// Iterates is told of an element that starts a loop, or goes on with one on this PE.
	Iterates(ch *object.Chare)
	// Iterated is told that the running method is an iteration of ch, and whether more follow.
	Iterated(ch *object.Chare, more bool)
}

// Service is one PE's loops.
type Service struct {
	pe                    *object.PE
	turnKind, controlKind message.Kind
	balancer              Balancer

	loops   object.Attachment[loop]
	tokens  *object.Tokens      // of each element's call of Iterate, until its loop ends
	arrays  map[ident.ID]*array // those that have had a loop
	tickets uint64              // of the last turn
	arg     int                 // of the step that is starting
	halting halting
}

// loop is on an element from its first Iterate on. It has no pointer, and travels as it is.
type loop struct {
	Done  ident.Callback
	Begun int    // iterations
	Lead  int    // what a halt adds to Begun; see halt.go
	Step  uint16 // the label of an entry
	Phase phase

	// These hold only on one PE:
	yielded uint8  // turns in a row
	ticket  uint64 // of the turn that it waits for, or 0
}

type phase uint8

const (
	between phase = iota // two iterations, or before the first
	within               // one, which may be waiting or held
	ended
)

// turn is the message that starts an iteration. Its label is the step.
type turn struct {
	ident.Ref
	Ticket uint64
}

// New adds the service to a PE.
func New(pe *object.PE, turnKind, controlKind message.Kind, balancer Balancer) *Service {
	s, port := &Service{pe: pe, turnKind: turnKind, controlKind: controlKind, balancer: balancer}, pe.Port()
	s.loops = object.AddPart[loop](pe, part{s})
	s.tokens = object.AddTokens(pe, "is in Iterate")
	s.halting.init(s)
	pe.AddHooks(object.Hooks{Collection: s.adopt, Ended: s.forget, Arrived: s.goOn, Report: s.report})
	port.Handle(turnKind, s.onTurn)
	port.Handle(controlKind, message.ByLabel([]message.Handler{
		labelNotice: s.onNotice,
		labelNews:   s.onNews,
		labelOrder:  func(m message.Message) { s.obey(message.Unpack[order](port, m.Body)) },
		labelCensus: func(message.Message) { s.halting.answers.Add(s.census()) },
		labelAnswer: func(m message.Message) { s.halting.answers.Add(message.Unpack[census](port, m.Body)) },
	}))
	return s
}

func (s *Service) envelope(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: s.controlKind, Label: label}
}

// Iterate starts the running element's loop.
func (s *Service) Iterate(c *object.Context, step *object.Entry, done ident.Callback) {
	ch, abortf := c.Chare(), s.pe.Sched().Abortf
	s.pe.CheckCallback(done)
	switch {
	case !ch.InArray():
		abortf("Iterate is only for the elements of an array")
	case step.Type != ch.Collection().Type():
		abortf("Iterate was given %s, which is not a method of %s", step.Name(), ch.Collection().Type().Name)
	case s.balancer.InAtSync(ch):
		abortf("Iterate was called while the element waits in AtSync; call it from the entry that AtSync resumes")
	case s.mustIterate(ch):
		s.pe.Sched().Abort(callIterate.tooSoon(ch.String()))
	}
	*s.loops.Make(ch) = loop{Done: done, Step: step.Label(), Lead: s.halting.leadOfNew(ch)}
	s.tokens.Put(ch)
	s.goOn(ch)
}

// CheckAtSync aborts, now or soon, if the array of an element that calls AtSync iterates.
func (s *Service) CheckAtSync(ch *object.Chare) {
	if s.mustIterate(ch) {
		s.pe.Sched().Abort(callAtSync.tooSoon(ch.String()))
	}
	if s.loops.Take(ch) != nil {
		s.notify(ch, notice{Round: ch.NextRound(reduction.Loops), Call: callAtSync})
	}
}

// mustIterate reports whether ch alone shows that its array's loop is not over.
func (s *Service) mustIterate(ch *object.Chare) bool {
	l := s.loops.Of(ch)
	return l != nil && (l.Phase != ended || ch.IsGuest())
}

// goOn takes up the loop of an element that has called Iterate, arrived or become a member.
func (s *Service) goOn(ch *object.Chare) {
	l := s.loops.Of(ch)
	if l == nil {
		return
	}
	s.announce(ch, l)
	if l.Phase == ended {
		return
	}
	if !s.halting.halted {
		l.Lead = 0
	}
	s.balancer.Iterates(ch)
	s.queueTurn(ch, l)
}

// queueTurn lines up an element's next iteration, if that is due.
func (s *Service) queueTurn(ch *object.Chare, l *loop) {
	if l.Phase != between || l.ticket != 0 {
		return
	}
	s.tickets++
	l.ticket = s.tickets
	message.Send(s.pe.Port(), message.Envelope{To: s.pe.ID(), Kind: s.turnKind, Label: l.Step}, turn{ch.Ref, l.ticket})
}

// maxYields is how many turns in a row an element gives up so that its site can move. Bound elements
// that take turns at waiting would otherwise keep each other here. It cannot give up all, since the
// one that waits may need its next iteration.
const maxYields = 8

// onTurn starts an iteration. Nothing else does.
func (s *Service) onTurn(m message.Message) {
	t := raw.Load[turn](m.Body)
	ch, l := s.holderOf(t)
	if l == nil {
		return
	}
	l.ticket = 0
	switch {
	case ch.Dying():
	case !s.halting.allows(ch, l):
		s.pe.Sched().Withhold(true)
	case ch.Moving() && l.yielded < maxYields:
		l.yielded++
		s.queueTurn(ch, l)
	default:
		s.arg = l.Begun
		l.Begun++
		l.Phase, l.yielded = within, 0
		outer := s.tokens.Swap(ch)
		ch.DeliverPersonally(s.pe.Program().Entry(l.Step), raw.BytesOf(&s.arg))
		s.pe.Sched().Resume(outer)
	}
}

// holderOf returns the element that waits for a turn, and its loop, unless it has left or ended.
func (s *Service) holderOf(t turn) (*object.Chare, *loop) {
	c := s.pe.Collection(t.ID)
	if c == nil {
		return nil, nil
	}
	ch := c.Find(t.Key)
	if ch == nil {
		return nil, nil
	}
	if l := s.loops.Of(ch); l != nil && l.ticket == t.Ticket {
		return ch, l
	}
	return nil, nil
}

// Stepped takes the result of the running method, which is an iteration.
func (s *Service) Stepped(c *object.Context, more bool) {
	ch := c.Chare()
	l := s.loops.Of(ch)
	s.balancer.Iterated(ch, more)
	if more {
		l.Phase = between
		s.queueTurn(ch, l)
		return
	}
	l.Phase = ended
	c.ContributeReserved(reduction.Loops, l.Done)
	s.pe.Sched().Retire(s.tokens.Take(ch))
}
