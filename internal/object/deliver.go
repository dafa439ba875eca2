package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// sendRecord is the start of a kindSend, as it lies in a batch.
type sendRecord struct {
	header sched.Header
	to     address
}

const sendRecordBytes = message.WordBytes + addressBytes

// receive delivers the messages at the front of a batch whose chares or futures are here. It leaves
// any other to the scheduler, which gives it to [PE.route].
func (pe *PE) receive(batch *sched.Cursor) {
	for {
		rest := batch.Data[batch.At:]
		if len(rest) < sendRecordBytes {
			return
		}
		record := raw.View[sendRecord](rest)
		label, n, ok := (record.header ^ batch.Flags).Plain()
		size := message.WordBytes + message.Padded(n)
		if n < addressBytes || size > len(rest) {
			return
		}
		if !ok {
			pe.receiveCalls(batch)
			return
		}
		ch := pe.here(record.to.ref())
		if ch == nil {
			return
		}
		batch.At += size
		e, arg, run := pe.program.entries[label], rest[sendRecordBytes:message.WordBytes+n], &pe.plain.run
		run.calls = 1
		if len(rest) >= 2*size && !e.Threaded {
			run.limit = pe.s.Budget()
			run.batch, run.header = batch, record.header
			run.size, run.lastAt = size, len(batch.Data)-size
			run.argAt, run.argBytes = min(len(arg), 1)*sendRecordBytes, len(arg) // an empty one must not point past the batch
		}
		pe.deliver(ch, e, arg, ident.Ref{})
		due := pe.s.Ran(run.calls)
		if due {
			return
		}
	}
}

// receiveCalls is receive for calls, and for the values of futures.
func (pe *PE) receiveCalls(batch *sched.Cursor) {
	for due := false; !due; due = pe.s.Ran(1) {
		rest := batch.Data[batch.At:]
		if len(rest) < sendRecordBytes {
			return
		}
		record := raw.View[sendRecord](rest)
		header := record.header ^ batch.Flags
		label, n, _ := header.Plain()
		size := message.WordBytes + message.Padded(n)
		if n < addressBytes || size > len(rest) {
			return
		}
		switch after := rest[sendRecordBytes : message.WordBytes+n]; {
		case header.Is(kindCall) && len(after) >= replyBytes:
			ch := pe.here(record.to.ref())
			if ch == nil {
				return
			}
			batch.At += size
			pe.deliver(ch, pe.program.entries[label], after[replyBytes:], raw.Load[ident.Ref](after))
		case header.Is(kindControl) && label == labelFuture && pe.s.Priority() == 0:
			batch.At += size
			pe.s.Label(sched.Head(kindControl, labelFuture))
			if waiter := pe.futures.fill(record.to.ref(), after, nil); waiter != nil { // a Ref is an address with no sender
				waiter.Wake(after)
			}
		default:
			return
		}
	}
}

// deliver runs a message on its chare, or holds it. Every message to a chare ends here, by itself
// or in the run that an earlier one began here.
func (pe *PE) deliver(ch *Chare, e *Entry, arg []byte, reply ident.Ref) {
	if e.guarded || ch.flags&blocked != 0 {
		held := ch.hold(e, arg, reply)
		if held != nil {
			pe.plain.run.limit = 0
			return
		}
	}
	last := pe.invoke(ch, e, arg, reply)
	if last.flags&needsFollowUp != 0 {
		refused := pe.plain.run.refused
		pe.plain.run.refused = false
		last.followUp(e.Type != nil && !refused) // a builtin changes nothing that a guard can see
	}
}

// Deliver runs a method on ch as if its message had just come. It must be called outside any method.
func (ch *Chare) Deliver(e *Entry, arg []byte) { ch.coll.pe.deliver(ch, e, arg, ident.Ref{}) }

// DeliverPersonally is Deliver for a method that is meant for ch alone. If it is
// held, the next element at the index does not inherit it.
func (ch *Chare) DeliverPersonally(e *Entry, arg []byte) {
	held := ch.hold(e, arg, ident.Ref{})
	if held != nil {
		held.Personal = true
		return
	}
	ch.Invoke(e, arg)
	ch.FollowUp()
}

// Invoke is Deliver for a method that is never held, and leaves [Chare.FollowUp] to the caller.
func (ch *Chare) Invoke(e *Entry, arg []byte) { ch.coll.pe.invoke(ch, e, arg, ident.Ref{}) }

// invoke runs a method until it returns or waits. If that began a run, it returns the
// run's last chare, and otherwise ch.
func (pe *PE) invoke(ch *Chare, e *Entry, arg []byte, reply ident.Ref) (last *Chare) {
	if e.Threaded {
		pe.startThread(ch, e, arg, reply, false)
		return ch
	}
	c, outer := &pe.plain, pe.current
	if outer != nil { // an init that Local could not wait for
		c = pe.newContext()
	}
	c.chare, c.entry, c.reply = ch, e, reply
	pe.enter(c, e)
	if ch.flags&observed != 0 {
		c.tellEnter()
	}
	pe.turns.Chares++
	e.Invoke(c, Call{ch.state, arg})
	c.run.limit = 0
	if len(c.observers) > 0 {
		c.tellLeave()
	}
	pe.leave(c, outer)
	return c.chare
}

// enter gives the PE to c, whose entry is e.
func (pe *PE) enter(c *Context, e *Entry) {
	c.live = true
	pe.current = c
	pe.s.Label(e.header)
}

// leave gives the PE back from c to outer, which is nil outside any method.
func (pe *PE) leave(c, outer *Context) {
	c.live = false
	pe.current = outer
	if outer != nil {
		outer.countTurn()
	}
}

func (c *Context) tellEnter() {
	coll := c.chare.coll
	c.observers, c.passer, c.countsSends = coll.observers, coll.passer, coll.countsSends
	for _, o := range c.observers {
		if o.Enter != nil && (!c.thread.serving || !o.MeasuresLoad) {
			o.Enter(c)
		}
	}
}

func (c *Context) tellLeave() {
	for _, o := range c.observers {
		if o.Leave != nil && (!c.thread.serving || !o.MeasuresLoad) {
			o.Leave(c)
		}
	}
	c.observers, c.passer, c.countsSends = nil, nil, false
}
