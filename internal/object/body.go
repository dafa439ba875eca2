package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// This file has what runs in no chare: the body, and the calls of goroutines outside the job.

// StartBody runs the job's body, as a threaded method, and ends the job when that returns.
func (pe *PE) StartBody(body func(*Context) error) {
	pe.starter(pe.program.entries[noEntry], func(c *Context) {
		c.Lead(true)
		if err := body(c); err != nil {
			pe.s.Node().Fail(err)
		}
		pe.s.Node().End(sched.Result{})
	})()
}

// starter returns a func that starts run as a threaded method, under the name and the label of an entry.
func (pe *PE) starter(named *Entry, run func(*Context)) func() {
	e := new(*named)
	e.Threaded = true
	e.Invoke = func(c *Context, _ Call) { run(c) }
	var ch *Chare
	return func() {
		if ch == nil {
			ch = new(Chare)
			ch.enrol(pe.standIn(nil))
			ch.coll.called = e.Method
		}
		pe.startThread(ch, e, nil, ident.Ref{}, false)
	}
}

// AddFunction returns a func that starts run as a threaded method that is in no chare, and returns
// when that has returned or waits. It is called outside any method. Every PE must add the same ones
// in the same order as its builtins, before it runs.
func (pe *PE) AddFunction(name string, run func(*Context)) (start func()) {
	return pe.starter(pe.AddBuiltin(Builtin{Name: name}), run)
}

// Lead says whether the running method takes checkpoints, or waits for its turn to. Those leave it
// out, and do not take its running for the job's. The body always leads.
func (c *Context) Lead(leads bool) { c.thread.leads = leads }

// Leads reports what Lead has said.
func (c *Context) Leads() bool { return c.thread.leads }

// Caller takes the result of a call that no method has made.
type Caller interface {
	// Answer is called outside any method. wire is valid until it returns.
	Answer(wire []byte)
}

// Call sends an encoded argument to a Callable entry, and has its result given to caller. It returns
// the future of that, which a checkpoint cannot save, and the PE that the call went to.
func (pe *PE) Call(to ident.Ref, e *Entry, arg []byte, priority int64, caller Caller) (reply ident.Ref, dest int) {
	all := &pe.futures
	key, f := all.slots.Add()
	if f == nil {
		all.refuseMore()
	}
	f.caller = caller
	reply = ident.Ref{ID: all.id, Key: key}
	pe.own.Frame(to, e, len(arg), &Manner{Reply: reply, Priority: priority}, func(room []byte) { copy(room, arg) })
	if route := pe.router.cache.Slot(to); route.Ref == to {
		return reply, route.PE
	}
	return reply, pe.id
}

// Forget drops the future of a Call that has not been answered.
func (pe *PE) Forget(reply ident.Ref) { pe.futures.remove(reply) }

// NameOfCall names the method that a call to a chare runs, as in Cell[3,4].Step.
func (pe *PE) NameOfCall(to ident.Ref, e *Entry) string {
	if c := pe.Collection(to.ID); c != nil {
		return c.MethodName(to, e)
	}
	return e.Name()
}
