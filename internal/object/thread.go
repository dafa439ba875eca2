package object

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// keptContexts is how many contexts of finished threads a PE keeps for reuse.
const keptContexts = 1024

// thread is the part of a Context that only a threaded method has.
type thread struct {
	coroutine *sched.Thread // nil once the method has returned
	place     int           // in threads.started
	isInit    bool
	priority  int64       // of its message
	token     sched.Token // keeps its Finish from ending while it waits

	wire     []byte // the argument at first, and later what a wait returns
	waitsFor string
	finish   fmt.Stringer // in place of waitsFor, if not nil
	noWait   string       // why it may not wait again, if it may not
	woken    bool         // but its node group's member has yet to be free
	serving  bool         // see Serve
	leads    bool         // see Lead

	// What ended a wait for a future:
	result   Result // in place of wire, if the value is not encoded
	timedOut bool
}

// threads is the contexts of a PE's threaded methods.
type threads struct {
	started []*Context // that have not returned
	spare   freelist.List[Context]
}

func (t *threads) add(pe *PE) *Context {
	c := t.spare.Take()
	if c == nil {
		c = pe.newContext()
	}
	c.thread = thread{place: len(t.started)}
	t.started = append(t.started, c)
	return c
}

func (t *threads) remove(c *Context) {
	last := len(t.started) - 1
	t.started[last].thread.place = c.thread.place
	t.started[c.thread.place] = t.started[last]
	t.started[last] = nil
	t.started = t.started[:last]
	c.chare = nil
	t.spare.Keep(c, keptContexts)
}

// startThread runs a threaded method until it returns or waits. Its chare is pinned until it returns.
func (pe *PE) startThread(ch *Chare, e *Entry, arg []byte, reply ident.Ref, isInit bool) {
	c := pe.threads.add(pe)
	c.chare, c.entry, c.reply = ch, e, reply
	c.thread.isInit = isInit
	c.thread.priority = pe.s.Priority()
	c.thread.token = pe.s.NewToken()
	c.thread.coroutine = pe.s.NewThread((*startTask)(c))
	ch.Pin()
	c.resume(arg, false)
}

// startTask is a Context as the task of its coroutine.
type startTask Context

func (t *startTask) Run() {
	c := (*Context)(t)
	for _, o := range c.observers {
		if o.Thread != nil {
			o.Thread()
		}
	}
	c.entry.Invoke(c, Call{c.chare.state, c.thread.wire})
	c.thread.coroutine = nil
}

// resume runs a threaded method until it returns or waits again, and then if asked what follows it.
//
// After a switch of coroutines the processor mispredicts each return, so few frames lie on either side.
func (c *Context) resume(wire []byte, followUp bool) {
	pe, ch, outer := c.pe, c.chare, c.pe.current
	if ch.flags&vacant != 0 {
		ch.coll.group.seat.wakeLater(c, wire)
		return
	}
	c.thread.wire = wire
	around := pe.s.Swap(c.thread.token)
	pe.enter(c, c.entry)
	if len(ch.coll.observers) > 0 {
		c.tellEnter()
	}
	c.countTurn()
	coroutine := c.thread.coroutine
	coroutine.AfterSwitch(coroutine.Switch())
	if len(c.observers) > 0 {
		c.tellLeave()
	}
	pe.leave(c, outer)
	c.thread.wire = nil
	if c.IsThreaded() {
		c.thread.token = pe.s.NewToken()
	} else {
		c.endThread()
	}
	if followUp && ch.flags&needsFollowUp != 0 {
		ch.FollowUp()
	}
	pe.s.Resume(around)
}

func (c *Context) endThread() {
	c.chare.Unpin()
	if c.thread.isInit {
		c.chare.born()
	}
	c.pe.threads.remove(c)
}

func (c *Context) countTurn() {
	if c.thread.leads {
		c.pe.turns.Body++
	} else {
		c.pe.turns.Chares++
	}
}

// IsThreaded reports whether the running method is.
func (c *Context) IsThreaded() bool { return c.thread.coroutine != nil }

// MayWait aborts unless the running method may call a function that waits. It is asked even
// when there is no need to wait, so that a mistake always shows.
func (c *Context) MayWait(call string) {
	if sched.Race || !c.live || !c.IsThreaded() || c.thread.noWait != "" {
		c.checkWait(call)
	}
}

func (c *Context) checkWait(call string) {
	c.Check()
	switch {
	case !c.IsThreaded() && c.entry.Arg == nil:
		c.s.Abortf("%s waits, which %s cannot; send the chare a threaded method from there", call, c.entry.Name())
	case !c.IsThreaded():
		c.s.Abortf("%s waits, but this method is not threaded; register it with\n\t%s.Threaded()", call, c.entry.Registration())
	case c.thread.noWait != "":
		c.s.Abortf("%s waits, which a method may not do %s", call, c.thread.noWait)
	}
}

// ForbidWaits makes any later wait of this threaded method abort, with a reason that follows
// "which a method may not do".
func (c *Context) ForbidWaits(reason string) { c.thread.noWait = reason }

// Serve says that the method works for other chares too from now on, or with false that it has stopped.
// To the observers that measure loads, it is not running meanwhile.
func (c *Context) Serve(on bool) {
	c.thread.serving = on
	for _, o := range c.observers {
		if o.MeasuresLoad && on {
			o.Leave(c)
		} else if o.MeasuresLoad {
			o.Enter(c)
		}
	}
}

// Wait gives up the PE until Wake, and returns what that was given, valid until the next wait.
// A deadlock's report says that the method "waits for" what.
func (c *Context) Wait(what string) []byte {
	c.WillWait(what)
	c.Suspend()
	return c.thread.wire
}

// WaitFor is Wait for a Finish, which is named only if a report needs that.
func (c *Context) WaitFor(finish fmt.Stringer) {
	c.thread.finish = finish
	c.Suspend()
	c.thread.finish = nil
}

// WillWait and then Suspend are Wait without its frame or its result.
func (c *Context) WillWait(what string) { c.thread.waitsFor = what }

// Suspend gives up the PE until Wake.
func (c *Context) Suspend() { c.thread.coroutine.Suspend() }

// Wake ends a wait now. It must be called outside any method, as in a handler or a task.
func (c *Context) Wake(wire []byte) { c.resume(wire, true) }

// Waker returns the task that calls Wake with no value. A method can defer it.
func (c *Context) Waker() sched.Task { return (*wakeTask)(c) }

type wakeTask Context

func (t *wakeTask) Run() { (*Context)(t).Wake(nil) }
