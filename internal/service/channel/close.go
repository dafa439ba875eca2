package channel

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

// An end that closes tells its peer how many values it has sent. The peer answers once it has closed
// too, and has seen that it read them all. An end that has both answered and been answered is as
// new, and is freed.
//
// The program may use the tag again as soon as both have closed, while those notices are on their
// way. So an unanswered end keeps back what it sends (backlog.go), and no message of a channel's next
// life can meet one of its last.
//
// A chare that ends with no heir tells its peers that it is gone, so that they too can free their ends.

// notice is the argument of a message about a channel's end.
type notice struct {
	From ident.Ref
	Tag  int64
	Last uint64 // the number after the sender's last value, with closes or counted
	Says news
}

// news is what a notice says. Checkpoints hold these numbers.
type news uint64

const (
	closes   news = 1 << iota
	answers       // the receiver's notice that it closes
	gone          // the sender has been destroyed, and has no heir
	counted       // with gone: it had not closed, so no other notice has its Last
	bounced       // the receiver's notice has found no chare, and never will
	ofAnswer      // with bounced: that notice was an answer
)

// Close ends the running chare's use of a channel.
func (s *Service) Close(c *object.Context, end *End) {
	ch, st := c.Chare(), s.own(c, end)
	if st.hasValues() {
		s.abortUnread(ch, st)
	}
	if st.waiters.Len() > 0 {
		s.pe.Sched().Abortf("%s was closed while %v waits on it", s.describe(st), st.waiters.At(0))
	}
	st.Closed = true
	st.Unmatched++
	s.streams.Of(ch).anyClosed = true
	says := s.match(ch, st)
	if st.Unanswered {
		s.keepBack(ch, st, outgoing{closes: true})
	} else {
		says |= closes
	}
	s.tell(ch, st, says)
	s.freeIfOver(ch, st)
}

// reopen lets the program use an end again, if it has closed it.
func (all *streams) reopen(name streamName) {
	if st := all.find(name.Peer, name.Tag); st != nil {
		st.Closed = false
	}
	if all.freed.streamName == name && all.freed.Closed {
		all.freed = epitaph{}
	}
}

// revive gives a new end what is remembered of the last one with its name.
func (e *epitaph) revive(st *stream) {
	st.Closed, st.PeerClosed, st.PeerGone = e.Closed, e.PeerClosed, e.PeerGone
	if e.PeerGone {
		st.KnowsLast, st.Last = true, st.Received
	}
	if e.PeerGone && e.Closed {
		st.Unmatched = 1 // no value can be of a next life
	}
	*e = epitaph{}
}

// match pairs this end's oldest closing with the peer's, if both have happened. It returns what the
// peer must be told.
func (s *Service) match(ch *object.Chare, st *stream) news {
	if st.Unmatched == 0 || !st.KnowsLast {
		return 0
	}
	if st.Last != st.Received {
		s.abortUnread(ch, st)
	}
	if st.PeerGone {
		return 0
	}
	st.Unmatched--
	st.PeerClosed, st.KnowsLast, st.Last = false, false, 0
	st.Received = s.pe.Origin()
	return answers
}

// tell sends the peer a notice, if it says anything and the peer may hear it.
func (s *Service) tell(ch *object.Chare, st *stream, says news) {
	if says == 0 || st.PeerGone {
		return
	}
	s.send(st.Peer, notice{ch.Ref, st.Tag, st.Sent, says})
	if says&closes != 0 {
		st.Unanswered = true
		st.Sent = s.pe.Origin()
	}
}

func (s *Service) send(to ident.Ref, n notice) {
	if to.InGroup() {
		if group := s.pe.Collection(to.ID); group != nil && to.Key >= group.Size() {
			keeper := group.Home(to.Key % group.Size())
			message.Send(s.pe.Port(), message.Envelope{To: keeper, Kind: s.kind}, to, raw.BytesOf(&n))
			return
		}
	}
	s.pe.SendWire(to, s.notify, raw.BytesOf(&n), nil)
}

func (s *Service) onNotice(c *object.Context, arg []byte) {
	ch, n := c.Chare(), raw.Load[notice](arg)
	st := s.find(ch, n)
	if st == nil && !s.needsEnd(n) {
		return
	}
	if st == nil {
		st = s.newStream(s.streams.Make(ch), streamName{n.From, n.Tag})
	}
	s.heed(ch, st, n)
}

// find returns the end that a notice is for, or nil.
func (s *Service) find(ch *object.Chare, n notice) *stream {
	if all := s.streams.Of(ch); all != nil {
		return all.find(n.From, n.Tag)
	}
	return nil
}

// needsEnd reports whether a notice is of use to an end that has yet to be made.
func (s *Service) needsEnd(n notice) bool {
	if n.Says&counted != 0 {
		return n.Last != s.pe.Origin()
	}
	return n.Says&(closes|gone) != 0
}

func (s *Service) heed(ch *object.Chare, st *stream, n notice) {
	st.note(n, s.pe.Origin())
	s.tell(ch, st, s.match(ch, st))
	if st.PeerClosed {
		s.checkWaiters(st)
	}
	if n.Says&answers != 0 || st.PeerGone {
		st.Unanswered = false
		s.sendBacklog(ch, st)
	}
	s.freeIfOver(ch, st)
}

