package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A run is calls of one entry, on chare after chare, between which the PE stays in the entry's
// own loop: for like messages that follow each other in a batch, or for the elements that
// await a broadcast. Most deliveries are a run of one.
type run struct {
	calls, limit int  // limit is 0 unless the next invoke may go on
	refused      bool // the last call was held instead

	batch           *sched.Cursor // nil in a broadcast
	header          sched.Header  // of each record
	size, lastAt    int           // the bytes of a record, and the last place where the batch can have one
	argAt, argBytes int           // in a record

	sweeping *Collection
	cursor   uint64 // the broadcast's place in the log
	arg      []byte
}

// Call is one call of a method: its chare's state, and its argument in wire form.
type Call struct {
	State raw.Pointer
	Arg   []byte
}

// Next moves a run on to its next call. At the end it returns one without a State. Like
// [Context.Frame], it inlines.
func (c *Context) Next() Call {
	return func() Call {
		if c.run.calls >= c.run.limit {
			return Call{}
		}
		if c.s.Called() { // apart, since the compiler would make a bool of all three
			return Call{}
		}
		if c.chare.flags != 0 {
			return c.nextObserved()
		}
		return c.next(0)
	}()
}

// nextObserved is Next after a chare with a flag. The run goes on if an observer is all that it has.
//
//go:noinline
func (c *Context) nextObserved() Call {
	if c.chare.flags != observed || c.passer == nil {
		return Call{}
	}
	call := c.next(observed)
	if call.State.At != nil {
		c.passer.Pass(c)
	}
	return call
}

// next is the rest of Next. watched is observed if the run is, and else 0.
func (c *Context) next(watched flags) Call {
	return func() Call {
		run := &c.run
		var ch *Chare
		var arg []byte
		if batch := run.batch; batch != nil {
			at := batch.At
			if at > run.lastAt {
				return Call{}
			}
			record := raw.Load[sendRecord](raw.Span(batch.Data, at, sendRecordBytes))
			if record.header != run.header {
				return Call{}
			}
			ch = c.pe.here(record.to.ref())
			if ch == nil || ch.flags&(blocked|observed) != watched || watched != 0 && ch.coll.passer != c.passer {
				return Call{}
			}
			batch.At = at + run.size
			arg = raw.Span(batch.Data, at+run.argAt, run.argBytes)
		} else {
			ch = run.sweeping.takeIfAt(run.cursor, watched)
			if ch == nil {
				return Call{}
			}
			arg = run.arg
		}
		run.calls++
		c.chare = ch
		return Call{ch.state, arg}
	}()
}
