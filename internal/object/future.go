package object

import (
	"bytes"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// futures is those that a PE has made, and that have not been read.
type futures struct {
	pe    *PE
	id    ident.ID
	slots slots.Table[future]
}

// future is a value that has not been read. Reading removes it.
type future struct {
	filled bool
	wire   []byte
	result Result // in place of wire, if the value has not left this PE

	waiter *Context
	timer  *sched.Timer // that limits its wait
	then   ident.Callback
}

func (f *future) hasReader() bool { return f.waiter != nil || f.then != ident.Callback{} }

// Result is a value that has not left its PE, so it is not encoded yet.
type Result interface{ Encode() ([]byte, error) }

func (all *futures) begin(pe *PE, epoch uint64) {
	all.pe = pe
	all.id = ident.MakeID(ident.ClassFuture, pe.id, epoch)
	all.slots.Origin = pe.origin
}

// NewFuture makes a future that belongs to this PE.
func (c *Context) NewFuture() ident.Ref {
	all := &c.Check().futures
	key, f := all.slots.Add()
	if f == nil {
		c.s.Abortf("a PE can have at most %d unread futures", slots.Max)
	}
	return ident.Ref{ID: all.id, Key: key}
}

// Reply gives the result of a Callable method to its caller, as urgently as that asked.
func Reply[R any](c *Context, plan *codec.Plan, result *R) {
	if plan.Flat {
		c.sendReply(raw.BytesOf(result))
	} else {
		c.sendReply(Encode(c, plan, result))
	}
}

func (c *Context) sendReply(wire []byte) {
	priority := c.s.Priority()
	if c.IsThreaded() {
		priority = c.thread.priority
	}
	c.pe.futures.send(c.reply, wire, priority)
}

// Fill sends an encoded value to a future, on any PE.
func (pe *PE) Fill(r ident.Ref, wire []byte) { pe.futures.send(r, wire, 0) }

// FillWith gives a future of this PE a value that is not encoded. It must be called outside any method.
func (pe *PE) FillWith(r ident.Ref, result Result) { pe.futures.complete(r.Key, nil, result) }

func (all *futures) check(r ident.Ref) {
	switch {
	case r.ID == 0:
		all.pe.s.Abort(ident.ErrZero("Future"))
	case r.ID.Serial() != all.id.Serial():
		all.pe.s.Abortf("a Future from before the restart was used; futures are not saved")
	}
}

// urgentValue starts a labelFuture that has a priority. Any other starts with only the Ref.
type urgentValue struct {
	ident.Ref
	Priority int64
}

func (all *futures) send(r ident.Ref, wire []byte, priority int64) {
	all.check(r)
	pe := all.pe
	if priority >= 0 && !pe.s.Large(len(wire)) && !pe.port.HasNewGroups() {
		body := pe.s.Reserve(r.ID.Creator(), sched.Head(kindControl, labelFuture), replyBytes+len(wire))
		raw.Store(body, r)
		copy(body[replyBytes:], wire)
		pe.s.Commit()
		return
	}
	envelope := control(r.ID.Creator(), labelFuture)
	envelope.Priority = message.Toward(priority)
	if envelope.Priority == 0 {
		message.Send(&all.pe.port, envelope, r, wire)
	} else {
		message.Send(&all.pe.port, envelope, urgentValue{r, priority}, wire)
	}
}

func (all *futures) onValue(m message.Message) {
	if m.Priority == 0 {
		r, wire := raw.Open[ident.Ref](m.Body)
		all.complete(r.Key, wire, nil)
		return
	}
	v, wire := raw.Open[urgentValue](m.Body)
	if !all.pe.s.Outranked(v.Priority) {
		all.complete(v.Key, wire, nil)
		return
	}
	// A task, since that neither starves nor keeps more urgent messages waiting.
	key, kept := v.Key, bytes.Clone(wire)
	all.pe.s.Defer(sched.Func(func() { all.complete(key, kept, nil) }))
}

// complete gives a future its value, unless it has had one.
func (all *futures) complete(key uint64, wire []byte, result Result) {
	if waiter := all.fill(key, wire, result); waiter != nil {
		waiter.Wake(wire)
	}
}

// fill is complete, but returns the method that the caller must wake with the value, if any.
func (all *futures) fill(key uint64, wire []byte, result Result) (waiter *Context) {
	slot := all.slots.Get(key)
	if slot == nil || slot.filled {
		return nil
	}
	if !slot.hasReader() {
		*slot = future{filled: true, wire: bytes.Clone(wire), result: result}
		return nil
	}
	waiter = slot.waiter
	if waiter == nil {
		then := slot.then
		all.slots.Remove(key)
		all.fire(then, wire, result)
		return nil
	}
	if slot.timer != nil {
		all.pe.s.Stop(slot.timer)
	}
	all.slots.Remove(key)
	waiter.thread.result = result
	return waiter
}

func (all *futures) fire(cb ident.Callback, wire []byte, result Result) {
	if result != nil {
		var err error
		wire, err = result.Encode()
		all.pe.port.Must(err)
	}
	all.pe.Fire(cb, wire)
}

// unread returns a future that may be read here and now.
func (all *futures) unread(r ident.Ref) *future {
	if r.ID != all.id {
		all.check(r)
		all.pe.s.Abortf("a Future made on PE %d cannot be read on another PE", r.ID.Creator())
	}
	f := all.slots.Get(r.Key)
	if f == nil || f.hasReader() {
		all.pe.s.Abortf("a Future was read twice; reading consumes its value")
	}
	return f
}

// Forever is the limit of a plain Get.
const Forever time.Duration = -1 << 63

// BeginGet starts to read a future, with a limit on the wait. If it reports false, the caller must
// call [Context.Suspend] before [Context.EndGet].
func (c *Context) BeginGet(r ident.Ref, limit time.Duration) (filled bool) {
	c.MayWait("Future.Get")
	f := c.pe.futures.unread(r)
	if limit != Forever && !f.filled {
		c.limitWait(f, r.Key, limit)
	}
	c.WillWait("a Future")
	c.thread.wire, filled = c.read(f, r.Key)
	return filled
}

// EndGet returns the value, unless the limit has passed. It is result if that is not nil, and
// otherwise wire, which is valid until the next wait.
func (c *Context) EndGet() (wire []byte, result Result, ok bool) {
	result, ok = c.thread.result, !c.thread.timedOut
	c.thread.result, c.thread.timedOut = nil, false
	return c.thread.wire, result, ok
}

// read consumes a future that has its value, and otherwise makes c its waiter.
func (c *Context) read(f *future, key uint64) (wire []byte, filled bool) {
	if !f.filled {
		f.waiter = c
		return nil, false
	}
	wire = f.wire
	c.thread.result = f.result
	c.pe.futures.slots.Remove(key)
	return wire, true
}

func (c *Context) limitWait(f *future, key uint64, limit time.Duration) {
	var timer *sched.Timer
	timer = c.s.After(limit, sched.Func(func() {
		if f := c.pe.futures.slots.Get(key); f != nil && f.timer == timer {
			*f = future{}
			c.thread.timedOut = true
			c.Wake(nil)
		}
	}))
	f.timer = timer
}

// Await returns the encoded value of a future that the running method has just made, and first
// waits for it if need be. The method must be threaded.
func (c *Context) Await(r ident.Ref, what string) []byte {
	if wire, filled := c.read(c.pe.futures.slots.Get(r.Key), r.Key); filled {
		return wire
	}
	return c.Wait(what)
}

// Then sends a future's value to cb.
func (c *Context) Then(r ident.Ref, cb ident.Callback) {
	pe := c.Check()
	pe.CheckCallback(cb)
	f := pe.futures.unread(r)
	if !f.filled {
		f.then = cb
		return
	}
	wire, result := f.wire, f.result
	pe.futures.slots.Remove(r.Key)
	pe.futures.fire(cb, wire, result)
}
