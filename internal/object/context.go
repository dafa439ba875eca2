package object

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Context is a running method. chare.Ctx has the same fields, so none may be exported or
// embedded: that would add to the public interface.
type Context struct {
	pe      *PE
	s       *sched.PE             // the PE's, copied here to save each send a load
	entries registry.Table[Entry] // the program's, for the same reason

	live        bool        // the method has the PE, so the program may use this Context
	observers   []*Observer // those that were told of its Enter
	passer      *Observer   // the only one, if it can be told of a run
	countsSends bool        // one of them has Sent
	chare       *Chare
	entry       *Entry
	reply       ident.Ref // the future of a Call

	run    run    // of a method that cannot wait
	thread thread // of one that can
}

func (pe *PE) newContext() *Context { return &Context{pe: pe, s: pe.s, entries: pe.program.byKey} }

// Check returns the PE, or ends the job if c is not in its method. Whatever the program calls
// starts with this.
func (c *Context) Check() *PE {
	if !c.live {
		c.misused()
	}
	if sched.Race {
		c.s.Touch()
	}
	return c.pe
}

func (c *Context) misused() {
	if c.pe == nil {
		panic(ident.ErrZero("Ctx"))
	}
	c.s.Node().Fail(fmt.Errorf("PE %d: a Ctx was used after its method returned, or on another goroutine, near %s", c.pe.id, sched.UserCaller()))
	runtime.Goexit()
}

// Disabled calls f, during which any use of c ends the job.
func (c *Context) Disabled(f func()) {
	c.live = false
	f()
	c.live = true
}

// Running reports whether the method has the PE. It has not while the end of the job unwinds it.
func (c *Context) Running() bool { return c.pe.current == c }

// Chare returns the running chare. The body has one too, with no type and a zero Ref.
func (c *Context) Chare() *Chare { return c.chare }

// Entry returns the running method.
func (c *Context) Entry() *Entry { return c.entry }

// IsBody reports whether the running method is the body, or runs as that does, in no chare.
func (c *Context) IsBody() bool { return c.chare.coll.typ == nil }

// String names the method, as in Cell[3,4].Step.
func (c *Context) String() string { return c.chare.coll.MethodName(c.chare.Ref, c.entry) }

// Lookup returns the entry of a func value. It returns nil if there is none, and if c is not in
// its method, which [Context.Check] then reports.
func (c *Context) Lookup(key registry.Key) *Entry {
	if c.live {
		if sched.Race {
			c.s.Touch()
		}
		return c.entries.Get(key)
	}
	return nil
}

// Self returns the running chare, which must be a T, and its shape.
func Self[T any](c *Context) (ident.Ref, ident.Shape) {
	c.Check()
	ch := c.chare
	if typ := ch.coll.typ; typ == nil || typ.Key != registry.TypeKey[T]() {
		c.refuseType(reflect.TypeFor[T]())
	}
	return ch.Ref, ch.coll.Shape
}

func (c *Context) refuseType(t reflect.Type) {
	if c.IsBody() {
		c.s.Abortf("%v is not a chare, so it is no %s", c, registry.TypeName(t))
	}
	c.RefuseRoutine("is no " + registry.TypeName(t))
	c.s.Abortf("the running chare's type is %s, not %s", c.chare.coll.typ.Name, registry.TypeName(t))
}

// Index returns the index of the running chare.
func (c *Context) Index() ident.Index {
	c.Check()
	return c.chare.coll.Shape.Index(c.chare.Ref)
}

// Log returns a logger tagged with the PE and the chare.
func (c *Context) Log() *zerolog.Logger {
	pe := c.Check()
	return new(pe.Job().Log.With().Int("pe", pe.id).Stringer("chare", c.chare).Logger())
}

// CheckPE aborts unless n is a PE of the job.
func (c *Context) CheckPE(n int) {
	if pe := c.Check(); n < 0 || n >= pe.pes {
		c.s.Abortf("PE %d is out of range: the job has PEs 0 to %d", n, pe.pes-1)
	}
}

var errNilAbort = errors.New("Abort was called with a nil error")

// Abort ends the job with err.
func (c *Context) Abort(err error) {
	if err == nil {
		err = errNilAbort
	}
	c.Check().s.Abort(err)
}
