// Package collective has the collectives that members wait for.
//
// Each is a round of the members' reductions, so they are counted with those. It is done in one of two ways.
//
// By a poll (poll.go), each member contributes, and the root announces the outcome to their PEs. That is right
// whoever moves, is born or dies, and it is where members that disagree are found. A small value is reduced on
// the way. For anything else the PEs then form a team (team.go). A member that waits cannot leave, so the team is exact.
//
// A team that has every index stands for later rounds, which then bypass the root (standing.go). It is revoked as
// soon as a member leaves or does anything unexpected, and its unfinished round falls back on a poll.
//
// On each PE of a team one member's method is the agent. It runs the algorithm for all of them, as straight-line code
// that sends and receives (mail.go, stream.go). No agent finishes before it has heard, by way of others, from all. Until
// then it spoils none of the members' values, so a round can start again.
package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A letter's label is its way, with labelDirect if it is of a standing round.
const labelDirect = 4

// The other labels of the service's kind.
const (
	labelOutcome uint16 = 2*labelDirect + iota
	labelRevoke
	labelReminder
)

// Sections is what the service needs of sections.
type Sections interface {
	TakeRound(ch *object.Chare, over ident.Section, tag int64) reduction.Round
	NextRound(ch *object.Chare, over ident.Section) uint64
	Add(round reduction.Round, who ident.Ref, spec reduction.Spec, value []byte)
	Place(c *object.Context, over ident.Section) (rank, size int)
	MakeOfAny(members []ident.Ref) ident.Section
}

// Spans is what it needs of tracing.
type Spans interface {
	On() bool
	Span(c *object.Context, name string, work func())
}

// Service is one PE's part in collectives.
type Service struct {
	pe       *object.PE
	s        *sched.PE
	kind     message.Kind
	sections Sections
	spans    Spans // nil unless the job is traced

	// A value of more than largeBytes is worth cutting up, and a message has about pieceBytes of one, or twice that.
	largeBytes, pieceBytes int

	polled    map[uint64]*meeting // by the name of their round
	teams     map[uint64]*team    // by that of their first
	recent    *team
	standing  map[ident.Section]*team // with Number 0 for a whole collection
	seats     object.Attachment[seats]
	reminders reminders
	announced announced

	spareCalls    freelist.List[call]
	spareMeetings freelist.List[meeting]
	spareBags     freelist.List[bag]
	spareTeams    freelist.List[team]
	somePEs       []int32 // for sorting
	wires         freelist.Bytes
	scratch       []byte // for encoding
	results       []byte // the rest of a block for short ones
}

// A PE keeps so many of each thing for reuse, if its memory is at most keptBytes.
const (
	kept      = 1 << 10
	keptBytes = 64 << 10
)

// New adds the service to a PE.
func New(pe *object.PE, kind message.Kind, sections Sections, spans Spans) *Service {
	piece := pe.Sched().PieceBytes()
	s := &Service{pe: pe, s: pe.Sched(), kind: kind, sections: sections, largeBytes: piece / 64, pieceBytes: piece}
	if spans.On() {
		s.spans = spans
	}
	s.seats = object.AddPart[seats](pe, part{s})
	pe.Port().Handle(kind, s.onMessage)
	pe.HandleWaiters(s.announce)
	pe.AddHooks(object.Hooks{Inquest: s.revokeStuck})
	return s
}

func (s *Service) onMessage(m message.Message) {
	switch m.Label {
	case labelOutcome:
		s.onOutcome(m)
	case labelRevoke:
		s.onRevoke(m)
	case labelReminder:
		s.onReminder(m)
	default:
		s.onLetter(m)
	}
}

// Scope says whom a collective is among.
type Scope struct {
	Over ident.Section // zero for the caller's collection
	Tag  int64
}

// Rank returns the running chare's rank, and the number of members.
func (s *Service) Rank(c *object.Context, over ident.Section) (rank, size int) {
	if over.Array != 0 {
		c.MayWait("Rank over a Section")
	}
	s.checkMember(c, "Rank")
	return s.place(c, over, "Rank")
}

func (s *Service) checkMember(c *object.Context, name string) {
	if ch := c.Chare(); !ch.InArray() && !ch.InGroup() {
		s.s.Abortf("only an element of an array or a member of a group can call %s", name)
	}
}

func (s *Service) place(c *object.Context, over ident.Section, name string) (rank, size int) {
	ch := c.Chare()
	if over.Array == 0 {
		if ch.Collection().Sparse {
			s.s.Abortf("%s needs ranks, which the elements of a sparse array do not have; %s", name, advice)
		}
		return int(ch.Key), int(ch.Collection().Size())
	}
	if seat := s.seats.Of(ch).find(over.Number); seat != nil && seat.size > 0 {
		return seat.rank, seat.size
	}
	rank, size = s.sections.Place(c, over)
	if seat := s.seats.Of(ch).find(over.Number); seat != nil {
		seat.rank, seat.size = rank, size
	}
	return rank, size
}

const advice = "make a Section of them, and pass it with Over"
