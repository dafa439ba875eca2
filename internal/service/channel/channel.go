// Package channel is ordered, two-way streams of values between two chares.
//
// Each end numbers the values that it sends, and buffers those that come until their turn.
// The numbers and the buffer move with the chare. When an element is destroyed they stay at its
// index, for the next one there. close.go has how a channel ends.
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
	notify  *object.Entry
	kind    message.Kind
	wires   freelist.Bytes // of values that have been received

	backlogs []*backlog // some of which may have been sent since
}

// header comes before a value on its way.
type header struct {
	From    ident.Ref
	Tag     int64
	N, Type uint64
}

// New adds the service to a PE.
func New(pe *object.PE, kind message.Kind) *Service {
	s := &Service{pe: pe, kind: kind}
	s.streams = object.AddPart[streams](pe, part{s})
	s.deliver = pe.AddBuiltin(object.Builtin{Name: "Channel.Send", Run: s.buffer, Save: saveMessage, Load: loadMessage})
	s.notify = pe.AddBuiltin(object.Builtin{Name: "Channel.Close", Run: s.onNotice, Expendable: true, Absent: s.onNoticeForAbsent, Save: saveNotice, Load: loadNotice})
	pe.Port().Handle(kind, s.onNoticeForLostMember)
	pe.AddHooks(object.Hooks{Report: s.report, Fault: s.fault})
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
	c.RefuseRoutine("cannot open a Channel")
	switch {
	case c.IsBody():
		s.pe.Sched().Abortf("a Channel joins two chares, and %v is not one", c)
	case peer.ID == 0:
		s.pe.Sched().Abort(ident.ErrZero("Proxy"))
	}
	if all := s.streams.Of(c.Chare()); all != nil && all.anyClosed {
		all.reopen(streamName{peer, int64(tag)})
	}
	return End{c.Chare().Ref, peer, int64(tag)}
}

// stream returns ch's end of a channel, and makes it if need be.
func (s *Service) stream(ch *object.Chare, peer ident.Ref, tag int64) *stream {
	all := s.streams.Make(ch)
	st := all.find(peer, tag)
	if st == nil {
		st = s.newStream(all, streamName{peer, tag})
	}
	return st
}

func (s *Service) newStream(all *streams, name streamName) *stream {
	st := &stream{Peer: name.Peer, Tag: name.Tag, Sent: s.pe.Origin(), Received: s.pe.Origin()}
	if all.freed.streamName == name {
		all.freed.revive(st)
	}
	all.add(st)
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
	st := s.stream(c.Chare(), end.Peer, end.Tag)
	if st.Closed {
		s.pe.Sched().Abortf("%s was used after Close; once both ends have closed, NewChannel can make it again", s.describe(st))
	}
	return st
}

// Send sends a copy of *v.
func Send[V any](s *Service, c *object.Context, end *End, v *V) {
	st := s.own(c, end)
	plan := planOf[V](st)
	if st.Unanswered {
		s.keepBack(c.Chare(), st, outgoing{value: value{plan.Hash, object.EncodeToKeep(c, plan, v, &s.wires)}})
		return
	}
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
	if st.Unmatched > 0 {
		s.abortUnread(ch, st)
	}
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
		s.pe.WakeSoon(st.waiters.At(0))
	}
}

// Recv waits for the next value, and sets the zero *v to it. Methods that wait get values in the order in
// which they asked.
func Recv[V any](s *Service, c *object.Context, end *End, v *V) {
	c.MayWait("Channel.Recv")
	st := s.own(c, end)
	if st.ready.Len() == 0 || st.waiters.Len() > 0 {
		s.enqueue(c, st)
		c.Suspend()
		st.waiters.PopFront()
	}
	next, plan := s.take(c, st), planOf[V](st)
	if next.Type != plan.Hash {
		object.Decode(c, plan, s.convert(next, end, plan), v, false)
		return
	}
	keeps := plan.Short() != nil // its one slice is nearly all of the copy that was made on arrival
	object.Decode(c, plan, next.Wire, v, keeps)
	if !keeps {
		s.wires.Put(next.Wire)
	}
}

// RecvInto is Recv for a *v whose slices have memory to reuse.
func RecvInto[V any](s *Service, c *object.Context, end *End, v *V) {
	c.MayWait("Channel.RecvInto")
	if v == nil {
		s.pe.Sched().Abortf("RecvInto was given a nil pointer")
	}
	st := s.own(c, end)
	if st.ready.Len() == 0 || st.waiters.Len() > 0 {
		s.enqueue(c, st)
		c.Suspend()
		st.waiters.PopFront()
	}
	next, plan := s.take(c, st), planOf[V](st)
	if next.Type != plan.Hash {
		next.Wire = s.convert(next, end, plan)
	}
	if err := codec.DecodeInto(plan, next.Wire, v); err != nil {
		s.pe.Sched().Abortf("a %v cannot be received: %w", plan.Type, err)
	}
	s.wires.Put(next.Wire)
}

// enqueue makes c the last of the methods that wait for a value.
func (s *Service) enqueue(c *object.Context, st *stream) {
	st.waiters.PushBack(c)
	c.WillWait("a Channel")
	if st.PeerClosed {
		s.checkWaiters(st)
	}
}

// take removes the next value, which has come.
func (s *Service) take(c *object.Context, st *stream) value {
	st.Received++
	next := st.ready.PopFront()
	if st.ready.Len() > 0 {
		s.wakeFirst(st)
	}
	if st.PeerGone {
		s.freeIfOver(c.Chare(), st)
	}
	return next
}

// convert returns the wire form of a value that does not have the hash of plan.
func (s *Service) convert(v value, end *End, plan *codec.Plan) []byte {
	if v.Type == portable {
		return s.fromPortable(v.Wire, plan)
	}
	return s.fromOldWire(v, end, plan)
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
