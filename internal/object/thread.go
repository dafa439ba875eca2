package object

// idleContexts is how many finished contexts a PE keeps for reuse.
const idleContexts = 1024

// threads is the threaded methods of a PE that have started and not returned.
type threads struct{ all, idle []*Context }

// threadStart is a Context as the task of its thread.
type threadStart Context

func (t *threadStart) Run() {
	c := (*Context)(t)
	c.labels().Apply() // a coroutine has labels of its own
	c.entry.Invoke(c.entry, c.chare.state, c, c.wire)
	c.thread = nil
}

// resumption is a Context as the task that ends its wait.
type resumption Context

func (r *resumption) Run() { (*Context)(r).wake(nil) }

func (pe *PE) startThread(ch *Chare, e *Entry, arg []byte, reply Ref, init bool) {
	t := &pe.threads
	var c *Context
	if last := len(t.idle) - 1; last >= 0 {
		c, t.idle = t.idle[last], t.idle[:last]
	} else {
		c = &Context{pe: pe, s: pe.s}
	}
	c.chare, c.entry, c.reply, c.init, c.place = ch, e, reply, init, len(t.all)
	c.thread, t.all = pe.s.NewThread((*threadStart)(c)), append(t.all, c)
	ch.more().pins++
	c.resume(arg)
}

// resume runs a threaded method until it returns or waits again.
func (c *Context) resume(wire []byte) {
	pe := c.pe
	outer := pe.current
	c.wire = wire
	pe.enter(c)
	c.thread.Resume()
	pe.leave(c, outer)
	if c.wire = nil; c.thread != nil {
		return
	}
	if c.chare.extra.pins--; c.init {
		c.chare.born()
	}
	t := &pe.threads
	last := len(t.all) - 1
	t.all[c.place], t.all[last].place = t.all[last], c.place
	t.all[last] = nil
	t.all = t.all[:last]
	if c.chare, c.noWait = nil, ""; len(t.idle) < idleContexts {
		t.idle = append(t.idle, c)
	}
}

// wake ends a wait, from outside any method. wire is what wait returns.
func (c *Context) wake(wire []byte) {
	ch := c.chare
	c.resume(wire)
	c.pe.settle(ch)
}

// mayWait aborts unless the running method may call a function that waits. It
// is asked even when there is no need to wait, so that a mistake always shows.
func (c *Context) mayWait(call string) {
	pe := c.Check()
	switch {
	case c.thread == nil && c.entry.Arg == nil:
		pe.s.Abortf("%s waits, which %s cannot; send the chare a threaded method from there", call, c.entry.Name())
	case c.thread == nil:
		pe.s.Abortf("%s waits, but this method is not threaded; register it with\n\t%s.Threaded()", call, c.entry.Registration())
	case c.noWait != "":
		pe.s.Abortf("%s waits, which a method may not do %s", call, c.noWait)
	}
}

// wait gives up the PE until wake. The result is valid until the next wait.
func (c *Context) wait(what string) []byte {
	c.waitsFor = what
	c.thread.Suspend()
	return c.wire
}
