package object

import (
	"fmt"
	"slices"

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

// Direct names a direct channel.
type Direct struct {
	Window
	Receiver Ref
	Landed   Callback
}

// end is a source, as the receiver knows it.
type end struct {
	PE int64
	ID uint64
}

// direct is the receiver's side.
type direct struct {
	full   bool // a put has landed since the last Ready
	holder end  // has the token; zero while that is here
	wants  []end
	bound  bool
	sender Ref
}

// source is the sender's side.
type source struct {
	id      uint64
	owner   *Chare
	to      Direct
	data    []byte
	cover   *cover
	granted bool
	waiting bool // a put does, for the token
	done    Callback
}

// signal is the body of the messages other than labelLanded.
type signal struct {
	Direct uint64
	Home   int64 // the receiver's PE
	Source end
	Sender Ref
}

// landed has the callback, which is due even if the channel has closed since.
type landed struct {
	Direct uint64
	Tell   Callback
}

// NewDirect makes part of a region of the running chare a channel's buffer.
func (c *Context) NewDirect(handle onesided.Handle, offset, bytes int, tell Callback) Direct {
	t := &c.Check().transfers
	t.pe.checkCallback(tell)
	r, err := t.owned(c.chare, handle)
	if err == nil && (offset < 0 || bytes < 0 || bytes > len(r.Mem)-offset) {
		err = onesided.ErrBounds
	}
	if err != nil {
		t.pe.s.Abortf("NewDirect: %w", err)
	}
	id := t.memory.NewID()
	r.directs = append(r.directs, id)
	put(&t.directs, id, new(direct))
	return Direct{Window{handle, int64(offset), int64(bytes), id}, c.chare.Ref, tell}
}

// Ready lets the next put into a channel of the running chare.
func (c *Context) Ready(to *Direct) {
	t := &c.Check().transfers
	if to.ID == 0 {
		t.pe.s.Abort(errZero("Direct"))
	} else if to.Receiver != c.chare.Ref {
		t.pe.s.Abortf("only the receiver of a direct channel can call Ready")
	}
	if d := t.directs[to.ID]; d != nil {
		d.full = false
		t.offer(to.ID, d)
	}
}

func (t *transfers) offer(id uint64, d *direct) {
	if !d.full && d.holder.ID == 0 && len(d.wants) > 0 {
		d.holder = d.wants[0]
		d.wants = slices.Delete(d.wants, 0, 1)
		t.answer(labelGrant, id, d.holder)
	}
}

func (t *transfers) answer(label uint16, id uint64, to end) {
	t.signal(to.PE, label, signal{Direct: id, Home: int64(t.pe.id), Source: to})
}

func (t *transfers) signal(to int64, label uint16, s signal) {
	send(t.pe, envelope{to: int(to), kind: kindTransfer, label: label}, s)
}

func (t *transfers) closeDirects(r *region) {
	for _, id := range r.directs {
		d := t.directs[id]
		delete(t.directs, id)
		for _, e := range append(d.wants, d.holder) {
			if e.ID != 0 {
				t.answer(labelClosed, id, e)
			}
		}
	}
}

// NewSource makes data what the running chare puts into a channel, in place of
// any earlier source. It returns the source's number on this PE.
func (c *Context) NewSource(to *Direct, data []byte) uint64 {
	t := &c.Check().transfers
	if to.ID == 0 {
		t.pe.s.Abort(errZero("Direct"))
	} else if int64(len(data)) > to.Bytes {
		t.pe.s.Abortf("a source of %d bytes for a direct channel of %d: %w", len(data), to.Bytes, onesided.ErrBounds)
	}
	h, s := t.of(c.chare), &source{id: t.memory.NewID(), owner: c.chare, to: *to, data: data}
	if i := slices.IndexFunc(h.sources, func(old *source) bool { return old.to == *to }); i >= 0 {
		t.closeSource(h.sources[i])
	}
	if to.Region.PE < int64(t.pe.pes) { // or it is from before a restart
		s.cover = t.coverLocal(c.chare, data, to.Region)
		h.sources = append(h.sources, s)
		put(&t.sources, s.id, s)
		t.signal(to.Region.PE, labelWant, signal{Direct: to.ID, Source: end{int64(t.pe.id), s.id}, Sender: c.chare.Ref})
	}
	return s.id
}

func (t *transfers) closeSource(s *source) {
	h := t.owners[s.owner]
	h.sources = slices.DeleteFunc(h.sources, func(other *source) bool { return other == s })
	delete(t.sources, s.id)
	if s.cover.drop(); s.granted {
		t.signal(s.to.Region.PE, labelReturn, signal{Direct: s.to.ID})
	} else if s.waiting {
		t.tell(s.owner, s.done, errClosedDirect)
	}
}

var errClosedDirect = fmt.Errorf("the direct channel is closed, as it is when either end moves: %w", onesided.ErrStale)

// DirectPut puts a source of the running chare, once its channel is ready.
func (c *Context) DirectPut(id uint64, done Callback) {
	t := &c.Check().transfers
	switch s := t.sources[id]; {
	case id == 0:
		t.pe.s.Abort(errZero("Source"))
	case s == nil:
		t.tell(c.chare, done, errClosedDirect)
	case s.owner != c.chare:
		t.pe.s.Abortf("the Source belongs to %v", s.owner)
	case s.waiting:
		t.pe.s.Abortf("a direct channel was given a second put while its last has not completed")
	default:
		if s.done, s.waiting = done, true; s.granted {
			t.launch(s)
		}
	}
}

func (t *transfers) launch(s *source) {
	pe, note, done := t.pe, landed{s.to.ID, s.to.Landed}, s.done
	s.granted, s.waiting = false, false
	a := onesided.Access{Kind: onesided.Put, To: s.to.Region, Offset: int(s.to.Offset), Data: s.data}
	// A note cannot be made to wait for groups, as a message can.
	noted := len(pe.unsettled) == 0
	if noted {
		a.Note = onesided.Note{Head: sched.Head(kindTransfer, labelLanded), Payload: bytesOf(&note)}
	}
	op, _, err := t.memory.Start(&a)
	t.follow(s.owner, op, 0, err, func(_ uint64, err error) {
		if err == nil && !noted {
			send(pe, envelope{to: int(s.to.Region.PE), kind: kindTransfer, label: labelLanded}, landed{s.to.ID, s.to.Landed})
		}
		t.tell(s.owner, done, err)
	})
}

func (t *transfers) onDirect(label uint16, body []byte) {
	if label == labelLanded {
		m, _ := open[landed](body)
		if d := t.directs[m.Direct]; d != nil {
			d.full, d.wants, d.holder = true, append(d.wants, d.holder), end{}
		}
		t.pe.fire(m.Tell, nil, nil)
		return
	}
	m, _ := open[signal](body)
	if label == labelGrant || label == labelClosed {
		t.toSource(label, m)
		return
	}
	switch d := t.directs[m.Direct]; {
	case d == nil && label == labelWant:
		t.answer(labelClosed, m.Direct, m.Source)
	case d == nil:
	case label == labelReturn:
		d.holder = end{}
		t.offer(m.Direct, d)
	case d.bound && d.sender != m.Sender:
		t.pe.s.Abortf("a direct channel has one sender, but a second chare, on PE %d, called From", m.Source.PE)
	default:
		d.bound, d.sender, d.wants = true, m.Sender, append(d.wants, m.Source)
		t.offer(m.Direct, d)
	}
}

func (t *transfers) toSource(label uint16, m signal) {
	switch s := t.sources[m.Source.ID]; {
	case s == nil && label == labelGrant:
		t.signal(m.Home, labelReturn, m)
	case s == nil:
	case label == labelClosed:
		t.closeSource(s)
	default:
		if s.granted = true; s.waiting {
			t.launch(s)
		}
	}
}
