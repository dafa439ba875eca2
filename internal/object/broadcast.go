package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/order"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A broadcast is submitted to its collection's root, which numbers it and publishes it to every
// PE's log. Package order has the idea, and sweep.go takes it from the log to the elements.

// broadcasts is one PE's part in a collection's broadcasts.
type broadcasts struct {
	log    order.Log[logEntry]
	trimTo uint64 // no element needs the entries before this
	shut   uint64 // how many entries at the log's end have not had their turn
	ranks  logRanks

	sweeping, sweepAgain bool
	sweepQueued          bool // its sweepTask is
	swept                int  // how many of the live elements the sweep has visited

	submitted uint64              // by this PE
	senders   deque.Deque[*Chare] // of those that have not come back numbered; nil for the runtime

	// On the root:
	direct   bool                                   // none of this PE's own is on its way here, so its next is numbered at once
	next     uint64                                 // the number of the next entry
	inputs   map[int]*order.Resequencer[submission] // by the PE that submits
	unmarked unmarked
	covered  coveredEntries
	marks    deque.Deque[uint64] // the places of the marks that some element has yet to pass
}

func (b *broadcasts) startAt(n uint64) {
	b.next, b.submitted = n, n
	b.log.StartAt(n)
}

func (c *Collection) trimLog() {
	log := &c.broadcasts.log
	end := min(c.broadcasts.trimTo, log.End())
	for n := log.First(); n < end; n++ {
		c.pe.s.Drop(&log.At(n).parcel)
	}
	log.Trim(end)
}

type logKind uint16

const (
	logMethod    logKind = iota
	logMark              // elements report passing it, so that logs can be trimmed
	logAdmission         // it makes members of some guests
	logClosing           // DoneInserting; it is submitted in line with broadcasts, but never logged
	logEnd               // Destroy; the last entry
)

// logEntry is an entry of the log.
type logEntry struct {
	kind      logKind
	queued    bool         // its turn is, and counts towards the queue's limit in its place
	entry     *Entry       // of a logMethod
	arg       []byte       // of a logMethod
	parcel    sched.Parcel // holds a large arg where it came
	priority  int64
	token     sched.Token // one for each unit of weight of the elements that it is for
	mark      uint64      // of a logMark: its reduction in reduction.Marks
	admission *admission
	skipTo    uint64 // of a logAdmission: only admissions come before that place
}

// submission is an entry on its way to the root.
type submission struct {
	kind     logKind
	label    uint16
	arg      []byte
	priority int64
	token    sched.Token // while it waits for earlier ones, and once it is numbered
}

// noSender is the Sender of an entry that the root itself submitted.
const noSender = -1

// broadcastHeader starts a kindSubmit, where N counts the sender's broadcasts, and a kindPublish,
// where it is the place in the log.
type broadcastHeader struct {
	ID      ident.ID
	N       uint64
	Sender  int32
	Kind    logKind
	Ranked  bool // a priority follows
	Covered bool // and then a token
}

// send sends s with a header. Its priority is inside, since the order of broadcasts makes later
// ones wait for this message.
func (s submission) send(port *message.Port, to int, kind message.Kind, h broadcastHeader) {
	envelope := message.Envelope{To: to, Kind: kind, Label: s.label, Priority: message.Toward(s.priority)}
	h.Kind = s.kind
	h.Ranked = s.priority != 0
	h.Covered = s.token.Covered()
	if !h.Ranked && !h.Covered {
		message.Send(port, envelope, h, s.arg)
		return
	}
	var room [8 * message.WordBytes]byte
	words := room[:0]
	if h.Ranked {
		words = append(words, raw.BytesOf(&s.priority)...)
	}
	message.Send(port, envelope, h, s.token.Append(words), s.arg)
}

// openSubmission is the inverse of send.
func (pe *PE) openSubmission(m message.Message) (broadcastHeader, submission) {
	h, arg := raw.Open[broadcastHeader](m.Body)
	s := submission{kind: h.Kind, label: m.Label, arg: arg}
	if h.Ranked {
		s.priority, s.arg = raw.Open[int64](arg)
	}
	if h.Covered {
		s.token, s.arg = pe.s.OpenToken(s.arg)
	}
	return h, s
}

// Broadcast sends an encoded argument to every member of an array or a group.
func (c *Context) Broadcast(to ident.ID, e *Entry, arg []byte, priority int64) {
	if to == 0 {
		c.s.Abort(ident.ErrZero("Array or Group"))
	}
	c.pe.submit(to, submission{kind: logMethod, label: e.label, arg: arg, priority: priority}, c.chare)
}

