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
// ready, and the put's note brings it back. A source that has closed returns it.
// So the messages may come in any order, and no word of the data is a flag.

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
	full   bool       // a put has landed since the last Ready
	holder sourceName // has the token; zero while that is here
	wants  []sourceName
	bound  bool // to its one sender
	sender ident.Ref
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
}

// signal is the body of the messages other than labelLanded.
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
	id := t.memory.NewID()
	r.directs = append(r.directs, id)
	mapx.Put(&t.directs, id, new(direct))
	return Direct{Window{handle, int64(offset), int64(bytes), id}, ch.Ref, tell}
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
		d.full = false
		t.offerToken(to.ID, d)
	}
}

func (t *Service) offerToken(id uint64, d *direct) {
	if !d.full && d.holder.ID == 0 && len(d.wants) > 0 {
		d.holder = d.wants[0]
		d.wants = slices.Delete(d.wants, 0, 1)
		t.tellSource(labelGrant, id, d.holder)
	}
}

func (t *Service) tellSource(label uint16, id uint64, to sourceName) {
	t.signal(to.PE, label, signal{Direct: id, Receiver: int64(t.pe.ID()), Source: to})
}

func (t *Service) signal(to int64, label uint16, s signal) {
	message.Send(t.pe.Port(), t.envelope(to, label), s)
}

func (t *Service) closeDirects(r *region) {
	for _, id := range r.directs {
		d := t.directs[id]
		delete(t.directs, id)
		for _, s := range append(d.wants, d.holder) {
			if s.ID != 0 {
				t.tellSource(labelClosed, id, s)
			}
		}
	}
}

func (t *Service) onWant(m message.Message) {
	s := raw.Load[signal](m.Body)
	switch d := t.directs[s.Direct]; {
	case d == nil:
		t.tellSource(labelClosed, s.Direct, s.Source)
	case d.bound && d.sender != s.Sender:
		t.abortf("a direct channel has one sender, but a second chare, on PE %d, called From", s.Source.PE)
	default:
		d.bound, d.sender = true, s.Sender
		d.wants = append(d.wants, s.Source)
		t.offerToken(s.Direct, d)
	}
}

func (t *Service) onReturn(m message.Message) {
	id := raw.Load[signal](m.Body).Direct
	if d := t.directs[id]; d != nil {
		d.holder = sourceName{}
		t.offerToken(id, d)
	}
}

func (t *Service) onLanded(m message.Message) {
	note, _ := raw.Open[landed](m.Body)
	if d := t.directs[note.Direct]; d != nil {
		d.full = true
		d.wants = append(d.wants, d.holder)
		d.holder = sourceName{}
	}
	t.pe.Fire(note.Tell, nil)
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
	if i := slices.IndexFunc(h.sources, func(old *source) bool { return old.to == *to }); i >= 0 {
		t.closeSource(h.sources[i])
	}
	if t.exists(to.Region.PE) {
		s.cover = t.coverLocal(ch, data, to.Region)
		h.sources = append(h.sources, s)
		mapx.Put(&t.sources, s.id, s)
		t.signal(to.Region.PE, labelWant, signal{Direct: to.ID, Source: sourceName{int64(t.pe.ID()), s.id}, Sender: ch.Ref})
	}
	return s.id
}

// exists is false for the PE of a handle from before a restart on fewer PEs.
func (t *Service) exists(pe int64) bool { return pe < int64(t.pe.NumPEs()) }

func (t *Service) closeSource(s *source) {
	h := t.holdings.Of(s.owner)
	h.sources = slices.DeleteFunc(h.sources, func(other *source) bool { return other == s })
	delete(t.sources, s.id)
	s.cover.drop()
	if s.granted {
		t.signal(s.to.Region.PE, labelReturn, signal{Direct: s.to.ID})
	} else if s.waiting {
		t.tell(s.owner, s.done, errClosedDirect)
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
	s.granted = true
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
	// A note cannot be made to wait for new groups, as a message can.
	noted := !t.pe.Port().HasNewGroups()
	if noted {
		a.Note = onesided.Note{Head: sched.Head(t.kind, labelLanded), Payload: raw.BytesOf(&note)}
	}
	op, _, err := t.memory.Start(&a)
	t.whenDone(s.owner, op, err, func(err error) {
		if err == nil && !noted {
			message.Send(t.pe.Port(), t.envelope(s.to.Region.PE, labelLanded), landed{s.to.ID, s.to.Landed})
		}
		t.tell(s.owner, done, err)
	})
}
