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

// contribution starts the message that takes one to its index's home. The reducer's spec and the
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
	stream := reduction.Stream{Section: over.Number, Tag: tag}
	next := s.counts.Make(ch).next(stream, s.pe.Origin())
	who := member{reduction.Round{ID: ch.ID, Stream: stream, N: *next}, ch.Key}
	*next++
	if spec.To.Entry == ident.ModeWaiters {
		mapx.Put(&s.waiters, who, c)
	}
	home := ch.Collection().Home(ch.Key)
	if n := s.nodes[over.Number]; home == s.pe.ID() && n != nil && n.Number != 0 {
		s.add(n, who, spec, value)
		return
	}
	ch.Collection().Flights().Sent(1)
	op := spec.Op.Spec()
	envelope := s.control(home, labelContribution)
	envelope.Priority = message.Toward(spec.To.Priority)
	message.Send(s.pe.Port(), envelope, contribution{who, spec.To, spec.Op.ID(), int64(len(op))}, op, value)
}

func (s *Service) onContribution(m message.Message) {
	h, rest := raw.Open[contribution](m.Body)
	n := s.ready(h.ID, h.Stream.Section, m)
	if n != nil {
		n.array.Flights().Arrived()
		op, value := message.CutPart(rest, int(h.SpecBytes))
		s.add(n, h.member, reduction.Spec{Op: s.pe.Combiner().Op(h.Op, op), To: h.To}, value)
	}
}

// add takes a contribution, at its index's home.
func (s *Service) add(n *node, who member, spec reduction.Spec, value []byte) {
	i, ok := slices.BinarySearch(n.keys, who.Key)
	if !ok {
		s.pe.Sched().Abortf("%s contributed over a Section that it is not in", n.array.Name(ident.Ref{ID: n.Array, Key: who.Key}))
	}
	n.reductions.Add(who.Round, spec, n.ranks[i], reduce.Units(1), value)
}

func (s *Service) onPartial(m message.Message) {
	round := reduction.RoundOf(m)
	n := s.ready(round.ID, round.Stream.Section, m)
	if n != nil {
		n.reductions.Receive(m)
	}
}

func (s *Service) deliverResult(round reduction.Round, to ident.Callback, result []byte) {
	if to.Entry != ident.ModeWaiters {
		s.pe.Fire(to, result)
		return
	}
	s.Multicast(ident.Section{Array: round.ID, Number: round.Stream.Section}, s.allreduced, slices.Concat(raw.BytesOf(&round), result), 0)
}

// wakeMember gives the result of an Allreduce to the method that waits for it, after this one.
func (s *Service) wakeMember(c *object.Context, arg []byte) {
	round, result := raw.Open[reduction.Round](arg)
	who, kept := member{round, c.Chare().Key}, bytes.Clone(result)
	if waiter := s.waiters[who]; waiter != nil {
		delete(s.waiters, who)
		s.pe.Sched().Defer(sched.Func(func() { waiter.Wake(kept) }))
	}
}