// submit takes s to the root, after this PE's earlier ones. from may be nil.
func (pe *PE) submit(id ident.ID, s submission, from *Chare) {
	if pe.inSharedMember() {
		pe.submitAsMember(id, s)
		return
	}
	if c := pe.Collection(id); c != nil && c.broadcasts.direct {
		c.number(noSender, s)
		return
	}
	if from != nil {
		from.more().unnumbered++
	}
	kind, label, priority := s.kind, s.label, s.priority // apart from s, so that its arg does not escape
	pe.WithCollection(id, s.use(pe), s.arg, func(c *Collection, arg []byte) {
		s := submission{kind: kind, label: label, arg: arg, priority: priority}
		if c.broadcasts.direct {
			c.number(noSender, s)
			from.numbered()
			return
		}
		b := &c.broadcasts
		s.send(&pe.port, c.root, kindSubmit, broadcastHeader{ID: id, N: b.submitted, Sender: int32(pe.id)})
		b.submitted++
		if kind == logMethod {
			b.senders.PushBack(from)
		}
	})
}

func (c *Collection) onSubmit(m message.Message) {
	h, s := c.pe.openSubmission(m)
	input := c.broadcasts.inputs[int(h.Sender)]
	if input == nil {
		input = &order.Resequencer[submission]{Next: c.pe.origin}
		mapx.Put(&c.broadcasts.inputs, int(h.Sender), input)
	}
	if h.N != input.Next {
		s.arg = bytes.Clone(s.arg)
	}
	s.token = c.pe.s.NewToken()
	input.Add(h.N, s, func(s submission) { c.pe.s.Within(s.token, func() { c.number(h.Sender, s) }) })
	if int(h.Sender) == c.pe.id {
		c.checkDirect()
	}
}

// checkDirect is for a PE that may have become the root while some of its submissions were on their way.
func (c *Collection) checkDirect() {
	b, numbered := &c.broadcasts, c.pe.origin
	if input := b.inputs[c.pe.id]; input != nil {
		numbered = input.Next
	}
	b.direct = c.root == c.pe.id && numbered == b.submitted
}

// number gives a submission its place, on the root.
func (c *Collection) number(sender int32, s submission) {
	switch {
	case c.logIsClosed() && s.kind != logAdmission:
		c.pe.refuseLate(c.ID, s.use(c.pe))
	case s.kind == logEnd:
		c.closeLog()
		return
	case s.kind == logClosing:
		future, _ := raw.Open[ident.Ref](s.arg)
		c.requestClosing(future)
		return
	}
	if s.kind != logAdmission { // which has its own
		s.token = c.coverNext()
	}
	c.pe.s.Relaying(int(sender))
	c.publish(sender, s)
	if s.kind != logAdmission || c.countsTowardMark() {
		c.markIfDue(len(s.arg), s.priority)
	}
	c.pe.s.Relaying(noSender)
}

func (c *Collection) publish(sender int32, s submission) {
	h := broadcastHeader{ID: c.ID, N: c.broadcasts.next, Sender: sender}
	c.broadcasts.next++
	c.pe.s.Addressing(c.crew.audience)
	c.pe.s.Aside(func() { s.send(&c.pe.port, message.EveryPE, kindPublish, h) })
	c.pe.s.Addressing(nil)
}

func (c *Collection) onPublish(m message.Message) {
	h, s := c.pe.openSubmission(m)
	b, arg, entry := &c.broadcasts, s.arg, logEntry{kind: s.kind, priority: s.priority, token: s.token}
	switch h.Kind {
	case logMethod:
		entry.entry = c.pe.program.entries[m.Label]
		var kept bool
		entry.parcel, kept = c.pe.s.Keep(arg)
		if !kept {
			arg = append(make([]byte, 0, message.Padded(len(arg))), arg...)
		}
		entry.arg = arg
	case logMark:
		entry.mark = raw.Load[uint64](arg)
	case logAdmission:
		entry.admission = new(message.Unpack[admission](&c.pe.port, arg))
	}
	if int(h.Sender) == c.pe.id {
		b.senders.PopFront().numbered()
	}
	end := b.log.End()
	b.log.Add(h.N, entry)
	b.shut += b.log.End() - end
	c.trimLog()
	c.noteEndLogged()
	c.planSweeps(end)
}
