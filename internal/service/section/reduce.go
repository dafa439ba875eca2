package section

import (
	"bytes"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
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
	Key uint64
}

// contribution starts the message that takes one to another PE. The reducer's spec and the
// value follow.
type contribution struct {
	member
	To        ident.Callback
	Op        uint64
	SpecBytes int64
}

// Contribute is [object.Context.Contribute] over a section.
func (s *Service) Contribute(c *object.Context, over ident.Section, spec reduction.Spec, tag int64, value []byte) {
	c.CheckContribution(spec)
	ch := c.Chare()
	if over.Array != ch.ID {
		s.pe.Sched().Abortf("the Section given to Over is of another array")
	}
	round := s.counts.Make(ch).of(over.Number).Take(ch.ID, reduction.Stream{Section: over.Number, Tag: tag}, s.pe.Origin())
	who := member{round, ch.Key}
	if spec.To.Entry == ident.ModeWaiters {
		mapx.Put(&s.waiters, who, c)
	}
	s.submit(ch.Collection(), who, spec, value)
}

// submit takes a contribution to the branch that serves its index. That is here, or else most likely
// at the index's home.
func (s *Service) submit(array *object.Collection, who member, spec reduction.Spec, value []byte) {
	sec := s.find(ident.Section{Array: array.ID, Number: who.Stream.SectionNumber()})
	if rank, ok := sec.serves(who.Key); ok {
		sec.add(who, rank, spec, value)
		return
	}
	array.Flights().Sent(1)
	op := spec.Op.Spec()
	envelope := s.control(array.Home(who.Key), labelContribution)
	envelope.Priority = message.Toward(spec.To.Priority)
	message.Send(s.pe.Port(), envelope, contribution{who, spec.To, spec.Op.ID(), int64(len(op))}, op, value)
}

// serves returns the rank of an index, if this PE serves it. sec may be nil.
func (sec *section) serves(key uint64) (rank uint64, ok bool) {
	if sec == nil || len(sec.branches) == 0 {
		return 0, false
	}
	b := sec.newest()
	i, ok := slices.BinarySearch(b.Keys, key)
	if !ok {
		return 0, false
	}
	return b.Ranks[i], true
}

func (sec *section) onContribution(m message.Message) {
	if rank, ok := sec.serves(raw.Load[member](m.Body).Key); ok {
		sec.addSent(m, rank)
		return
	}
	m.Label = labelStray
	sec.onStray(m)
}

func (sec *section) onStray(m message.Message) {
	if !sec.atRoot(m) {
		return
	}
	key := raw.Load[member](m.Body).Key
	i, ok := slices.BinarySearch(sec.root.Keys, key)
	if !ok {
		sec.s.pe.Sched().Abortf("%s contributed over a Section that it is not in", sec.array.Name(ident.Ref{ID: sec.Array, Key: key}))
	}
	sec.addSent(m, sec.root.Ranks[i])
}

func (sec *section) addSent(m message.Message, rank uint64) {
	sec.array.Flights().Arrived()
	h, rest := raw.Open[contribution](m.Body)
	op, value := message.CutPart(rest, int(h.SpecBytes))
	sec.add(h.member, rank, reduction.Spec{Op: sec.s.pe.Combiner().Op(h.Op, op), To: h.To}, value)
	sec.freeIfDue()
}

func (sec *section) add(who member, rank uint64, spec reduction.Spec, value []byte) {
	sec.reductions.Add(who.Round, spec, rank, reduce.Units(1), value)
}

func (sec *section) onPartial(m message.Message) {
	if len(sec.branches) > 0 || sec.atRoot(m) {
		sec.reductions.Receive(m)
		sec.freeIfDue()
	}
}

// startReductions readies a part that is about to get its first branch, or the root.
func (sec *section) startReductions() {
	if sec.root != nil || len(sec.branches) > 0 {
		return
	}
	s, typ := sec.s, sec.array.Type()
	sec.reductions.Start(reduction.Config{
		Combiner: s.pe.Combiner(), ID: sec.Array, Section: sec.Number, TypeName: typ.Name, State: typ.Plan, First: s.pe.Origin(),
		Up: s.control(s.Root(sec.Section), labelPartial), Deliver: s.deliverResult, Flights: sec.array.Flights(),
		Retire: func(r *reduction.Retirement) { sec.announce(&errand{Retire: r}) },
	})
}

func (s *Service) deliverResult(names []reduction.Round, to ident.Callback, result []byte) {
	if to.Entry != ident.ModeWaiters {
		s.pe.Fire(to, result)
		return
	}
	id, n := ident.Section{Array: names[0].ID, Number: names[0].Stream.Section}, int64(len(names))
	s.Multicast(id, s.allreduced, slices.Concat(raw.BytesOf(&n), raw.Bytes(names), result), 0)
}

// wakeMember gives the result of an Allreduce to the method that waits for it, after this one.
func (s *Service) wakeMember(c *object.Context, arg []byte) {
	n, rest := raw.Open[int64](arg)
	names, result := message.CutPart(rest, int(n)*raw.SizeOf[reduction.Round]())
	for _, round := range raw.Elements[reduction.Round](names) {
		who := member{round, c.Chare().Key}
		if waiter := s.waiters[who]; waiter != nil {
			kept := bytes.Clone(result)
			delete(s.waiters, who)
			s.pe.Sched().Defer(sched.Func(func() { waiter.Wake(kept) }))
		}
	}
}
