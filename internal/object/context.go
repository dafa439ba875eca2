package object

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Context is a running method.
type Context struct {
	pe    *PE
	s     *sched.PE // pe.s, one load nearer
	live  bool      // the method has the PE
	quick bool      // its sends may take the short ways
	chare *Chare
	entry *Entry
	reply Ref // the future of a Call

	// For a threaded method:
	thread   *sched.Thread
	wire     []byte // its argument at first, later what it waited for
	local    Result // what it waited for, if that is not encoded
	timedOut bool
	init     bool
	waitsFor string
	noWait   string // why it may not wait again, if it may not
	place    int    // in threads.all
}

// Check returns the PE, or ends the job if c is not in its method.
func (c *Context) Check() *PE {
	if !c.live {
		c.misused()
	}
	return c.pe
}

func (c *Context) misused() {
	if c.pe == nil {
		panic(errZero("Ctx"))
	}
	c.pe.s.Node().Fail(fmt.Errorf("PE %d: a Ctx was used after its method returned, or on another goroutine, near %s", c.pe.id, userCaller()))
	runtime.Goexit()
}

// userCaller returns the place in the program that called into the library.
func userCaller() string {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	own := reflect.TypeFor[Context]().PkgPath()
	face := strings.TrimSuffix(own, "internal/object") + "chare."
	for {
		f, more := frames.Next()
		if !more || !strings.HasPrefix(f.Function, own+".") && !strings.HasPrefix(f.Function, face) {
			return fmt.Sprintf("%s:%d", f.File, f.Line)
		}
	}
}

// Sched returns the scheduler of the PE.
func (c *Context) Sched() *sched.PE { return c.Check().s }

// Lookup returns the entry of a func value, or nil.
func (c *Context) Lookup(key registry.Key) *Entry { return c.Check().entries.Get(key) }

// Self returns the running chare, which must be a T, and its shape.
func Self[T any](c *Context) (Ref, Shape) {
	c.Check()
	ch := c.chare
	if typ := ch.coll.typ; typ == nil || typ.Key != registry.TypeKey[T]() {
		c.notA(reflect.TypeFor[T]())
	}
	return ch.Ref, ch.coll.Shape
}

func (c *Context) notA(t reflect.Type) {
	if c.chare.coll.typ == nil {
		c.pe.s.Abortf("the body is not a chare, so it is no %s", registry.TypeName(t))
	}
	c.pe.s.Abortf("the running chare's type is %s, not %s", c.chare.coll.typ.Name, registry.TypeName(t))
}

// InArray reports whether a chare is an element of an array.
func (r Ref) InArray() bool { return r.ID.class() == classArray }

// InGroup reports whether a chare is a member of a group or a node group.
func (r Ref) InGroup() bool { return r.ID.class() >= classGroup }

// Index returns the index of the running chare.
func (c *Context) Index() Index {
	c.Check()
	return c.chare.coll.Shape.Index(c.chare.Ref)
}

// Log returns a logger tagged with the PE and the chare.
func (c *Context) Log() *zerolog.Logger {
	pe := c.Check()
	return new(pe.process.job.Log.With().Int("pe", pe.id).Stringer("chare", c.chare).Logger())
}

// Destroy ends the running chare when its method returns.
func (c *Context) Destroy() {
	c.movable("destroyed")
	c.chare.flags |= dying
}

func (c *Context) movable(verb string) {
	if pe := c.Check(); c.chare.coll.typ == nil {
		pe.s.Abortf("the body cannot be %s", verb)
	} else if c.chare.InGroup() {
		pe.s.Abortf("a member of a group cannot be %s", verb)
	}
}

// CheckPE aborts unless n is a PE of the job.
func (c *Context) CheckPE(n int) {
	if pe := c.Check(); n < 0 || n >= pe.pes {
		pe.s.Abortf("PE %d is out of range: the job has PEs 0 to %d", n, pe.pes-1)
	}
}

// After sends cb once d has passed.
func (c *Context) After(d time.Duration, cb Callback) {
	pe := c.Check()
	pe.checkCallback(cb)
	put(&pe.timers, cb, pe.timers[cb]+1)
	pe.s.After(d, sched.Func(func() {
		if pe.timers[cb]--; pe.timers[cb] == 0 {
			delete(pe.timers, cb)
		}
		pe.fire(cb, nil, nil)
	}))
}

// OnQuiescence sends cb when the job is next quiescent.
func (c *Context) OnQuiescence(cb Callback) {
	pe := c.Check()
	pe.checkCallback(cb)
	pe.s.OnQuiescence(sched.Func(func() { pe.fire(cb, nil, nil) }))
}

// WaitQuiescence returns when the job is next quiescent.
func (c *Context) WaitQuiescence() {
	c.mayWait("WaitQuiescence")
	c.pe.s.OnQuiescence((*resumption)(c))
	c.wait("quiescence")
}

// invoke runs a method until it returns or waits.
func (pe *PE) invoke(ch *Chare, e *Entry, arg []byte, reply Ref) {
	if e.Threaded {
		pe.startThread(ch, e, arg, reply, false)
		return
	}
	c, outer := &pe.plain.Context, pe.current
	if outer == nil && len(pe.observers) == 0 {
		c.reply = reply
		e.Invoke(e, ch.state, pe.enterPlain(ch, e), arg)
		c.live, pe.current = false, nil
		return
	}
	if outer != nil { // an init that Local could not wait for
		c = &Context{pe: pe, s: pe.s}
	}
	c.chare, c.entry, c.reply = ch, e, reply
	pe.enter(c)
	e.Invoke(e, ch.state, c, arg)
	pe.leave(c, outer)
}

func (pe *PE) enter(c *Context) {
	c.live, c.quick, pe.current = true, pe.quick && !c.chare.coll.metered(), c
	pe.s.Label(c.entry.header)
	for _, o := range pe.observers {
		o.Enter(c)
	}
}

func (pe *PE) leave(c, outer *Context) {
	for _, o := range pe.observers {
		o.Leave(c)
	}
	c.live, pe.current = false, outer
}

var entryBody = builtin("the body")

func (pe *PE) startBody(body func(*Context) error) {
	e := *entryBody
	e.Threaded = true
	e.Invoke = func(_ *Entry, _ unsafe.Pointer, c *Context, _ []byte) {
		if err := body(c); err != nil {
			pe.s.Node().Fail(err)
		}
		pe.s.Node().End(sched.Result{})
	}
	pe.startThread(&Chare{coll: &collection{pe: pe}}, &e, nil, Ref{}, false)
}

var errNilAbort = errors.New("Abort was called with a nil error")

// Abort ends the job with err.
func (c *Context) Abort(err error) {
	if err == nil {
		err = errNilAbort
	}
	c.Check().s.Abort(err)
}
