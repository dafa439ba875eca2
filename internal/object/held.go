package object

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
)

const (
	fewHeld       = 8       // more messages than this are found by their tag, in a map
	keptHeld      = 4096    // heldMessages that a PE keeps for reuse
	keptHeldBytes = 8 << 20 // in their arguments
	heldSlack     = 1 << 10 // bytes that a reused argument may waste, beyond its own size
)

// heldMessage is a message that its chare is not ready for.
type heldMessage struct {
	Label uint16 // of its entry
	Reply ident.Ref
	Arg   []byte
	tag   int `chare:"-"`
}

// heldSet is a chare's held messages.
type heldSet struct {
	n         int
	unchecked deque.Deque[*heldMessage] // no guard has seen them: they came while the chare was blocked
	queues    []heldQueue
}

// heldQueue has the messages that one entry's guard refused, in the order they came.
type heldQueue struct {
	entry *Entry
	list  []*heldMessage
	byTag map[int][]*heldMessage // in place of list, if not empty
}

// isReadyFor reports whether a guarded entry may run, and returns the message's tag.
func (ch *Chare) isReadyFor(e *Entry, arg []byte) (ok bool, tag int) {
	c := ch.enterGuard(e)
	if e.Tag != nil {
		tag = e.Tag(c, arg)
	}
	ok = (e.Tag == nil || tag == e.Want(ch.state)) && (e.When == nil || e.When(c, ch.state, arg))
	c.leaveGuard()
	return ok, tag
}

// enterGuard prepares for a call of the program's guard, so that a panic in it names the chare.
func (ch *Chare) enterGuard(e *Entry) *Context {
	c := &ch.coll.pe.plain
	c.chare, c.entry = ch, e
	c.pe.current = c
	return c
}

func (c *Context) leaveGuard() { c.pe.current = nil }

// hold keeps a message, unless the chare is ready for it.
func (ch *Chare) hold(e *Entry, arg []byte, reply ident.Ref) bool {
	pool := &ch.coll.pe.heldPool
	if ch.flags&blocked != 0 {
		if e.Type == nil {
			return false // a builtin: init may be waiting for this very message
		}
		ch.holdUnchecked(pool.get(e, arg, reply))
		return true
	}
	ready, tag := ch.isReadyFor(e, arg)
	if ready {
		return false
	}
	m := pool.get(e, arg, reply)
	m.tag = tag
	ch.countHeld(1).queue(e).add(m)
	return true
}

func (ch *Chare) holdUnchecked(m *heldMessage) { ch.countHeld(1).unchecked.PushBack(m) }

// countHeld changes the number of held messages, and returns their set.
func (ch *Chare) countHeld(change int) *heldSet {
	if ch.held == nil {
		ch.held = new(heldSet)
	}
	ch.held.n += change
	if ch.held.n > 0 {
		ch.flags |= holding
	} else {
		ch.flags &^= holding
	}
	return ch.held
}

func (h *heldSet) queue(e *Entry) *heldQueue {
	for i := range h.queues {
		if h.queues[i].entry == e {
			return &h.queues[i]
		}
	}
	h.queues = append(h.queues, heldQueue{entry: e})
	return &h.queues[len(h.queues)-1]
}

func (q *heldQueue) add(m *heldMessage) {
	q.list = append(q.list, m)
	if len(q.byTag) == 0 && (len(q.list) <= fewHeld || q.entry.Want == nil) {
		return
	}
	for _, m := range q.list {
		mapx.Put(&q.byTag, m.tag, append(q.byTag[m.tag], m))
	}
	clear(q.list)
	q.list = q.list[:0]
}

// take removes and returns the oldest message that ch is ready for, or nil.
func (q *heldQueue) take(ch *Chare) *heldMessage {
	if len(q.list) == 0 && len(q.byTag) == 0 {
		return nil
	}
	e, want := q.entry, 0
	c := ch.enterGuard(e)
	if e.Want != nil {
		want = e.Want(ch.state)
	}
	list, mapped := q.list, len(q.byTag) > 0
	if mapped {
		list = q.byTag[want]
	}
	i := slices.IndexFunc(list, func(m *heldMessage) bool {
		return m.tag == want && (e.When == nil || e.When(c, ch.state, m.Arg))
	})
	c.leaveGuard()
	if i < 0 {
		return nil
	}
	m := list[i]
	switch {
	case !mapped:
		q.list = slices.Delete(list, i, i+1)
	case len(list) == 1:
		delete(q.byTag, want)
	default: // closing the gap from the front costs no more than the search did
		copy(list[1:], list[:i])
		list[0] = nil
		q.byTag[want] = list[1:]
	}
	return m
}

