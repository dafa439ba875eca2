package section

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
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
	Key   uint64
	Tried location.Version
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
	for _, key := range b.Keys {
		b.sec.visit(visit{Key: key}, e)
	}
}

func (sec *section) onVisit(m message.Message) {
	_, rest := raw.Open[header](m.Body)
	v, wire := raw.Open[visit](rest)
	sec.visit(v, new(message.Unpack[errand](sec.s.pe.Port(), wire)))
}

// visit does an errand for an index that is here, or else sends it on its way.
func (sec *section) visit(v visit, e *errand) {
	pe := sec.s.pe
	if ch := sec.array.Find(v.Key); ch != nil {
		sec.perform(e, v.Key, ch)
		return
	}
	switch to, by := sec.array.Whereabouts(v.Key, v.Tried); to {
	case pe.ID():
		sec.performOnRemains(e, v.Key)
	case location.Unknown:
		sec.array.Watch(&object.Watch{Tell: func(uint64, int) { sec.sendVisit(pe.ID(), v, e) }}, v.Key)
	default:
		sec.sendVisit(to, visit{v.Key, by}, e)
	}
}

func (sec *section) sendVisit(to int, v visit, e *errand) {
	port := sec.s.pe.Port()
	aside(sec.s, sec.s.control(to, labelVisit), header{Section: sec.Section}, raw.BytesOf(&v), message.Pack(port, nil, e))
}

func (sec *section) performOnRemains(e *errand, key uint64) {
	if e.Retire != nil && sec.array.Ending() { // only a PE with an element may send what the end waits for
		return
	}
	found := false
	sec.array.EditRemains(key, func(ch *object.Chare) bool {
		found = true
		sec.perform(e, key, ch)
		return e.Forget && sec.s.counts.Of(ch).empty()
	})
	if !found {
		sec.perform(e, key, new(object.Chare))
	}
}

// perform does an errand for an index, whose counts ch has.
func (sec *section) perform(e *errand, key uint64, ch *object.Chare) {
	s := sec.s
	switch {
	case e.Forget:
		s.counts.Of(ch).drop(sec.Number)
	case e.Retire != nil:
		if receipt, ok := e.Retire.Apply(s.counts.Make(ch).of(sec.Number), reduce.Units(1)); ok {
			s.submit(sec.array, member{receipt.Round, key}, receipt.Spec(), receipt.Value())
		}
	}
	for _, round := range e.Inquest {
		if s.counts.Of(ch).find(sec.Number).Peek(round.Stream, s.pe.Origin()) <= round.N {
			found := reduction.Culprits{Round: round}
			found.Add(key)
			message.Send(s.pe.Port(), s.control(s.Root(sec.Section), labelCulprits), found)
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

func (sec *section) onCulprits(m message.Message) {
	sec.reductions.Accuse(raw.Load[reduction.Culprits](m.Body))
}
