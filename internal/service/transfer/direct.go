package transfer

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A direct channel has one token, the right to put. A source wants it when it is
// made, and again with each put. The receiver grants it while the buffer is
// ready, and the put's note brings it back. A source that has closed returns it, and
// so does a put that fails. So the messages may come in any order, and no word of
// the data is a flag.
//
// A receiver moves only with its tokens back, since only then does it know which
// puts have landed. unread.go has what becomes of those.

// Window is part of a region. Checkpoints hold windows, so the fields are fixed.
type Window struct {
	Region        onesided.Handle
	Offset, Bytes int64
	ID            uint64 // of the direct channel or the loan, on the region's PE
}

// Direct names a direct channel. Its fields are fixed too.
type Direct struct {
	Window
	Receiver ident.Ref
	Landed   ident.Callback
}

// sourceName is a source, as the receiver knows it.
type sourceName struct {
	PE int64
	ID uint64
}

// direct is the receiver's side.
type direct struct {
	id     uint64
	owner  *object.Chare
	buffer []byte
	offset int // of buffer, in its region

	full   bool       // a put has landed since the last Ready
	holder sourceName // has the token; zero while that is here
	wants  []sourceName
	bound  bool // to its one sender
	sender ident.Ref
	closed bool // for a move. If the token is out, the owner is pinned until it is back

	former   []uint64 // if it has started full, and is so still: the buffer's earlier channels
	place    string   // the name of its buffer, if it has started full
	readied  bool     // Ready has been called, perhaps before match
	ranked   bool     // it counts in past.ranks
	presumed bool     // it was freed without Ready, to avoid a deadlock
}

// source is the sender's side.
type source struct {
	id      uint64
	owner   *object.Chare
	to      Direct
	data    []byte
	cover   *cover
	granted bool // it has the token
	waiting bool // a put waits for the token
	done    ident.Callback
	finish  sched.Token // of that put

	admitted bool   // it has had the token
	obstacle string // until then: the unread put that its channel has started with, if any
}

// signal is the body of the messages other than labelLanded and labelUnread.
type signal struct {
	Direct   uint64
	Receiver int64 // its PE
	Source   sourceName
	Sender   ident.Ref
}

// landed has the callback, which is due even if the channel has closed since.
type landed struct {
	Direct uint64
	Tell   ident.Callback
}

// NewDirect makes part of a region of ch a channel's buffer.
func (t *Service) NewDirect(ch *object.Chare, handle onesided.Handle, offset, bytes int, tell ident.Callback) Direct {
	t.pe.CheckCallback(tell)
	r, err := t.owned(ch, handle)
	if err == nil && (offset < 0 || bytes < 0 || bytes > len(r.Mem)-offset) {
		err = onesided.ErrBounds
	}
	if err != nil {
		t.abortf("NewDirect: %w", err)
	}
	h, d := t.holdings.Of(ch), &direct{id: t.memory.NewID(), owner: ch, buffer: r.Mem[offset:][:bytes], offset: offset}
	r.directs = append(r.directs, d.id)
	mapx.Put(&t.directs, d.id, d)
	mapx.Put(&h.directs, d.id, d)
	t.matchSoon(h, d)
	return Direct{Window{handle, int64(offset), int64(bytes), d.id}, ch.Ref, tell}
}

// Ready lets the next put into a channel of ch.
func (t *Service) Ready(ch *object.Chare, to *Direct) {
	switch {
	case to.ID == 0:
		t.pe.Sched().Abort(ident.ErrZero("Direct"))
	case to.Receiver != ch.Ref:
		t.abortf("only the receiver of a direct channel can call Ready")
	}
	if d := t.directs[to.ID]; d != nil {
		d.readied = true
		t.free(d)
	} else {
		t.readyFormer(ch, to.ID)
	}
}

func (t *Service) free(d *direct) {
	d.full, d.presumed = false, false
	d.former = nil
	t.offerToken(d)
}

func (t *Service) offerToken(d *direct) {
	if !d.full && d.holder.ID == 0 && len(d.wants) > 0 {
		d.holder = d.wants[0]
		d.wants = slices.Delete(d.wants, 0, 1)
		t.tellSource(labelGrant, d.id, d.holder)
	}
}

func (t *Service) tellSource(label uint16, id uint64, to sourceName) {
	t.signal(to.PE, label, signal{Direct: id, Receiver: int64(t.pe.ID()), Source: to})
}

func (t *Service) signal(to int64, label uint16, s signal) {
	message.Send(t.pe.Port(), t.envelope(to, label), s)
}

// closeDirects ends the channels of a region, but for those that are closed for a move.
func (t *Service) closeDirects(r *region) {
	for _, id := range r.directs {
		if d := t.directs[id]; d != nil && !d.closed {
			t.tellClosed(d)
			delete(t.directs, id)
			t.holdings.Of(d.owner).forget(d)
		}
	}
}

func (t *Service) tellClosed(d *direct) {
	for _, s := range append(d.wants, d.holder) {
		if s.ID != 0 {
			t.tellSource(labelClosed, d.id, s)
		}
	}
}

// recallTokens closes the channels of a chare that is about to move, and reports whether it has all
// their tokens.
func (t *Service) recallTokens(ch *object.Chare) (back bool) {
	t.match(ch)
	back = true
	for _, d := range mapx.Sorted(t.holdings.Of(ch).directs) {
		if d.closed {
			continue // and its token is back, or ch would be pinned
		}
		d.closed = true
		t.tellClosed(d)
		if d.holder.ID == 0 {
			delete(t.directs, d.id)
		} else {
			ch.Pin()
			back = false
		}
	}
	return back
}