// releaseHeld looks at one held message that may now run, and reports whether there was one.
func (ch *Chare) releaseHeld() bool {
	pe, h := ch.coll.pe, ch.held
	for i := range h.queues {
		m := h.queues[i].take(ch)
		if m != nil {
			ch.countHeld(-1)
			pe.invoke(ch, h.queues[i].entry, m.Arg, m.Reply)
			pe.heldPool.put(m)
			return true
		}
	}
	if h.unchecked.Len() == 0 {
		return false
	}
	ch.countHeld(-1)
	m := h.unchecked.PopFront()
	e := pe.program.entries[m.Label]
	heldAgain := e.guarded && ch.hold(e, m.Arg, m.Reply)
	if !heldAgain {
		pe.invoke(ch, e, m.Arg, m.Reply)
	}
	return true
}

// all returns the messages of h, which may be nil, in a repeatable order.
func (h *heldSet) all() (all []heldMessage) {
	if h == nil || h.n == 0 {
		return nil
	}
	add := func(list []*heldMessage) {
		for _, m := range list {
			all = append(all, *m)
		}
	}
	for _, q := range h.queues {
		add(q.list)
		for _, tag := range slices.Sorted(maps.Keys(q.byTag)) {
			add(q.byTag[tag])
		}
	}
	for i := range h.unchecked.Len() {
		all = append(all, *h.unchecked.At(i))
	}
	return all
}

// heldPool keeps the heldMessages that have run, for reuse.
type heldPool struct {
	free  freelist.List[heldMessage]
	bytes int
}

func (p *heldPool) get(e *Entry, arg []byte, reply ident.Ref) *heldMessage {
	m := p.free.Take()
	if m != nil {
		p.bytes -= cap(m.Arg)
		if cap(m.Arg) > 2*len(arg)+heldSlack {
			m.Arg = nil // a small message may be held for long
		}
	} else {
		m = &heldMessage{Arg: make([]byte, 0, 4*message.WordBytes)}
	}
	*m = heldMessage{Label: e.label, Reply: reply, Arg: append(m.Arg[:0], arg...)}
	return m
}

func (p *heldPool) put(m *heldMessage) {
	if p.bytes+cap(m.Arg) > keptHeldBytes {
		return
	}
	kept := p.free.Keep(m, keptHeld)
	if kept {
		p.bytes += cap(m.Arg)
	}
}

// heldPart is the Part of held messages. Wherever they arrive, the guards see them afresh.
type heldPart struct{}

func (heldPart) Pack(ch *Chare, wire []byte) []byte {
	if all := ch.held.all(); len(all) > 0 {
		return message.Pack(&ch.coll.pe.port, wire, &all)
	}
	return wire
}

func (heldPart) Unpack(ch *Chare, wire []byte) {
	all := message.Unpack[[]heldMessage](&ch.coll.pe.port, wire)
	for i := range all {
		ch.holdUnchecked(&all[i])
	}
}

func (heldPart) Save(ch *Chare, record *saved.Chare, w *saved.Writer) {
	pe := ch.coll.pe
	for _, m := range ch.held.all() {
		record.Held = append(record.Held, pe.saveMessage(w, pe.program.entries[m.Label], m.Arg, m.Reply))
		w.List("held message", ch.coll.typ.Plan, 0)
	}
}

func (heldPart) Load(ch *Chare, record *saved.Chare, r *saved.Reader) {
	for i := range record.Held {
		e, arg := ch.coll.pe.loadMessage(r, &record.Held[i])
		if r.Err() == nil {
			ch.holdUnchecked(&heldMessage{Label: e.label, Reply: record.Held[i].Reply, Arg: arg})
		}
	}
}

// End sends the messages again, so that they wait for the next element at the index.
func (heldPart) End(ch *Chare, inheritance []byte) []byte {
	pe := ch.coll.pe
	for _, m := range ch.held.all() {
		e := pe.program.entries[m.Label]
		if ch.IsSingle() {
			pe.s.Abortf("%v was destroyed while it held a message for %s", ch, e.Name())
		}
		pe.SendWire(ch.Ref, e, m.Arg, &Manner{Reply: m.Reply})
	}
	ch.held = nil
	ch.flags &^= holding
	return inheritance
}
