package collective

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// meeting is the calls on one PE that wait for the outcome of one poll.
type meeting struct{ calls []*call }

// nameOf returns a number for a round. Two that are under way share one about once in 2^64.
func nameOf(r reduction.Round) uint64 {
	name := mix.Bits(uint64(r.ID)) + r.Stream.Section
	name = mix.Bits(name) + uint64(r.Stream.Tag)
	name = mix.Bits(name) + r.Era
	return mix.Bits(name) + r.N
}

// poll contributes for a call, whose method then waits or is waiting.
func (s *Service) poll(k *call, value []byte) {
	s.meet(k)
	if ch := k.c.Chare(); k.Over.Array == 0 {
		ch.Collection().Reductions().Add(k.round, k.spec(), ch.Key, k.weight, value)
	} else {
		s.sections.Add(k.round, ch.Ref, k.spec(), value)
	}
}

func (s *Service) pollAsGuest(k *call, value []byte) {
	k.c.ContributeAsGuest(k.spec(), k.Tag, value, func(round reduction.Round) {
		k.round = round
		s.meet(k)
	})
}

func (s *Service) meet(k *call) {
	name := nameOf(k.round)
	m := s.polled[name]
	if m == nil {
		m = s.spareMeetings.TakeOrNew()
		mapx.Put(&s.polled, name, m)
	}
	m.calls = append(m.calls, k)
}

// outcome starts a labelOutcome. The names of the round follow, then the roster, and then the result. The roster
// has the PE of each rank if the call lists ranks, and otherwise the team's PEs, or nothing if that is all or there is none.
type outcome struct {
	Roster int32
	Names  int16
	Stands bool
	_      byte
}

// announce tells the members' PEs of an outcome, on the root.
func (s *Service) announce(o reduction.Outcome, whole object.Whole) {
	call, complete := reduction.CallOf(o.To), uint64(o.Members) == whole.Size
	if call.Kind.NeedsRanks() && !complete {
		s.s.Abortf("%v needs ranks, but the array has lost an element: %d of its %d have called it; %s", call.Kind, o.Members, whole.Size, advice)
	}
	var room [2]uint64
	names := room[:0]
	for _, r := range o.Names {
		names = append(names, nameOf(r))
	}
	stands := whole.Steady && complete && o.Weight == reduce.Units(whole.Size) && o.Names[0].Stream.Tag == 0 &&
		!needsPoll(&call, o.Op) && s.polled[names[0]] != nil
	if stands {
		t := s.team(names[0])
		t.bypass = whole.Root.OpenBypass(o.Weight, t.revoke)
	}
	pes, audience := s.audienceOf(o.Roll)
	var roster []int32
	if call.ListsRanks() {
		roster = make([]int32, o.Members)
		for _, member := range o.Roll {
			roster[member.Rank] = member.PE
		}
	} else if audience != nil && (stands || call.ByTeam) {
		roster = pes
	}
	s.s.Addressing(audience)
	s.s.Aside(func() {
		to := message.Envelope{To: message.EveryPE, Kind: s.kind, Label: labelOutcome}
		message.Send(s.pe.Port(), to, outcome{Roster: int32(len(roster)), Names: int16(len(names)), Stands: stands}, raw.Bytes(names), raw.Bytes(roster), o.Result)
	})
	s.s.Addressing(nil)
}

// announced is the PEs that a root last told of an outcome. Mostly it tells the same again.
type announced struct {
	pes      []int32
	audience *sched.Audience
}

// audienceOf returns the PEs of a roll, in order, which are valid until the next call.
func (s *Service) audienceOf(roll []reduction.Attendee) ([]int32, *sched.Audience) {
	last, pes := &s.announced, s.somePEs[:0]
	for _, member := range roll {
		pes = append(pes, member.PE)
	}
	s.somePEs = sortedSet(pes)
	if !slices.Equal(s.somePEs, last.pes) {
		last.pes = append(last.pes[:0], s.somePEs...)
		last.audience = s.onlyTo(last.pes, -1)
	}
	return last.pes, last.audience
}

// onlyTo returns the audience of some PEs, but for one.
func (s *Service) onlyTo(pes []int32, but int32) *sched.Audience {
	return s.s.Node().OnlyTo(func(yield func(int) bool) {
		for _, pe := range pes {
			if pe != but && !yield(int(pe)) {
				return
			}
		}
	})
}

func sortedSet(pes []int32) []int32 {
	slices.Sort(pes)
	return slices.Compact(pes)
}

func (s *Service) onOutcome(m message.Message) {
	h, rest := raw.Open[outcome](m.Body)
	nameBytes, rest := message.CutPart(rest, int(h.Names)*raw.SizeOf[uint64]())
	roster, result := message.CutPart(rest, int(h.Roster)*raw.SizeOf[int32]())
	names := raw.Elements[uint64](nameBytes)
	here := s.endMeetings(names)
	first := here.calls[0]
	var t *team
	if h.Stands || first.ByTeam {
		t = s.team(names[0])
		t.form(raw.Elements[int32](roster), first.ListsRanks())
	}
	if first.ByTeam {
		t.calls = append(t.calls[:0], here.calls...)
		t.enter(false)
		first.leads = t
	}
	if h.Stands {
		t.stand(here.calls)
	}
	if first.leads != nil {
		first.c.Wake(nil)
	} else {
		for _, k := range here.calls {
			k.c.Wake(result)
		}
	}
	if cap(here.calls) <= kept {
		clear(here.calls)
		here.calls = here.calls[:0]
		s.spareMeetings.Keep(here, kept)
	}
}

// endMeetings returns the calls here that know a round by one of some names. There is at least one.
func (s *Service) endMeetings(names []uint64) (all *meeting) {
	for _, name := range names {
		m := s.polled[name]
		delete(s.polled, name)
		if all == nil {
			all = m
		} else if m != nil {
			all.calls = append(all.calls, m.calls...)
		}
	}
	return all
}
