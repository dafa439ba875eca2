// Package channel is ordered, two-way streams of values between two chares.
//
// Each end numbers the values that it sends, and buffers those that come until their turn.
// The numbers and the buffer move with the chare. When an element is destroyed they stay at its
// index, for the next one there.
package channel

import (
	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// End is one chare's name for a channel. Checkpoints hold it, so its fields are fixed.
type End struct {
	Owner, Peer ident.Ref
	Tag         int64
}

// Service is the channels of one PE's chares.
type Service struct {
	pe      *object.PE
	streams object.Attachment[streams]
	deliver *object.Entry
	wires   freelist.Bytes // of values that have been received
}

// header comes before a value on its way.
type header struct {
	From    ident.Ref
	Tag     int64
	N, Type uint64
}

// New adds the service to a PE.
func New(pe *object.PE) *Service {
	s := &Service{pe: pe}
	s.streams = object.AddPart[streams](pe, part{s})
	s.deliver = pe.AddBuiltin(object.Builtin{Name: "Channel.Send", Run: s.buffer, Save: saveMessage, Load: loadMessage})
	pe.Sched().AddKeeper(s.listBuffered)
	return s
}

// listBuffered is the [sched.Keeper] of the values that wait for Recv.
func (s *Service) listBuffered(visit func(h sched.Header, bytes int)) {
	for ch := range s.pe.Chares {
		all := s.streams.Of(ch)
		if all == nil {
			continue
		}
		for _, st := range all.list {
			for _, v := range st.values {
				visit(sched.Head(message.FirstEntryKind, s.deliver.Label()), raw.SizeOf[header]()+len(v.Wire))
			}
		}
	}
}

// Open returns the running chare's end of a channel.
func (s *Service) Open(c *object.Context, peer ident.Ref, tag int) End {
	switch {
	case c.IsBody():
		s.pe.Sched().Abortf("a Channel joins two chares, and the body is not one")
	case peer.ID == 0:
		s.pe.Sched().Abort(ident.ErrZero("Proxy"))
	}
	return End{c.Chare().Ref, peer, int64(tag)}
}

// stream returns ch's end of a channel, and makes it if need be.
func (s *Service) stream(ch *object.Chare, peer ident.Ref, tag int64) *stream {
	all := s.streams.Make(ch)
	st := all.find(peer, tag)
	if st == nil {
		st = &stream{Peer: peer, Tag: tag, Sent: s.pe.Origin(), Received: s.pe.Origin()}
		all.add(st)
	}
	return st
}

func planOf[V any](st *stream) *codec.Plan {
	if st.plan == nil || st.planKey != registry.TypeKey[V]() {
		st.plan, st.planKey = codec.For[V](), registry.TypeKey[V]()
	}
	return st.plan
}

func (s *Service) own(c *object.Context, end *End) *stream {
	switch {
	case end.Owner.ID == 0:
		s.pe.Sched().Abort(ident.ErrZero("Channel"))
	case end.Owner != c.Chare().Ref:
		s.pe.Sched().Abortf("a Channel can be used only by the chare that made it")
	}
	return s.stream(c.Chare(), end.Peer, end.Tag)
}

// Send sends a copy of *v.
func Send[V any](s *Service, c *object.Context, end *End, v *V) {
	st := s.own(c, end)
	plan := planOf[V](st)
	h := header{end.Owner, end.Tag, st.Sent, plan.Hash}
	st.Sent++
	if peer := c.Beside(end.Peer); peer != nil {
		s.accept(peer, &h, object.EncodeToKeep(c, plan, v, &s.wires))
	} else {
		object.Send(c, end.Peer, s.deliver, plan, v, &object.Manner{Prefix: raw.BytesOf(&h)})
	}
}

// buffer takes a value that has reached its chare.
func (s *Service) buffer(c *object.Context, arg []byte) {
	s.accept(c.Chare(), raw.View[header](arg), s.wires.Clone(arg[raw.SizeOf[header]():]))
}

// accept puts a value in its stream, which keeps wire.
func (s *Service) accept(ch *object.Chare, h *header, wire []byte) {
	st := s.stream(ch, h.From, h.Tag)
	if !st.add(h.N, value{h.Type, wire}) {
		s.pe.Sched().Abortf("the other end of the Channel with tag %d has lost its place: a checkpoint of format 1 was taken while its group was smaller", h.Tag)
	}
	s.pe.Sched().NoteKept(raw.SizeOf[header]() + len(wire))
	if h.N == st.Received {
		s.wakeFirst(st)
	}
}

func (s *Service) wakeFirst(st *stream) {
	if st.waiters.Len() > 0 {
		s.pe.Sched().Defer(st.waiters.At(0).Waker())
	}
}

// Recv waits for the next value, and sets the zero *v to it. Methods that wait get values in the
// order in which they asked.
func Recv[V any](s *Service, c *object.Context, end *End, v *V) {
	c.MayWait("Channel.Recv")
	st := s.own(c, end)
	if st.ready.Len() == 0 || st.waiters.Len() > 0 {
		st.waiters.PushBack(c)
		c.WillWait("a Channel")
		c.Suspend()
		st.waiters.PopFront()
	}
	st.Received++
	next, plan := st.ready.PopFront(), planOf[V](st)
	if st.ready.Len() > 0 {
		s.wakeFirst(st)
	}
	switch next.Type {
	case plan.Hash:
		keeps := plan.Short() != nil // its one slice is nearly all of the copy that was made on arrival
		object.Decode(c, plan, next.Wire, v, keeps)
		if !keeps {
			s.wires.Put(next.Wire)
		}
	case portable:
		object.Decode(c, plan, s.fromPortable(next.Wire, plan), v, false)
	default:
		object.Decode(c, plan, s.fromOldWire(next, end, plan), v, false)
	}
}

// fromOldWire is for a value of another hash, which a checkpoint of format 1 may explain.
func (s *Service) fromOldWire(v value, end *End, plan *codec.Plan) []byte {
	wire, sameType, err := codec.FromOldWire(plan, v.Type, v.Wire)
	if !sameType {
		s.pe.Sched().Abortf("the ends of the Channel with tag %d disagree: this one receives %v, and the other sent another type", end.Tag, plan.Type)
	}
	if err != nil {
		s.pe.Sched().Abortf("a value that a Channel held before the restart cannot be received: %w", err)
	}
	return wire
}

func (s *Service) fromPortable(saved []byte, plan *codec.Plan) []byte {
	wire, err := codec.FromPortable(plan, saved)
	if err != nil {
		s.pe.Sched().Abortf("a value that a Channel held before the restart cannot be received: %w", err)
	}
	return wire
}
