package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// Multicast sends an encoded argument to each member of a section.
func (s *Service) Multicast(id ident.Section, e *object.Entry, arg []byte, priority int64) {
	s.check(id)
	if s.toRoot[id.Number] == nil {
		mapx.Put(&s.toRoot, id.Number, new(inFlight))
	}
	s.toRoot[id.Number].n++
	envelope := message.Envelope{To: s.Root(id), Kind: s.multicastKind, Label: e.Label(), Priority: priority}
	message.Send(s.pe.Port(), envelope, header{Section: id, From: int64(s.pe.ID())}, arg)
}

func (sec *section) onMulticast(m message.Message) {
	s := sec.s
	h, arg := raw.Open[header](m.Body)
	if h.From >= 0 {
		if !sec.atRoot(m) {
			return
		}
		sec.root.refuseIfLost(s)
		aside(s, s.control(int(h.From), labelAtRoot), h)
		h.Tree = sec.root.tree
	}
	b := sec.branchFor(h.Tree, m)
	if b == nil {
		return
	}
	switch {
	case h.From == toEveryBranch:
		b.spreads++
	case h.From >= 0 && s.pe.Sched().InPieces(len(arg)) && len(b.children) > 0:
		b.spreadAtOnce(m, arg)
	default:
		b.spread(m, arg)
	}
	b.deliver(s.pe.Program().Entry(m.Label), arg, m.Priority)
	b.cutIfDone()
}

// spreadAtOnce is spread, on the root, for a large argument. That goes to all the other branches by the scheduler's
// multicast, where no process sends it more than once.
func (b *branch) spreadAtOnce(m message.Message, arg []byte) {
	s := b.sec.s
	b.spreads++
	s.pe.Sched().Addressing(s.pe.Sched().Node().OnlyTo(slices.Values(b.sec.root.below)))
	envelope := message.Envelope{To: message.EveryPE, Kind: m.Kind, Label: m.Label, Priority: m.Priority}
	message.Send(s.pe.Port(), envelope, header{b.sec.Section, toEveryBranch, b.tree}, arg)
	s.pe.Sched().Addressing(nil)
}

// deliver gives a multicast to the members that b serves. Those elsewhere come first, so that
// they need not wait for the methods of those here.
func (b *branch) deliver(e *object.Entry, arg []byte, priority int64) {
	pe := b.sec.s.pe
	send := func(who ident.Ref) { pe.SendWire(who, e, arg, &object.Manner{Priority: priority}) }
	var here []ident.Ref
	for _, who := range b.Members {
		if b.sec.findHere(who) == nil {
			send(who)
		} else {
			here = append(here, who)
		}
	}
	for _, who := range here {
		pe.Sched().Flush()
		if ch := b.sec.findHere(who); ch != nil && !pe.Sched().Outranked(priority) {
			ch.Deliver(e, arg)
		} else {
			send(who)
		}
	}
}

// freeing is a call of Free that has yet to follow the multicasts of the PEs from one on, up to End.
type freeing struct {
	ident.Section
	End int64
}

// Free releases a section, after this PE's multicasts to it. A node group's member may have sent its
// own from any PE of the process, so then it visits each.
func (s *Service) Free(c *object.Context, id ident.Section) {
	s.check(id)
	pes := s.pe.Sched().Node().PEs()
	if c.Chare().ID.Class() == ident.ClassNodeGroup {
		first := pes[0].ID()
		message.Send(s.pe.Port(), s.control(first, labelFreeing), freeing{id, int64(first + len(pes))})
		return
	}
	s.followMulticasts(freeing{id, int64(s.pe.ID() + 1)})
}

func (s *Service) followMulticasts(f freeing) {
	switch sent, next := s.toRoot[f.Number], s.pe.ID()+1; {
	case sent != nil:
		sent.then = append(sent.then, s.pe.Sched().Covering(func() { s.followMulticasts(f) }))
	case int64(next) < f.End:
		message.Send(s.pe.Port(), s.control(next, labelFreeing), f)
	default:
		message.Send(s.pe.Port(), s.control(s.Root(f.Section), labelFree), header{Section: f.Section})
	}
}

func (s *Service) onAtRoot(m message.Message) {
	id := headerOf(m)
	sent := s.toRoot[id.Number]
	sent.n--
	if sent.n > 0 {
		return
	}
	delete(s.toRoot, id.Number)
	for _, free := range sent.then {
		free()
	}
}
