package object

import "fmt"

// A routine is a function of the program's that runs like a threaded method, but has no chare of its
// own. A service starts it with [Chare.Invoke], on a host. Like the body's chare, a host has a zero
// Ref, gets no message, never moves and is not saved.

// NewHost returns a host. Reports and traces show name in place of a chare's type.
func (pe *PE) NewHost(name string) *Chare {
	ch := new(Chare)
	ch.enrol(pe.standIn(&Type{Name: name}))
	return ch
}

// RoomForRoutines returns an error unless there are labels for n routines, which it calls what.
func (p *Program) RoomForRoutines(n int, what string) error {
	if p.own+n > maxEntries {
		return fmt.Errorf("%d entries and %d %s are registered, and the limit is %d in all", p.own, n, what, maxEntries)
	}
	return nil
}

// AddRoutine is [PE.AddBuiltin] for a routine. unique tells it from all others, and name is for people.
func (pe *PE) AddRoutine(unique, name string, run func(*Context)) *Entry {
	e := pe.AddBuiltin(Builtin{Name: unique, Run: func(c *Context, _ []byte) { run(c) }})
	e.Method = name
	e.Threaded = true
	return e
}

// IsRoutine reports whether the running method is one.
func (c *Context) IsRoutine() bool { return c.chare.ID == 0 && !c.IsBody() }

// RefuseRoutine aborts if the running method is a routine. what follows "so it".
func (c *Context) RefuseRoutine(what string) {
	if c.IsRoutine() {
		c.s.Abortf("a %s is not a chare, so it %s", c.chare.coll.typ.Name, what)
	}
}