// note records what a notice says of the peer.
func (st *stream) note(n notice, origin uint64) {
	if n.Says&(closes|counted) != 0 {
		st.KnowsLast, st.Last = true, n.Last
	}
	st.PeerClosed = st.PeerClosed || n.Says&closes != 0
	st.PeerGone = st.PeerGone || n.Says&gone != 0
	// The bounce of a closing says nothing once the peer has been heard from: its own may be on its way.
	unheard := st.Unmatched > 0 && !st.PeerGone
	st.Bounced = st.Bounced || n.Says&bounced != 0 && (unheard || n.Says&ofAnswer != 0)
	if !st.Bounced || st.KnowsLast || st.Received != origin {
		return
	}
	// A peer that had an end says itself that it is gone, and one that was never heard from may have had none.
	if st.Unmatched > 0 || st.PeerGone {
		st.PeerGone = true
		st.KnowsLast, st.Last = true, origin
	}
}

// onNoticeForAbsent takes a notice for a chare that has been destroyed or is not born yet, on the PE that has
// what it left. coll is nil if no chare can have that name again. It reports false if the notice must wait for one.
func (s *Service) onNoticeForAbsent(to ident.Ref, coll *object.Collection, arg []byte) (done bool) {
	n := raw.Load[notice](arg)
	if coll != nil && s.noteInRemains(to.Key, coll, n) {
		return true
	}
	if coll != nil && n.Says&answers == 0 { // an end that awaits an answer is lost only with its collection
		return !s.needsEnd(n)
	}
	switch {
	case n.Says&answers != 0:
		s.send(n.From, notice{From: to, Tag: n.Tag, Says: bounced | ofAnswer})
	case n.Says&closes != 0:
		s.send(n.From, notice{From: to, Tag: n.Tag, Says: bounced})
	}
	return true
}

// noteInRemains gives a notice to the end that an absent element has left, and reports whether there is one.
func (s *Service) noteInRemains(key uint64, coll *object.Collection, n notice) (done bool) {
	// An end that has had no value needs no element to close, and none may ever come.
	bare := coll.ID.Class() == ident.ClassArray && n.Says&answers == 0 && s.needsEnd(n) && n.Last == s.pe.Origin()
	if bare {
		coll.KeepRemains(key)
	}
	coll.EditRemains(key, func(left *object.Chare) (emptied bool) {
		st := s.find(left, n)
		if st == nil && bare {
			st = s.newStream(s.streams.Make(left), streamName{n.From, n.Tag})
		}
		done = st != nil && (st.Unanswered || n.Says&answers == 0)
		if done {
			s.heed(left, st, n)
		}
		return done && len(s.streams.Of(left).list) == 0
	})
	return done
}

// onNoticeForLostMember takes a notice for a member that its group has lost in a restart.
func (s *Service) onNoticeForLostMember(m message.Message) {
	to, arg := raw.Open[ident.Ref](m.Body)
	if group := s.pe.Collection(to.ID); !s.onNoticeForAbsent(to, group, arg) {
		s.onNoticeForAbsent(to, nil, arg)
	}
}

// abandon ends an end whose chare has no heir.
func (s *Service) abandon(ch *object.Chare, st *stream) {
	origin := s.pe.Origin()
	switch unused := !st.Closed && st.Unmatched == 0 && st.Sent == origin && st.awaited() == origin && len(st.Early) == 0; {
	case unused && ch.Gone() && (st.PeerClosed || st.PeerGone): // these remains only stand for notices that found no element
		s.tell(ch, st, bounced)
	case st.hasValues() || st.KnowsLast && st.Last != st.Received:
		s.pe.Sched().Abortf("%v was destroyed before it received every value of its channels: one is left on %s", ch, s.describe(st))
	case st.backlog != nil:
		s.pe.Sched().Abortf("%v was destroyed before the other end of %s had closed, though it had used the tag again", ch, s.describe(st))
	case st.Peer.ID == ch.ID && !ch.IsSingle() && st.Unmatched == 0: // the peer ends too, and waits for no answer
	case !st.Unanswered:
		s.tell(ch, st, gone|counted)
	case st.Unmatched > 0:
		s.tell(ch, st, gone)
	}
}

// freeIfOver removes an end of which nothing more is expected.
func (s *Service) freeIfOver(ch *object.Chare, st *stream) {
	if st.hasValues() || st.waiters.Len() > 0 || !s.isOver(st) {
		return
	}
	all := s.streams.Of(ch)
	all.remove(st)
	if st.Closed || st.PeerClosed {
		all.freed = epitaph{st.name(), st.Closed, st.PeerClosed, st.PeerGone}
	}
}

func (s *Service) isOver(st *stream) bool {
	origin := s.pe.Origin()
	if !st.PeerGone {
		return st.ChannelClosing == saved.ChannelClosing{Closed: st.Closed, Bounced: st.Bounced} && st.Sent == origin && st.Received == origin
	}
	// Nothing may stay of a destroyed collection. After a single chare's Close, a Recv too many must still abort.
	awaitsClose := st.Peer.IsSingle() && st.PeerClosed && st.Unmatched == 0 && st.Last != origin
	return st.KnowsLast && st.Last == st.Received && !awaitsClose
}

// checkWaiters aborts if more methods wait than the peer, which has closed, has sent values for.
func (s *Service) checkWaiters(st *stream) {
	if left := st.Last - st.Received; uint64(st.waiters.Len()) > left {
		s.pe.Sched().Abortf("%v waits for a value on %s, but the other end has closed, and sent no more", st.waiters.At(int(left)), s.describe(st))
	}
}

func (s *Service) abortUnread(ch *object.Chare, st *stream) {
	s.pe.Sched().Abortf("%v closed %s, but a value that was sent on it was never read", ch, s.describe(st))
}
