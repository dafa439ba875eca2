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

// receive delivers the messages at the front of a batch whose chares are here. It leaves
// any other to the scheduler, which gives it to [PE.route].
func (pe *PE) receive(batch *sched.Cursor) {
	for {
		rest := batch.Data[batch.At:]
		if len(rest) < sendRecordBytes {
			return
		}
		record := raw.View[sendRecord](rest)
		label, n, ok := record.header.Plain()
		size := message.WordBytes + message.Padded(n)
		if !ok || n < addressBytes || size > len(rest) {
			return
		}
		to := record.to.ref()
		route := pe.router.cache.Slot(to)
		ch := route.Here
		if route.Ref != to {
			ch = pe.findHere(to)
		}
		if ch == nil {
			return
		}
		batch.At += size
		e, arg, run := pe.program.entries[label], rest[sendRecordBytes:message.WordBytes+n], &pe.plain.run
		run.calls = 1
		if len(rest) >= 2*size && ch.canRun(e) {
			run.limit = pe.s.Budget()
			run.batch, run.header, run.argBytes = batch, record.header, len(arg)
		}
		pe.deliver(ch, e, arg, ident.Ref{})
		if pe.s.Ran(run.calls) {
			return
		}
	}
}

// deliver runs a message on its chare, or holds it. Every message to a chare ends here.
func (pe *PE) deliver(ch *Chare, e *Entry, arg []byte, reply ident.Ref) {
	if (e.guarded || ch.flags&blocked != 0) && ch.hold(e, arg, reply) {
		return
	}
	last := pe.invoke(ch, e, arg, reply)
	if last.flags&needsFollowUp != 0 {
		last.FollowUp()
	}
}

// Deliver runs a method on ch as if its message had just come. It must be called outside any method.
func (ch *Chare) Deliver(e *Entry, arg []byte) { ch.coll.pe.deliver(ch, e, arg, ident.Ref{}) }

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
		c = new(pe.newContext())
	}
	c.chare, c.entry, c.reply = ch, e, reply
	c.enter()
	pe.turns.Chares++
	e.Invoke(c, ch.state, arg)
	c.run.limit = 0
	c.leave(outer)
	if outer != nil {
		outer.countTurn()
	}
	return c.chare
}

// enter gives the PE to c's method.
func (c *Context) enter() {
	c.live = true
	c.pe.current = c
	c.s.Label(c.entry.header)
	if c.chare.flags&observed != 0 {
		c.tellEnter()
	}
}

// leave gives the PE back to outer, which is nil outside any method.
func (c *Context) leave(outer *Context) {
	if len(c.observers) > 0 {
		c.tellLeave()
	}
	c.live = false
	c.pe.current = outer
}

func (c *Context) tellEnter() {
	c.observers = c.chare.coll.observers
	for _, o := range c.observers {
		if o.Enter != nil {
			o.Enter(c)
		}
	}
}

func (c *Context) tellLeave() {
	for _, o := range c.observers {
		if o.Leave != nil {
			o.Leave(c)
		}
	}
	c.observers = nil
}

// A run is calls of one entry, on chare after chare, between which the PE stays in the entry's
// own loop: for like messages that follow each other in a batch, or for the elements that
// await a broadcast. Most deliveries are a run of one.
type run struct {
	calls, limit int // limit is 0 unless the next invoke may go on

	batch    *sched.Cursor // nil in a broadcast
	header   sched.Header  // of each record
	argBytes int

	sweeping *Collection
	cursor   uint64 // the broadcast's place in the log
	arg      []byte
}

// canRun reports whether e can be called on ch with nothing to check or to tell first.
func (ch *Chare) canRun(e *Entry) bool { return e.simple && ch.flags&(blocked|observed) == 0 }

// Next moves a run on to its next chare, and returns the state and the argument. The state is
// zero at the end. Next calls nothing, so it saves no register.
func (c *Context) Next() (state raw.Pointer, arg []byte) {
	run := &c.run
	if run.calls >= run.limit || c.chare.flags != 0 || c.s.Called() {
		return raw.Pointer{}, nil
	}
	var ch *Chare
	if batch := run.batch; batch != nil {
		rest, size := batch.Data[batch.At:], sendRecordBytes+message.Padded(run.argBytes)
		if len(rest) < size {
			return raw.Pointer{}, nil
		}
		record := raw.View[sendRecord](rest)
		to := record.to.ref()
		route := c.pe.router.cache.Slot(to)
		ch = route.Here
		if record.header != run.header || route.Ref != to || ch == nil || ch.flags&(blocked|observed) != 0 {
			return raw.Pointer{}, nil
		}
		batch.At += size
		arg = rest[sendRecordBytes:][:run.argBytes]
	} else {
		ch = run.sweeping.takeIfAt(run.cursor)
		if ch == nil {
			return raw.Pointer{}, nil
		}
		arg = run.arg
	}
	run.calls++
	c.chare = ch
	return ch.state, arg
}
