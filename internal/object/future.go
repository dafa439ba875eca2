package object

import (
	"bytes"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

type futures struct {
	id    ID
	slots slots[future]
}

// future is a value that has not been read. Reading removes it.
type future struct {
	filled bool
	wire   []byte
	local  Result // in place of wire, from a Go function
	waiter *Context
	timer  *sched.Timer
	then   Callback
}

// Result is a value that has not left its PE, so it is not encoded yet.
type Result interface{ Encode() ([]byte, error) }

func init() {
	handlers[kindFuture] = func(pe *PE, _ uint16, body []byte) {
		r, wire := open[Ref](body)
		pe.complete(r.Key, wire, nil)
	}
}

// NewFuture makes a future that belongs to this PE.
func (c *Context) NewFuture() Ref {
	pe := c.Check()
	key, f := pe.futures.slots.add()
	if f == nil {
		pe.s.Abortf("a PE can have at most %d unread futures", placeMask)
	}
	return Ref{pe.futures.id, key}
}

// Reply gives the result of a Callable method to its caller.
func (c *Context) Reply(wire []byte) { c.pe.fill(c.reply, wire, 0) }

func (pe *PE) checkFuture(r Ref) {
	if r.ID == 0 {
		pe.s.Abort(errZero("Future"))
	} else if r.ID.serial() != pe.futures.id.serial() {
		pe.s.Abortf("a Future from before the restart was used; futures are not saved")
	}
}

func (pe *PE) fill(r Ref, wire []byte, priority int64) {
	pe.checkFuture(r)
	send(pe, envelope{to: r.ID.creator(), kind: kindFuture, priority: priority}, r, wire)
}

// complete gives a future its value, unless it has had one.
func (pe *PE) complete(key uint64, wire []byte, local Result) {
	at := pe.futures.slots.get(key)
	if at == nil || at.filled {
		return
	}
	f := *at
	if f.waiter == nil && f.then == (Callback{}) {
		at.filled, at.wire, at.local = true, bytes.Clone(wire), local
		return
	}
	pe.futures.slots.remove(key)
	if f.waiter == nil {
		pe.fire(f.then, pe.encoded(wire, local), nil)
		return
	}
	pe.s.Stop(f.timer)
	f.waiter.local, f.waiter.timedOut = local, false
	f.waiter.wake(wire)
}

func (pe *PE) encoded(wire []byte, local Result) []byte {
	if local == nil {
		return wire
	}
	wire, err := local.Encode()
	pe.must(err)
	return wire
}

// unread returns a future that may be read here and now.
func (pe *PE) unread(r Ref) *future {
	if pe.checkFuture(r); r.ID != pe.futures.id {
		pe.s.Abortf("a Future made on PE %d cannot be read on another PE", r.ID.creator())
	}
	f := pe.futures.slots.get(r.Key)
	if f == nil || f.waiter != nil || f.then != (Callback{}) {
		pe.s.Abortf("a Future was read twice; reading consumes its value")
	}
	return f
}

// Forever is the patience of a plain Get.
const Forever time.Duration = -1 << 63

// Get waits for a future's value, for at most limit. The value is local if that
// is not nil, and wire is valid until the next wait.
func (c *Context) Get(r Ref, limit time.Duration) (wire []byte, local Result, ok bool) {
	c.mayWait("Future.Get")
	pe := c.pe
	if f := pe.unread(r); limit != Forever && !f.filled {
		var timer *sched.Timer
		timer = pe.s.After(limit, task(func() {
			if f := pe.futures.slots.get(r.Key); f != nil && f.timer == timer {
				f.waiter, f.timer, c.timedOut = nil, nil, true
				c.wake(nil)
			}
		}))
		f.timer = timer
	}
	wire = c.await(r, "a Future")
	local, c.local = c.local, nil
	return wire, local, !c.timedOut
}

func (c *Context) await(r Ref, what string) []byte {
	f := c.pe.futures.slots.get(r.Key)
	if !f.filled {
		f.waiter = c
		return c.wait(what)
	}
	wire := f.wire
	c.local, c.timedOut = f.local, false
	c.pe.futures.slots.remove(r.Key)
	return wire
}

// Then sends a future's value to cb.
func (c *Context) Then(r Ref, cb Callback) {
	pe := c.Check()
	pe.checkCallback(cb)
	f := pe.unread(r)
	if f.then = cb; f.filled {
		f.filled = false
		pe.complete(r.Key, f.wire, f.local)
	}
}
