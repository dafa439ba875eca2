package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// errand is something to do to the counts of each index, whether an element has them or they are among
// its remains. Unlike a message to the element, it never waits for one to be inserted.
type errand struct {
	Forget  bool                  // the section has been freed
	Retire  *reduction.Retirement // or nil
	Inquest []reduction.Round     // has the index contributed to these?
}

// visit follows the header of a labelVisit. The packed errand follows.
type visit struct {
	Member ident.Ref
	Tried  location.Version
}

// announce has the root start an errand down the tree. It goes by a message, since it may be called
// within the reductions.
func (sec *section) announce(e *errand) {
	s := sec.s
	aside(s, s.control(s.pe.ID(), labelErrand), header{Section: sec.Section, From: int64(s.pe.ID())}, message.Pack(s.pe.Port(), nil, e))
}

func (sec *section) onErrand(m message.Message) {
	h, wire := raw.Open[header](m.Body)
	if h.From != fromParent {
		if !sec.atRoot(m) {
			return
		}
		h.Tree = sec.root.tree
	}
	if b := sec.branchFor(h.Tree, m); b != nil {
		b.spread(m, wire)
		sec.reductions.MembersChanged() // those of two eras meet only at the root
		b.run(new(message.Unpack[errand](sec.s.pe.Port(), wire)))
		b.cutIfDone()
	}
	sec.freeIfDue()
}

// run does an errand for each index that b serves.
func (b *branch) run(e *errand) {
	for _, who := range b.Members {
		b.sec.visit(visit{Member: who}, e)
	}
}

func (sec *section) onVisit(m message.Message) {
	_, rest := raw.Open[header](m.Body)
	if v, wire := raw.Open[visit](rest); sec.s.pe.Known(v.Member.ID, m) != nil {
		sec.visit(v, new(message.Unpack[errand](sec.s.pe.Port(), wire)))
	}
}

// visit does an errand for an index that is here, or else sends it on its way.
func (sec *section) visit(v visit, e *errand) {
	pe, array, key := sec.s.pe, sec.collectionOf(v.Member), v.Member.Key
	if array == nil {
		return
	}
	if pe.Shares(array.ID) { // only a turn reaches that member
		arg := message.Pack(pe.Port(), slices.Concat(raw.BytesOf(&sec.Number), raw.BytesOf(&sec.Array)), e)
		pe.Sched().Aside(func() { pe.SendWire(v.Member, sec.s.errands, arg, nil) })
		return
	}
	if ch := array.Find(key); ch != nil {
		sec.s.perform(e, sec.Section, v.Member, ch)
		return
	}
	switch to, by := array.Whereabouts(key, v.Tried); to {
	case pe.ID():
		sec.performOnRemains(e, array, v.Member)
	case location.Unknown:
		array.Watch(&object.Watch{Tell: func(uint64, int) { sec.sendVisit(pe.ID(), v, e) }}, key)
	default:
		sec.sendVisit(to, visit{v.Member, by}, e)
	}
}

func (sec *section) sendVisit(to int, v visit, e *errand) {
	port := sec.s.pe.Port()
	aside(sec.s, sec.s.control(to, labelVisit), header{Section: sec.Section}, raw.BytesOf(&v), message.Pack(port, nil, e))
}

// runErrand does an errand for a node group's member. With only the section's number, it is a Forget that an
// earlier release has left for an absent element.
func (s *Service) runErrand(c *object.Context, arg []byte) {
	number, rest := raw.Open[uint64](arg)
	if len(rest) == 0 {
		s.counts.Of(c.Chare()).drop(number)
		return
	}
	array, wire := raw.Open[ident.ID](rest)
	s.perform(new(message.Unpack[errand](s.pe.Port(), wire)), ident.Section{Array: array, Number: number}, c.Chare().Ref, c.Chare())
}

func (sec *section) performOnRemains(e *errand, array *object.Collection, who ident.Ref) {
	if e.Retire != nil && array.Ending() { // only a PE with an element may send what the end waits for
		return
	}
	found := false
	array.EditRemains(who.Key, func(ch *object.Chare) bool {
		found = true
		sec.s.perform(e, sec.Section, who, ch)
		return e.Forget && sec.s.counts.Of(ch).empty()
	})
	if !found {
		sec.s.perform(e, sec.Section, who, new(object.Chare))
	}
}

// perform does an errand for an index, whose counts ch has.
func (s *Service) perform(e *errand, id ident.Section, who ident.Ref, ch *object.Chare) {
	switch {
	case e.Forget:
		s.counts.Of(ch).drop(id.Number)
	case e.Retire != nil:
		if receipt, ok := e.Retire.Apply(s.counts.Make(ch).of(id.Number), reduce.Units(1)); ok {
			s.Add(receipt.Round, who, receipt.Spec(), receipt.Value())
		}
	}
	for _, round := range e.Inquest {
		if s.counts.Of(ch).find(id.Number).Peek(round.Stream, s.pe.Origin()) <= round.N {
			message.Send(s.pe.Port(), s.control(s.Root(id), labelCulprit), member{round, who})
		}
	}
}

// inquest finds the members that the unfinished reductions wait for.
func (s *Service) inquest() {
	for sec := range s.all {
		if rounds := sec.reductions.Inquest(); len(rounds) > 0 {
			sec.announce(&errand{Inquest: rounds})
		}
	}
}

func (sec *section) onCulprit(m message.Message) {
	who := raw.Load[member](m.Body)
	found := reduction.Culprits{Round: who.Round}
	place, _ := sec.root.find(who.Ref)
	found.Add(uint64(place))
	sec.reductions.Accuse(found)
}
