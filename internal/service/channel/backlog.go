package channel

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// backlog is what an end has sent on a tag that it uses again, while its last closing is unanswered.
// If the peer has closed, as it must have, that answer is on its way. So the chare can stay where it is
// meanwhile, and a backlog in a quiescent job is a mistake.
type backlog struct {
	items deque.Deque[outgoing]

	// For the PE that listed it. A node group's member may be running on another.
	owner ident.Ref
	name  streamName
	sent  atomic.Bool
}

// outgoing is a value, or else a Close.
type outgoing struct {
	value
	closes bool
	token  []byte // of its Finish, in wire form, since a node group's member may send it from another PE
}

func (s *Service) keepBack(ch *object.Chare, st *stream, item outgoing) {
	if st.backlog == nil {
		st.backlog = &backlog{owner: ch.Ref, name: st.name()}
		if len(s.backlogs) == cap(s.backlogs) {
			s.forgetSentBacklogs()
			s.backlogs = slices.Grow(s.backlogs, len(s.backlogs))
		}
		s.backlogs = append(s.backlogs, st.backlog)
		ch.Pin()
	}
	item.token = s.pe.Sched().NewToken().Append(nil)
	st.backlog.items.PushBack(item)
}

// sendBacklog sends what it may. It is called in a builtin, so the chare's follow-up comes next.
func (s *Service) sendBacklog(ch *object.Chare, st *stream) {
	b := st.backlog
	if b == nil {
		return
	}
	for b.items.Len() > 0 && !st.Unanswered {
		item := b.items.PopFront()
		token, _ := s.pe.Sched().OpenToken(item.token)
		s.pe.Sched().Within(token, func() { s.sendKept(ch, st, item) })
	}
	if b.items.Len() > 0 {
		return
	}
	st.backlog = nil
	b.sent.Store(true)
	ch.Unpin()
}

func (s *Service) sendKept(ch *object.Chare, st *stream, item outgoing) {
	if item.closes {
		s.tell(ch, st, closes)
		return
	}
	h := header{ch.Ref, st.Tag, st.Sent, item.Type}
	st.Sent++
	s.pe.SendWire(st.Peer, s.deliver, item.Wire, &object.Manner{Prefix: raw.BytesOf(&h)})
	s.wires.Put(item.Wire)
}

func (s *Service) forgetSentBacklogs() {
	s.backlogs = slices.DeleteFunc(s.backlogs, func(b *backlog) bool { return b.sent.Load() })
}

// fault is the [object.Hooks] Fault.
func (s *Service) fault() string {
	s.forgetSentBacklogs()
	if len(s.backlogs) == 0 {
		return ""
	}
	b := s.backlogs[0]
	return fmt.Sprintf("%s closed its Channel with %s and used its tag, %d, again, but the other end has not closed", s.nameOf(b.owner), s.nameOf(b.name.Peer), b.name.Tag)
}
