package section

import (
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
	if h.From != fromParent {
		if !sec.atRoot(m) {
			return
		}
		aside(s, s.control(int(h.From), labelAtRoot), h)
		h.Tree = sec.root.tree
	}
	if b := sec.branchFor(h.Tree, m); b != nil {
		b.spread(m, arg)
		b.deliver(s.pe.Program().Entry(m.Label), arg, m.Priority)
		b.cutIfDone()
	}
}

// deliver gives a multicast to the members that b serves. Those elsewhere come first, so that
// they need not wait for the methods of those here.
func (b *branch) deliver(e *object.Entry, arg []byte, priority int64) {
	pe, array := b.sec.s.pe, b.sec.array
	send := func(key uint64) {
		pe.SendWire(ident.Ref{ID: array.ID, Key: key}, e, arg, &object.Manner{Priority: priority})
	}
	var here []uint64
	for _, key := range b.Keys {
		if array.Find(key) == nil {
			send(key)
		} else {
			here = append(here, key)
		}
	}
	for _, key := range here {
		pe.Sched().Flush()
		if ch := array.Find(key); ch != nil && !pe.Sched().Outranked(priority) {
			ch.Deliver(e, arg)
		} else {
			send(key)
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
