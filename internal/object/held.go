package object

import (
	"cmp"

	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// keptHeld is how many heldMessages a PE keeps for reuse.
const keptHeld = 4096

// heldMessage is a message that its chare is not ready for.
type heldMessage struct {
	Label    uint16 // of its entry
	Reply    ident.Ref
	Priority int64
	Personal bool // it ends with its chare
	Arg      []byte
	tag      int         `chare:"-"`
	token    sched.Token `chare:"-"`
	Token    []byte      // in place of token, while it travels
}

// size returns about what the message took in the queue.
func (m *heldMessage) size() int { return addressBytes + len(m.Arg) }

// heldSet is a chare's held messages.
type heldSet struct {
	n         int
	unchecked heldList // no guard has seen them: they came while the chare was blocked
	queues    []heldQueue
	ranked    bool      // one has had a priority
	turn      *heldTurn // the most urgent that is queued
	debt      debt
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

// hold keeps the message that is being handled, and returns it, or nil if the chare is ready for
// it. The caller must then invoke it at once.
func (ch *Chare) hold(e *Entry, arg []byte, reply ident.Ref) *heldMessage {
	pe := ch.coll.pe
	if ch.flags&blocked == 0 {
		pe.peeked.wanted = e.guarded && e.worthKeeping(arg)
		ready, tag := ch.isReadyFor(e, arg)
		pe.peeked.wanted = false
		if ready {
			return nil
		}
		pe.peeked.drop()
		return ch.holdRefused(e, arg, reply, tag)
	}
	if e.Type == nil {
		return nil // a builtin: init may be waiting for this very message
	}
	m := pe.heldPool.get(e, arg, reply, pe.s)
	ch.holdUnchecked(m)
	pe.s.NoteKept(m.size())
	return m
}

func (ch *Chare) holdRefused(e *Entry, arg []byte, reply ident.Ref, tag int) *heldMessage {
	pe := ch.coll.pe
	m := pe.heldPool.get(e, arg, reply, pe.s)
	m.tag = tag
	ch.countHeld(m).queue(e).add(m)
	pe.s.NoteKept(m.size())
	return m
}

// Refuse holds a call from [Context.Next] that the guard is not ready for. The run must end there.
func (c *Context) Refuse(call Call, tag int) {
	c.chare.holdRefused(c.entry, call.Arg, ident.Ref{}, tag)
	c.run.refused = true
}

func (ch *Chare) holdUnchecked(m *heldMessage) { ch.countHeld(m).unchecked.add(m) }

// countHeld counts one more held message, and returns the set that it must be put in.
func (ch *Chare) countHeld(m *heldMessage) *heldSet {
	if ch.held == nil {
		ch.held = new(heldSet)
	}
	ch.held.n++
	ch.held.ranked = ch.held.ranked || m.Priority != 0
	ch.flags |= holding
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

// releaseHeld runs the most urgent held message that may now run, or a more urgent broadcast, and
// reports whether it did. If the PE has more urgent work, the message gets a turn after that.
func (ch *Chare) releaseHeld() bool {
	pe, h := ch.coll.pe, ch.held
	m, queue := ch.firstReady()
	switch {
	case m == nil:
		h.debt.message = nil
		return false
	case ch.flags&behind != 0 && ch.coll.offerLogAheadOf(ch, m.Priority):
		return true
	case ch.givesWay(m.Priority):
		ch.awaitTurn(m.Priority)
		h.debt.message = cmp.Or(h.debt.message, m)
		return false
	case queue < 0:
		h.unchecked.remove(m)
	default:
		h.queues[queue].remove(m)
	}
	if m == h.debt.message {
		h.debt.message = nil
	}
	h.n--
	if h.n == 0 {
		ch.flags &^= holding
	}
	priority, token := pe.s.SwapPriority(m.Priority), pe.s.Swap(m.token)
	pe.invoke(ch, pe.program.entries[m.Label], m.Arg, m.Reply)
	ch.moveIfCovered()
	pe.s.Resume(token)
	pe.s.SwapPriority(priority)
	pe.heldPool.put(m)
	return true
}

// firstReady returns the most urgent message that ch is ready for, or nil, and the number of its
// queue, or -1 if it is unchecked. Among equals, the queues come in order, and before the unchecked.
func (ch *Chare) firstReady() (first *heldMessage, queue int) {
	h := ch.held
	for i := range h.queues {
		if m := h.queues[i].firstReady(ch, first); m != nil {
			first, queue = m, i
			if !h.ranked {
				return first, queue
			}
		}
	}
	for len(h.unchecked.messages) > 0 {
		m := h.unchecked.inOrder()[0]
		if !m.isAheadOf(first) {
			break
		}
		e := ch.coll.pe.program.entries[m.Label]
		ready := !e.guarded
		if e.guarded {
			ready, m.tag = ch.isReadyFor(e, m.Arg)
		}
		if ready {
			return m, -1
		}
		h.unchecked.remove(m)
		h.queue(e).add(m)
	}
	return first, queue
}

// each visits the messages of h, which may be nil, in a repeatable order. It changes nothing.
func (h *heldSet) each(visit func(*heldMessage)) {
	if h == nil || h.n == 0 {
		return
	}
	for i := range h.queues {
		h.queues[i].each(visit)
	}
	h.unchecked.each(visit)
}

// all returns copies of what each visits.
func (h *heldSet) all() (all []heldMessage) {
	h.each(func(m *heldMessage) { all = append(all, *m) })
	return all
}

// heldPool keeps the heldMessages that have run, for reuse.
type heldPool struct {
	free freelist.List[heldMessage]
	args freelist.Bytes
}

// get returns a copy of the message that s is running.
func (p *heldPool) get(e *Entry, arg []byte, reply ident.Ref, s *sched.PE) *heldMessage {
	m := p.free.TakeOrNew()
	*m = heldMessage{Label: e.label, Reply: reply, Priority: s.Priority(), Arg: p.args.Clone(arg), token: s.NewToken()}
	return m
}

func (p *heldPool) put(m *heldMessage) {
	p.args.Put(m.Arg)
	m.Arg = nil
	p.free.Keep(m, keptHeld)
}
