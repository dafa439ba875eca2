package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The messages for a node group's member wait with it in bundles, so that a stream of them takes the
// process's lock once for many.

// bundleBytes is the most that a bundle of several messages holds.
const bundleBytes = 8 << 10

// bundle is messages end to end, each a letter and then its body.
type bundle struct {
	postage
	letters []byte
}

// postage is what the messages of a bundle share.
type postage struct {
	priority int64
	rank     int64       // its place in the mail: the priority, unless the messages are the runtime's own
	token    sched.Token // each has one like it
}

type letter struct {
	bytes int64
	kind  message.Kind
	label uint16
}

func (b *bundle) add(m message.Message) {
	at, n := len(b.letters), raw.SizeOf[letter]()+message.Padded(len(m.Body))
	b.letters = slices.Grow(b.letters, n)[:at+n]
	raw.Store(b.letters[at:], letter{int64(len(m.Body)), m.Kind, m.Label})
	copy(b.letters[at+raw.SizeOf[letter]():], m.Body)
}

// take removes the first message.
func (b *bundle) take() message.Message {
	l, rest := raw.Open[letter](b.letters)
	b.letters = rest[message.Padded(int(l.bytes)):]
	return message.Message{Kind: l.kind, Label: l.label, Priority: b.priority, Body: rest[:l.bytes:l.bytes], Token: b.token}
}

// post adds the message that is being handled to the member's mail. One from the common inbox gets there
// with the next [PE.postBundle].
func (s *seat) post(m message.Message) {
	pe, open := s.pe, &s.pe.sharing.open
	p := postage{m.Priority, m.Priority, pe.s.NewToken()}
	if pe.program.entries[m.Label].Type == nil {
		p.rank = sched.Ahead // a builtin must not starve
	}
	if pe.sharing.openFor != s || open.postage != p || len(open.letters)+len(m.Body) > bundleBytes {
		pe.postBundle()
	}
	pe.sharing.openFor = s
	open.postage = p
	open.add(m)
	if !pe.sharing.takingIn || p.rank != 0 {
		pe.postBundle()
	}
}

// postBundle adds the bundle that the PE has gathered, if any, to its member's mail.
func (pe *PE) postBundle() {
	s, b := pe.sharing.openFor, pe.sharing.open
	if s == nil {
		return
	}
	pe.sharing.openFor = nil
	pe.sharing.open = bundle{}
	s.mu.Lock()
	if s.ended.Load() {
		s.mu.Unlock()
		s.refuse(b)
		return
	}
	pe.s.Hold()
	pe.s.Node().AddCommonBacklog(len(b.letters))
	s.mail.Push(b.rank, b)
	s.offer()
	s.mu.Unlock()
	pe.s.NoteKept(len(b.letters))
	s.askForTurn()
}

// refuse takes mail that has come for a member which has ended.
func (s *seat) refuse(b bundle) {
	for len(b.letters) > 0 {
		m := b.take()
		s.pe.s.Within(m.Token, func() { s.pe.Undeliverable(s.chare.ID, m) })
	}
}

// unlockAndDeliver runs the first bundle of the mail, and reports whether the turn is over. It then puts
// back what is left.
func (s *seat) unlockAndDeliver() (due bool) {
	_, b := s.mail.Pop()
	pe, bytes := s.pe, len(b.letters)
	s.unlockToRun()
	b.token = pe.s.Adopt(b.token)
	priority, outer := pe.s.SwapPriority(b.priority), pe.s.NewToken()
	for len(b.letters) > 0 && !due && !s.isOver() {
		m := b.take()
		if len(b.letters) > 0 && !s.hasTicket(b.rank) { // as unlockToRun does
			s.addTicket(b.rank)
		}
		pe.s.Resume(m.Token)
		pe.accept(s.chare, m, forwarding{})
		due = pe.s.Spend(1) || pe.s.Outranked(b.rank)
	}
	pe.s.Resume(outer)
	pe.s.SwapPriority(priority)
	pe.s.Node().AddCommonBacklog(len(b.letters) - bytes)
	if len(b.letters) > 0 {
		pe.s.Hold()
		s.mu.Lock()
		s.mail.PushFirst(b.rank, b)
		s.mu.Unlock()
	}
	return due
}

// listMail is a part of [PE.listKept].
func (s *seat) listMail(visit func(h sched.Header, bytes int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.mail.Len() {
		for b := s.mail.At(i); len(b.letters) > 0; {
			m := b.take()
			visit(sched.Head(kindSend, m.Label), len(m.Body))
		}
	}
}
