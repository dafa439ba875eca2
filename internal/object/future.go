package object

import (
	"bytes"
	"reflect"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// futures is those that a PE keeps, and that have not been read. This file has what happens on
// that PE, and futureafar.go how another reads one.
type futures struct {
	handles[future]
	pe         *PE
	firstSaved uint64 // the futures of earlier epochs were lost in a restart
	watches    watches
}

// future is a value that has not been read. Reading removes it.
type future struct {
	filled  bool
	sibling bool         // then is the stand-in of a node group's member in this process
	watched bool         // by a method on another PE, now or earlier
	typ     reflect.Type // of the value; nil for the runtime's own, and for one from a checkpoint
	saved   *savedType   // in its place, for one from a checkpoint
	wire    []byte
	result  Result // in place of wire

	waiter *Context
	caller Caller       // in place of a waiter
	timer  *sched.Timer // that limits its wait
	watch  *watch       // of a method on this PE
	then   ident.Callback
	token  sched.Token // of the call of Then
}

func (f *future) hasReader() bool {
	return f.waiter != nil || f.watch != nil || f.then != ident.Callback{}
}

// Result is a value that is not in wire form: it has not left its PE, or comes from a checkpoint.
type Result interface {
	// Encode returns the wire form. plan is that of the future's type.
	Encode(plan *codec.Plan) ([]byte, error)
}

func (all *futures) begin(pe *PE, epoch uint64) {
	all.pe = pe
	all.handles.begin(pe, epoch)
}

// NewFuture makes a future for the runtime's own use, which this PE keeps.
func (c *Context) NewFuture() ident.Ref { return c.NewFutureOf(nil) }

// NewFutureOf makes a future that this PE keeps. A checkpoint needs the type of its value.
func (c *Context) NewFutureOf(typ reflect.Type) ident.Ref {
	all := &c.Check().futures
	key, f := all.slots.Add()
	if f == nil {
		all.refuseMore()
	}
	f.typ = typ
	return ident.Ref{ID: all.id, Key: key}
}

func (all *futures) refuseMore() {
	all.pe.s.Abortf("a PE can have at most %d unread futures", slots.Max)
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
func (pe *PE) FillWith(r ident.Ref, result Result) { pe.futures.complete(r, nil, result) }

// keeperOf returns the PE that keeps a future, and aborts if none can.
func (all *futures) keeperOf(r ident.Ref) int {
	switch {
	case r.ID == 0:
		all.pe.s.Abort(ident.ErrZero("Future"))
	case r.ID.Serial() < all.firstSaved:
		all.pe.s.Abortf("a Future from before the restart was used, but an earlier release wrote that checkpoint, and did not save futures")
	}
	return all.pe.Keeper(r)
}

// urgentValue starts a labelFuture that has a priority. Any other starts with only the Ref.
type urgentValue struct {
	ident.Ref
	Priority int64
}

func (all *futures) send(r ident.Ref, wire []byte, priority int64) {
	pe, keeper := all.pe, r.ID.Creator()
	if r.ID == 0 || r.ID.Serial() != all.id.Serial() {
		keeper = all.keeperOf(r)
	}
	if priority >= 0 && !pe.s.Large(len(wire)) && !pe.port.HasNewGroups() {
		body := pe.s.Reserve(keeper, sched.Head(kindControl, labelFuture), replyBytes+len(wire))
		raw.Store(body, r)
		copy(body[replyBytes:], wire)
		pe.s.Commit()
		return
	}
	envelope := control(keeper, labelFuture)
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
		all.complete(r, wire, nil)
		return
	}
	v, wire := raw.Open[urgentValue](m.Body)
	if !all.pe.s.Outranked(v.Priority) {
		all.complete(v.Ref, wire, nil)
		return
	}
	// A task, since that neither starves nor keeps more urgent messages waiting.
	r, kept := v.Ref, bytes.Clone(wire)
	all.pe.s.Defer(all.pe.s.Covering(func() { all.complete(r, kept, nil) }))
}

// complete gives a future its value, unless it has had one.
func (all *futures) complete(r ident.Ref, wire []byte, result Result) {
	if waiter := all.fill(r, wire, result); waiter != nil {
		waiter.Wake(wire)
	}
}

// fill is complete, but returns the method that the caller must wake with the value, if any.
func (all *futures) fill(r ident.Ref, wire []byte, result Result) (waiter *Context) {
	f := all.find(r)
	if f == nil || f.filled {
		return nil
	}
	if f.watched {
		all.tellWatchers(r)
	}
	waiter = f.waiter
	if waiter == nil {
		return all.fillUnawaited(r, f, wire, result)
	}
	if f.timer != nil {
		all.pe.s.Stop(f.timer)
	}
	all.remove(r)
	waiter.thread.result = result
	return waiter
}

func (all *futures) fillUnawaited(r ident.Ref, f *future, wire []byte, result Result) (watcher *Context) {
	if caller := f.caller; caller != nil {
		all.remove(r)
		caller.Answer(wire)
		return nil
	}
	if f.sibling && result != nil {
		all.handOver(f.then.Target, result)
		all.remove(r)
		return nil
	}
	if f.then != (ident.Callback{}) {
		then, typ, token := f.then, f.typ, f.token
		all.remove(r)
		if then.Mode() == ident.ModeFuture && !token.Covered() { // the value has yet to arrive
			token = all.pe.s.NewToken()
		}
		outer := all.pe.s.Swap(token)
		all.fire(then, typ, wire, result)
		all.pe.s.Resume(outer)
		return nil
	}
	f.filled = true
	kept := make([]byte, len(wire)) // quicker than bytes.Clone, which rounds up
	copy(kept, wire)
	f.wire, f.result = kept, result
	if f.watch != nil {
		return f.watch.sawFilled(r)
	}
	return nil
}

func (all *futures) fire(cb ident.Callback, typ reflect.Type, wire []byte, result Result) {
	if result != nil {
		var err error
		wire, err = result.Encode(codec.Of(typ))
		all.pe.port.Must(err)
	}
	all.pe.Fire(cb, wire)
}

const readTwice = "a Future was read twice, or read and also dropped; either consumes it"

// unread returns a future that may be read now, or nil if another PE keeps it.
func (all *futures) unread(r ident.Ref) *future {
	if r.ID != all.id && all.keeperOf(r) != all.pe.id {
		return nil
	}
	f := all.find(r)
	if f == nil || f.hasReader() {
		all.pe.s.Abortf(readTwice)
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
	if f == nil {
		return c.beginGetAfar(r, limit)
	}
	if limit != Forever && !f.filled {
		c.limitWait(f, r, limit)
	}
	c.WillWait("a Future")
	c.thread.wire, filled = c.read(f, r)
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
func (c *Context) read(f *future, r ident.Ref) (wire []byte, filled bool) {
	if !f.filled {
		f.waiter = c
		return nil, false
	}
	wire = f.wire
	c.thread.result = f.result
	c.pe.futures.remove(r)
	return wire, true
}

func (c *Context) limitWait(f *future, r ident.Ref, limit time.Duration) {
	var timer *sched.Timer
	timer = c.s.After(limit, sched.Func(func() {
		if f := c.pe.futures.find(r); f != nil && f.timer == timer {
			f.waiter, f.timer = nil, nil
			c.thread.timedOut = true
			c.Wake(nil)
		}
	}))
	f.timer = timer
}

// Await returns the encoded value of a future that the running method has just made, and first
// waits for it if need be. The method must be threaded.
func (c *Context) Await(r ident.Ref, what string) []byte {
	if wire, filled := c.read(c.pe.futures.find(r), r); filled {
		return wire
	}
	return c.Wait(what)
}

// Then sends a future's value, which is a typ, to cb.
func (c *Context) Then(r ident.Ref, typ reflect.Type, cb ident.Callback) {
	all := &c.Check().futures
	all.pe.CheckCallback(cb)
	switch f := all.unread(r); {
	case f == nil:
		f = c.fetch(r, typ, cb.Priority)
		f.then, f.token = cb, c.s.NewToken()
	case !f.filled:
		f.then, f.token = cb, c.s.NewToken()
	default:
		wire, result := f.wire, f.result
		all.remove(r)
		all.fire(cb, typ, wire, result)
	}
}

// reportThens adds the calls of Then that a Finish waits for.
func (all *futures) reportThens(r *Report) {
	for f := range all.slots.Values {
		if f.token.Covered() {
			r.AddCovered(f.token, "calls of Then", func() string { return "a Future that was given to Then has no value" })
		}
	}
}

// Drop frees a future that nobody will read. A value that comes later finds no future.
func (c *Context) Drop(r ident.Ref) {
	all := &c.Check().futures
	if all.keeperOf(r) == all.pe.id {
		all.drop(r)
	} else {
		all.ask(request{Op: opDrop, Future: r})
	}
}

func (all *futures) drop(r ident.Ref) {
	f := all.find(r)
	if f == nil || f.hasReader() {
		all.pe.s.Abortf("a Future was dropped twice, or dropped and also read; either consumes it")
	}
	if f.watched {
		all.tellWatchers(r) // so that they abort, and do not wait for ever
	}
	all.remove(r)
}
