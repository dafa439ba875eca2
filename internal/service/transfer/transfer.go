// Package transfer gives chares one-sided access to each other's memory: regions, direct channels
// and loans. Package onesided moves the data.
//
// What a chare has opened is closed before it moves and when it ends, and a checkpoint is refused
// while a transfer waits. All that travels is which of its buffers have a put that is unread.
package transfer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// The labels of the service's messages. All but the last two are of direct channels.
const (
	labelWant uint16 = iota
	labelGrant
	labelReturn
	labelLanded
	labelClosed
	labelUnread
	labelTaken
	labelNotTaken
)

// Service is the transfers of one PE's chares.
type Service struct {
	pe       *object.PE
	kind     message.Kind
	memory   *onesided.Engine
	holdings object.Attachment[holdings]

	// By the number that memory gave each:
	directs map[uint64]*direct
	sources map[uint64]*source
	loans   map[uint64]*loan

	watching, warned bool                 // see watchForDeadlock and warnOfPresumption
	stalled          deque.Deque[*source] // see noteStall

	success []byte // the wire form of a nil error
	scratch []byte
}

// holdings is what one chare has opened.
type holdings struct {
	regions regions
	covers  covers
	sources map[Direct]*source

	directs   map[uint64]*direct // also those that are closed for a move
	unread    unread             // buffers that have come full, and have no channel yet
	past      past
	unmatched []*direct // the channels that match has yet to see, oldest first

	// allocated outlives a withdrawal for a move, since the chare's state may point into it
	// until that is packed.
	allocated map[uint64]*mempool.Buffer
}

// New adds the service to a PE.
func New(pe *object.PE, kind message.Kind) *Service {
	t := &Service{pe: pe, kind: kind, memory: onesided.New(pe.Sched(), pe.Job().Layer)}
	t.holdings = object.AddPart[holdings](pe, part{t})
	pe.Port().Handle(kind, message.ByLabel([]message.Handler{
		labelWant: t.onWant, labelGrant: t.onGrant, labelReturn: t.onReturn, labelLanded: t.onLanded, labelClosed: t.onClosed,
		labelUnread: t.onUnread, labelTaken: t.onTaken, labelNotTaken: t.onTaken,
	}))
	pe.AddHooks(object.Hooks{Leaving: t.prepareMove, Arrived: t.match, Unsaved: t.waiting, Report: t.report})
	pe.Sched().WarnAtQuiescence(t.firstStall)
	return t
}

func (t *Service) envelope(to int64, label uint16) message.Envelope {
	return message.Envelope{To: int(to), Kind: t.kind, Label: label}
}

func (t *Service) abortf(format string, args ...any) { t.pe.Sched().Abortf(format, args...) }

// whenDone calls then with the outcome of an operation, or at once with err if op is nil. ch
// stays put meanwhile, since the operation may be using its memory.
func (t *Service) whenDone(ch *object.Chare, op *onesided.Op, err error, then func(err error)) {
	if op == nil {
		then(err)
		return
	}
	ch.Pin()
	op.Then = t.pe.Sched().Covering(func() {
		then(op.Err)
		ch.Unpin()
		ch.FollowUp()
	})
}

// tell sends an outcome to done. If that is zero, an error aborts.
func (t *Service) tell(ch *object.Chare, done ident.Callback, err error) {
	switch {
	case done.Entry == 0 && err != nil:
		t.abortf("a transfer of %v failed, and has no Callback to tell: %w", ch, err)
	case done.Entry == 0:
	case err != nil:
		t.pe.Fire(done, message.Pack(t.pe.Port(), nil, new(err)))
	default:
		if t.success == nil {
			t.success = message.Pack(t.pe.Port(), nil, new(error))
		}
		t.pe.Fire(done, t.success)
	}
}

// prepareMove closes the channels and regions of a chare that is about to move, and reports whether
// that has completed. Only then may it be packed: a put that succeeded afterwards would be lost.
func (t *Service) prepareMove(ch *object.Chare) (ready bool) {
	if t.holdings.Of(ch) == nil {
		return true
	}
	tokensBack := t.recallTokens(ch)
	pending := t.closeAll(ch)
	for _, op := range pending {
		t.whenDone(ch, op, nil, func(error) {})
	}
	return tokensBack && len(pending) == 0
}

// closeAll ends everything that ch has opened, and returns the withdrawals that have not completed.
func (t *Service) closeAll(ch *object.Chare) (pending []*onesided.Op) {
	h := t.holdings.Of(ch)
	if h == nil {
		return nil
	}
	withdraw := func(r *onesided.Region) {
		op, err := t.memory.Withdraw(r.Handle)
		t.pe.Port().Must(err)
		if op != nil {
			pending = append(pending, op)
		}
	}
	for _, s := range slices.SortedFunc(maps.Values(h.sources), func(a, b *source) int { return cmp.Compare(a.id, b.id) }) {
		t.closeSource(s)
	}
	for _, r := range mapx.Sorted(h.regions.byID) {
		t.closeDirects(r)
		withdraw(r.Region)
	}
	for _, c := range mapx.Sorted(h.covers.byID) {
		withdraw(c.Region)
	}
	h.regions, h.covers = regions{}, covers{}
	return pending
}

// part is the [object.Part] of a chare's holdings. Only its unread buffers leave the PE.
type part struct{ *Service }

// Binds implements [object.Binding]. Covers do not bind, since each PE can make its own.
func (p part) Binds(ch *object.Chare) bool {
	h := p.holdings.Of(ch)
	return len(h.regions.byID)+len(h.sources)+len(h.directs)+len(h.unread) > 0
}

func (p part) Pack(ch *object.Chare, wire []byte) []byte {
	if all := p.holdings.Of(ch).allUnread(ch); len(all) > 0 {
		wire = message.Pack(p.pe.Port(), wire, new(all))
	}
	return p.End(ch, wire)
}

func (p part) Unpack(ch *object.Chare, wire []byte) {
	p.addUnread(ch, message.Unpack[unread](p.pe.Port(), wire))
}

// Save leaves the rest out: the program exposes its memory again in Arrived. The Unsaved hook refuses
// what could not be made up for.
func (p part) Save(ch *object.Chare, record *saved.Chare, _ *saved.Writer) {
	record.Unread = p.holdings.Of(ch).allUnread(ch)
}

func (p part) Load(ch *object.Chare, record *saved.Chare, _ *saved.Reader) {
	p.addUnread(ch, record.Unread)
}

func (p part) End(ch *object.Chare, inheritance []byte) []byte {
	p.closeAll(ch)
	h := p.holdings.Take(ch)
	if h != nil {
		for _, b := range h.allocated {
			p.pe.Sched().Cache().Put(b)
		}
	}
	return inheritance
}

// waiting lists the transfers that wait in a quiescent job.
func (t *Service) waiting() (lines []string) {
	t.eachWaiting(func(_ sched.Token, line string) { lines = append(lines, line) })
	return lines
}

func (t *Service) eachWaiting(visit func(finish sched.Token, line string)) {
	for _, l := range mapx.Sorted(t.loans) {
		visit(l.token, fmt.Sprintf("%v has lent %d bytes, and %d of the readers have not taken them", l.owner, l.bytes, l.readers))
	}
	for _, s := range mapx.Sorted(t.sources) {
		if s.waiting {
			visit(s.finish, s.describeWait())
		}
	}
}

func (t *Service) report(r *object.Report) {
	t.eachWaiting(func(finish sched.Token, line string) {
		r.AddCovered(finish, "waiting transfers", func() string { return line })
	})
}
