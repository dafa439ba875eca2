package message

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Port is one PE's way to send and handle messages.
type Port struct {
	s         *sched.PE
	newGroups []ident.ID // see groups.go
	known     func(group ident.ID, m Message) bool
	handlers  [EndKind]Handler
	unpaused  Kind // during a Pause, the kind that goes on
	creating  [EndKind]bool
	offered   sched.Parcel // see offer.go
}

// Open readies p for a scheduler. known reports whether the PE has a group, and if
// not, sees to it that m is handled again when it has.
func (p *Port) Open(s *sched.PE, known func(group ident.ID, m Message) bool) {
	p.s = s
	p.known = known
	p.Handle(kindAfterGroupsEntry, p.onAfterGroups)
	p.Handle(kindAfterGroupsControl, p.onAfterGroups)
}

// Sched returns the PE's scheduler.
func (p *Port) Sched() *sched.PE { return p.s }

// Handle sets the handler of a kind, before the PE runs.
func (p *Port) Handle(k Kind, h Handler) {
	if p.handlers[k] != nil {
		panic("two parts of the runtime claim one kind of message")
	}
	p.handlers[k] = h
	p.listen(k, h)
}

// HandleCreations is Handle for a service's kind of message that makes a chare. Urgent messages
// do not starve those.
func (p *Port) HandleCreations(k Kind, h Handler) {
	p.Handle(k, h)
	p.creating[k] = true
}

// Creates reports whether a kind was given to HandleCreations.
func (p *Port) Creates(k Kind) bool { return p.creating[k] }

func (p *Port) listen(k Kind, h Handler) {
	s := p.s
	s.Handle(k, func(label uint16, body []byte) { h(Message{Kind: k, Label: label, Priority: s.Priority(), Body: body}) })
}

// Pause keeps back the messages of every kind but one, until resume is called. Meanwhile those
// of that kind do not wait for new groups, since a paused PE cannot hear of one.
func (p *Port) Pause(except Kind) (resume func()) {
	var kept []Message
	p.unpaused = except
	p.eachHandler(func(k Kind, _ Handler) {
		if k != except {
			p.listen(k, func(m Message) { kept = append(kept, p.Keep(m)) })
		}
	})
	return func() {
		p.unpaused = 0
		p.eachHandler(p.listen)
		for _, m := range kept {
			p.Requeue(m)
		}
	}
}

func (p *Port) eachHandler(visit func(Kind, Handler)) {
	for k, h := range p.handlers {
		if h != nil {
			visit(Kind(k), h)
		}
	}
}

// Reserve starts a message, and returns its n bytes. The caller fills them, and calls
// the scheduler's Commit before it sends again.
func (p *Port) Reserve(to Envelope, n int) []byte {
	if len(p.newGroups) > 0 && to.To != p.s.ID() && to.Kind != p.unpaused {
		return p.reserveAfterGroups(to, n)
	}
	return p.reserve(to, n)
}

func (p *Port) reserve(to Envelope, n int) []byte {
	switch h := sched.Head(to.Kind, to.Label); {
	case to.To == EveryPE:
		return p.s.ReserveAll(h, n, to.Priority)
	case to.Priority != 0:
		return p.s.ReserveAt(to.To, h, n, to.Priority)
	default:
		return p.s.Reserve(to.To, h, n)
	}
}

// Send sends a header and then some parts, which raw.Open and CutPart take apart
// again. H must hold no pointer. It and all parts but the last are padded to whole words.
func Send[H any](p *Port, to Envelope, header H, parts ...[]byte) {
	n := raw.SizeOf[H]()
	var b, last []byte
	for _, last = range parts {
		n = Padded(n) + len(last)
	}
	if p.s.Large(len(last)) {
		b = p.reserveBefore(last, to, n)
	} else {
		b = p.Reserve(to, n)
	}
	at := copy(b, raw.BytesOf(&header))
	for _, part := range parts {
		at = Padded(at)
		at += copy(b[at:], part)
	}
	p.s.Commit()
}

// SendNow is Send for a message that another PE waits for. It has a header and two parts, with no padding between
// those. The second may be large, and is sent from where it lies if the network can do that.
func SendNow[H any](p *Port, to Envelope, header H, head, tail []byte) {
	n, s := raw.SizeOf[H]()+len(head), p.s
	plain := to.To != EveryPE && to.Priority == 0 && !p.HasNewGroups()
	if plain && len(tail) > sched.StreamBytes && s.Remote(to.To) && s.Plain() {
		b := s.ReserveHead(sched.Head(to.Kind, to.Label), n, len(tail))
		raw.Store(b, header)
		copy(b[raw.SizeOf[H]():], head)
		s.CommitWithTail(to.To, tail)
		return
	}
	var b []byte
	if plain {
		b = s.ReserveAtOnce(to.To, sched.Head(to.Kind, to.Label), n+len(tail))
	} else {
		b = p.Reserve(to, n+len(tail))
	}
	raw.Store(b, header)
	copy(b[raw.SizeOf[H]():], head)
	if len(tail) > 0 {
		bulk.Copy(b[n:], tail)
	}
	s.Commit()
	s.Flush()
}

// SendValue sends a value of any type that can travel, which Unpack reads.
func SendValue[V any](p *Port, to Envelope, v *V) { p.SendBytes(to, Pack(p, nil, v)) }

// SendBytes sends a copy of body.
func (p *Port) SendBytes(to Envelope, body []byte) {
	copy(p.Reserve(to, len(body)), body)
	p.s.Commit()
}

// SendPromptly is SendBytes for a message that something waits for, so it skips the batch if it
// can. The body is all of record but its first word, which is overwritten.
func (p *Port) SendPromptly(to Envelope, record []byte) {
	plain := len(p.newGroups) == 0 && to.To != EveryPE && to.Priority == 0
	if plain && p.s.SendAtOnce(to.To, sched.Head(to.Kind, to.Label), record) {
		return
	}
	p.SendBytes(to, record[WordBytes:])
}

// Keep returns a copy of the running message that outlives its handler. Its Finish waits until that
// is given to Requeue, or its token is retired in some other way.
func (p *Port) Keep(m Message) Message {
	m.Body = bytes.Clone(m.Body)
	m.Token = p.s.NewToken()
	return m
}

// Requeue has this PE handle a message from Keep again, later.
func (p *Port) Requeue(m Message) {
	p.s.Within(m.Token, func() { p.SendBytes(Envelope{p.s.ID(), m.Kind, m.Label, m.Priority}, m.Body) })
}

// Must ends the job if err is not nil.
func (p *Port) Must(err error) {
	if err != nil {
		p.s.Abort(err)
	}
}
