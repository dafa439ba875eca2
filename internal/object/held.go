package object

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
)

const (
	fewHeld       = 8       // more messages than this are found by map
	keptHeld      = 4096    // spare heldMessages on a PE
	keptHeldBytes = 8 << 20 // in their arguments
	heldSlack     = 1 << 10
)

// heldMessage is a message that its chare is not ready for.
type heldMessage struct {
	Entry uint64 // its hash
	Reply Ref
	Arg   []byte
	tag   int `chare:"-"`
}

// heldSet is a chare's held messages, by entry.
type heldSet struct {
	n      int
	early  deque.Deque[*heldMessage] // came while the chare was shut
	queues []heldQueue
}

// heldQueue keeps one entry's messages in the order they came.
type heldQueue struct {
	entry *Entry
	list  []*heldMessage
	byTag map[int][]*heldMessage // in place of list, if not empty
}

// ready reports whether a guarded entry may run.
func (pe *PE) ready(ch *Chare, e *Entry, arg []byte) (ok bool, tag int) {
	c := pe.guard(ch, e)
	if e.Tag != nil {
		tag = e.Tag(c, arg)
	}
	ok = (e.Tag == nil || tag == e.Want(ch.state)) && (e.When == nil || e.When(c, ch.state, arg))
	pe.current = nil
	return ok, tag
}

// guard prepares for a call of the user's predicate, so that a panic in it
// names the chare.
func (pe *PE) guard(ch *Chare, e *Entry) *Context {
	c := &pe.plain.Context
	c.chare, c.entry, pe.current = ch, e, c
	return c
}

// hold keeps a message, unless the chare is ready for it.
func (pe *PE) hold(ch *Chare, e *Entry, arg []byte, reply Ref) bool {
	var tag int
	if ch.flags&shut == 0 {
		var ok bool
		if ok, tag = pe.ready(ch, e, arg); ok {
			return false
		}
	} else if e.Type == nil {
		return false // the runtime's own: init may be waiting for this very message
	}
	var m *heldMessage
	if last := len(pe.freeHeld) - 1; last >= 0 {
		m, pe.freeHeld = pe.freeHeld[last], pe.freeHeld[:last]
		if pe.freeHeldBytes -= cap(m.Arg); cap(m.Arg) > 2*len(arg)+heldSlack {
			m.Arg = nil // a small message may be held for long
		}
	} else {
		m = &heldMessage{Arg: make([]byte, 0, 4*wordBytes)}
	}
	m.Entry, m.Reply, m.Arg, m.tag = e.hash, reply, append(m.Arg[:0], arg...), tag
	if ch.flags&shut != 0 {
		ch.holdEarly(m)
	} else {
		ch.holding().queue(e).add(m)
	}
	return true
}

// holding counts one more held message.
func (ch *Chare) holding() *heldSet {
	if ch.held == nil {
		ch.held = new(heldSet)
	}
	ch.held.n++
	return ch.held
}

// holdEarly keeps m, to be looked at as if it had just come.
func (ch *Chare) holdEarly(m *heldMessage) { ch.holding().early.PushBack(m) }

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
		put(&q.byTag, m.tag, append(q.byTag[m.tag], m))
	}
	clear(q.list)
	q.list = q.list[:0]
}

// take removes and returns the oldest message that ch is ready for, or nil.
func (q *heldQueue) take(pe *PE, ch *Chare) (m *heldMessage) {
	if len(q.list)|len(q.byTag) == 0 {
		return nil
	}
	e, want := q.entry, 0
	c := pe.guard(ch, e)
	if e.Want != nil {
		want = e.Want(ch.state)
	}
	list, mapped := q.list, len(q.byTag) > 0
	if mapped {
		list = q.byTag[want]
	}
	for i, candidate := range list {
		if candidate.tag != want || e.When != nil && !e.When(c, ch.state, candidate.Arg) {
			continue
		}
		switch m = candidate; {
		case !mapped:
			q.list = slices.Delete(list, i, i+1)
		case len(list) == 1:
			delete(q.byTag, want)
		default: // closing the gap from the front costs no more than the search did
			copy(list[1:], list[:i])
			list[0], q.byTag[want] = nil, list[1:]
		}
		break
	}
	pe.current = nil
	return m
}

// releaseHeld looks at one held message that may now run, if there is one.
func (pe *PE) releaseHeld(ch *Chare) bool {
	h := ch.held
	for i := range h.queues {
		if m := h.queues[i].take(pe, ch); m != nil {
			h.n--
			pe.invoke(ch, h.queues[i].entry, m.Arg, m.Reply)
			pe.recycle(m)
			return true
		}
	}
	if h.early.Len() == 0 {
		return false
	}
	h.n--
	m := h.early.PopFront()
	if e := pe.program.byHash[m.Entry]; !e.guarded || !pe.hold(ch, e, m.Arg, m.Reply) {
		pe.invoke(ch, e, m.Arg, m.Reply)
	}
	return true
}

func (pe *PE) recycle(m *heldMessage) {
	if len(pe.freeHeld) < keptHeld && pe.freeHeldBytes+cap(m.Arg) <= keptHeldBytes {
		pe.freeHeld, pe.freeHeldBytes = append(pe.freeHeld, m), pe.freeHeldBytes+cap(m.Arg)
	}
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
	for i := range h.early.Len() {
		all = append(all, *h.early.At(i))
	}
	return all
}

// resendHeld leaves a dying chare's held messages to the next one at its index.
func (pe *PE) resendHeld(ch *Chare) {
	if ch.held == nil {
		return
	}
	for _, m := range ch.held.all() {
		e := pe.program.byHash[m.Entry]
		if ch.ID.class() == classSingle {
			pe.s.Abortf("%v was destroyed while it held a message for %s", ch, e.Name())
		}
		pe.sendWire(ch.Ref, e, m.Arg, m.Reply, 0)
	}
	ch.held = nil
}
