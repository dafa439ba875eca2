package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// member is one index's part in one reduction.
type member struct {
	reduction.Round
	Ref ident.Ref
}

// contribution starts the message that takes one to another PE. The reducer's spec and the
// value follow.
type contribution struct {
	member
	To            ident.Callback
	Op            uint64
	PE, SpecBytes int32
}

// Contribute is [object.Context.Contribute] over a section.
func (s *Service) Contribute(c *object.Context, over ident.Section, spec reduction.Spec, tag int64, value []byte) {
	c.CheckContribution(spec)
	s.Add(s.TakeRound(c.Chare(), over, tag), c.Chare().Ref, spec, value)
}

// TakeRound is like [object.Chare.TakeRound], over a section.
func (s *Service) TakeRound(ch *object.Chare, over ident.Section, tag int64) reduction.Round {
	s.checkCollection(ch, over)
	return s.counts.Make(ch).of(over.Number).Take(over.Array, reduction.Stream{Section: over.Number, Tag: tag}, s.pe.Origin())
}

func (s *Service) checkCollection(ch *object.Chare, over ident.Section) {
	if over.Array != ch.ID && over.Array != ident.Mixed {
		s.pe.Sched().Abortf("the Section given to Over is of another %v", over.Array.Class())
	}
}

// NextRound is [object.Chare.NextRound] for a section's reductions without a tag.
func (s *Service) NextRound(ch *object.Chare, over ident.Section) uint64 {
	return s.counts.Of(ch).find(over.Number).Peek(reduction.Stream{Section: over.Number}, s.pe.Origin())
}

// Add takes a contribution to the branch that serves its index. That is here, or else most likely
// at the index's home.
func (s *Service) Add(round reduction.Round, who ident.Ref, spec reduction.Spec, value []byte) {
	sec := s.find(ident.Section{Array: round.ID, Number: round.Stream.SectionNumber()})
	s.pe.Combiner().NoteBegun(round)
	if rank, ok := sec.serves(who); ok {
		sec.reductions.Add(round, spec, rank, reduce.Units(1), value)
		return
	}
	array, op := s.pe.Collection(who.ID), spec.Op.Spec()
	if isCounted(round) {
		array.Flights().Sent(1)
	}
	envelope := s.control(array.Home(who.Key), labelContribution)
	envelope.Priority = message.Toward(spec.To.Priority)
	message.Send(s.pe.Port(), envelope, contribution{member{round, who}, spec.To, spec.Op.ID(), int32(s.pe.ID()), int32(len(op))}, op, value)
}

// serves returns the rank of an index, if this PE serves it. sec may be nil.
func (sec *section) serves(who ident.Ref) (rank uint64, ok bool) {
	if sec == nil || len(sec.branches) == 0 {
		return 0, false
	}
	return sec.newest().rankOf(who)
}

// placeOrPassOn returns the rank of the index that m is from, if it is served here or this is the root. Otherwise it sees to m.
func (sec *section) placeOrPassOn(who ident.Ref, m message.Message, deed string) (rank uint64, ok bool) {
	if rank, ok := sec.serves(who); ok {
		return rank, true
	}
	if !sec.atRoot(m) {
		return 0, false
	}
	sec.root.refuseIfLost(sec.s)
	rank, ok = sec.root.rankOf(who)
	if !ok {
		sec.s.pe.Sched().Abortf("%s %s a Section that it is not in", sec.s.name(who), deed)
	}
	return rank, true
}

func (sec *section) onContribution(m message.Message) {
	h, rest := raw.Open[contribution](m.Body)
	rank, ok := sec.placeOrPassOn(h.Ref, m, "contributed over")
	if !ok {
		return
	}
	if array := sec.collectionOf(h.Ref); array != nil && isCounted(h.Round) {
		array.Flights().Arrived()
	}
	op, value := message.CutPart(rest, int(h.SpecBytes))
	spec := reduction.Spec{Op: sec.s.pe.Combiner().Op(h.Op, op), To: h.To}
	sec.reductions.AddFrom(int(h.PE), h.Round, spec, rank, reduce.Units(1), value)
	sec.freeIfDue()
}

func (sec *section) onPartial(m message.Message) {
	if len(sec.branches) > 0 || sec.atRoot(m) {
		sec.reductions.Receive(m)
		sec.freeIfDue()
	}
}

// startReductions readies a part that is about to get its first branch, or the root.
func (sec *section) startReductions(f facts) {
	if sec.root != nil || len(sec.branches) > 0 {
		return
	}
	sec.facts = f
	s, typ := sec.s, sec.memberType()
	sec.reductions.Start(reduction.Config{
		Combiner: s.pe.Combiner(), ID: sec.Array, Section: sec.Number, TypeName: typ.Name, State: typ.Plan, First: s.pe.Origin(),
		Up: s.control(s.Root(sec.Section), labelPartial), Deliver: sec.deliverResult, Flying: sec.countFlight, Resumed: sec.resumeSoon,
		Retire: func(r *reduction.Retirement) { sec.announce(&errand{Retire: r}) },
	})
}

func (sec *section) deliverResult(o reduction.Outcome) {
	pe := sec.s.pe
	if !o.Waits() {
		pe.Fire(o.To, o.Result)
		return
	}
	roams := pe.Shares(sec.Array) || slices.ContainsFunc(sec.Collections, pe.Shares)
	pe.Announce(o, object.Whole{Root: &sec.reductions, Size: uint64(sec.Size), Steady: !roams && !sec.root.freeing})
}

// resumeSoon goes on with what the root puts off while it is bypassed.
func (sec *section) resumeSoon() {
	sec.s.pe.Sched().Defer(sched.Func(func() {
		if r := sec.root; r != nil && sec.s.find(sec.Section) == sec {
			if r.detained && !r.freeing {
				sec.s.pe.Plan(&r.mending)
			}
			sec.freeIfDue()
			sec.tidy()
		}
	}))
}