// takeToken notes that a channel's token is back.
func (t *Service) takeToken(d *direct) {
	d.holder = sourceName{}
	if !d.closed {
		t.offerToken(d)
		return
	}
	delete(t.directs, d.id)
	d.owner.Unpin()
	d.owner.FollowUp()
}

func (t *Service) onWant(m message.Message) {
	s := raw.Load[signal](m.Body)
	switch d := t.directs[s.Direct]; {
	case d == nil || d.closed:
		t.tellSource(labelClosed, s.Direct, s.Source)
	case d.bound && d.sender != s.Sender:
		t.abortf("a direct channel has one sender, but a second chare, on PE %d, called From", s.Source.PE)
	default:
		d.bound, d.sender = true, s.Sender
		d.wants = append(d.wants, s.Source)
		t.match(d.owner)
		t.offerToken(d)
		if d.former != nil {
			t.tellUnread(d, s.Source)
			t.watchForDeadlock()
		}
	}
}

func (t *Service) onReturn(m message.Message) {
	if d := t.directs[raw.Load[signal](m.Body).Direct]; d != nil {
		t.takeToken(d)
	}
}

func (t *Service) onLanded(m message.Message) {
	note, _ := raw.Open[landed](m.Body)
	t.pe.Fire(note.Tell, nil)
	d := t.directs[note.Direct]
	if d == nil {
		return
	}
	if d.presumed {
		t.warnOfPresumption(d)
	}
	d.full = true
	d.wants = append(d.wants, d.holder)
	t.takeToken(d)
}

// NewSource makes data what ch puts into a channel, in place of any earlier source. It returns
// the source's number on this PE.
func (t *Service) NewSource(ch *object.Chare, to *Direct, data []byte) uint64 {
	switch {
	case to.ID == 0:
		t.pe.Sched().Abort(ident.ErrZero("Direct"))
	case int64(len(data)) > to.Bytes:
		t.abortf("a source of %d bytes for a direct channel of %d: %w", len(data), to.Bytes, onesided.ErrBounds)
	}
	h, s := t.holdings.Make(ch), &source{id: t.memory.NewID(), owner: ch, to: *to, data: data}
	if old := h.sources[*to]; old != nil {
		t.closeSource(old)
	}
	if t.exists(to.Region.PE) {
		s.cover = t.coverLocal(ch, data, to.Region)
		mapx.Put(&h.sources, *to, s)
		mapx.Put(&t.sources, s.id, s)
		t.signal(to.Region.PE, labelWant, signal{Direct: to.ID, Source: sourceName{int64(t.pe.ID()), s.id}, Sender: ch.Ref})
	}
	return s.id
}

// exists is false for the PE of a handle from before a restart on fewer PEs.
func (t *Service) exists(pe int64) bool { return pe < int64(t.pe.NumPEs()) }

func (t *Service) closeSource(s *source) {
	delete(t.holdings.Of(s.owner).sources, s.to)
	delete(t.sources, s.id)
	s.cover.drop()
	s.obstacle = ""
	if s.granted {
		t.signal(s.to.Region.PE, labelReturn, signal{Direct: s.to.ID})
	} else if s.waiting {
		t.pe.Sched().Within(s.finish, func() { t.tell(s.owner, s.done, errClosedDirect) })
	}
}

var errClosedDirect = fmt.Errorf("the direct channel is closed, as it is when either end moves: %w", onesided.ErrStale)

// Put puts a source of ch, once its channel is ready.
func (t *Service) Put(ch *object.Chare, id uint64, done ident.Callback) {
	switch s := t.sources[id]; {
	case id == 0:
		t.pe.Sched().Abort(ident.ErrZero("Source"))
	case s == nil:
		t.tell(ch, done, errClosedDirect)
	case s.owner != ch:
		t.abortf("the Source belongs to %v", s.owner)
	case s.waiting:
		t.abortf("a direct channel was given a second put while its last has not completed")
	default:
		s.done = done
		s.waiting = true
		s.finish = t.pe.Sched().NewToken()
		t.noteStall(s)
		t.putIfDue(s)
	}
}

func (t *Service) onGrant(m message.Message) {
	grant := raw.Load[signal](m.Body)
	s := t.sources[grant.Source.ID]
	if s == nil {
		t.signal(grant.Receiver, labelReturn, grant)
		return
	}
	s.granted, s.admitted = true, true
	s.obstacle = ""
	t.putIfDue(s)
}

func (t *Service) onClosed(m message.Message) {
	if s := t.sources[raw.Load[signal](m.Body).Source.ID]; s != nil {
		t.closeSource(s)
	}
}

// putIfDue starts the put of a source that has one waiting, and the token.
func (t *Service) putIfDue(s *source) {
	if !s.granted || !s.waiting {
		return
	}
	s.granted, s.waiting = false, false
	note, done := landed{s.to.ID, s.to.Landed}, s.done
	a := onesided.Access{Kind: onesided.Put, To: s.to.Region, Offset: int(s.to.Offset), Data: s.data}
	// A note cannot be made to wait for new groups, or be covered by a Finish, as a message can.
	noted := !t.pe.Port().HasNewGroups() && !s.finish.Covered()
	outer := t.pe.Sched().Swap(s.finish)
	if noted {
		a.Note = onesided.Note{Head: sched.Head(t.kind, labelLanded), Payload: raw.BytesOf(&note)}
	}
	op, _, err := t.memory.Start(&a)
	t.whenDone(s.owner, op, err, func(err error) {
		if err != nil {
			t.signal(s.to.Region.PE, labelReturn, signal{Direct: s.to.ID})
		} else if !noted {
			message.Send(t.pe.Port(), t.envelope(s.to.Region.PE, labelLanded), landed{s.to.ID, s.to.Landed})
		}
		t.tell(s.owner, done, err)
	})
	t.pe.Sched().Resume(outer)
}
