package object

import (
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// This file has the short ways to run methods. Like those of quick.go, each does
// the same as the general way, and leaves to it whatever is unusual.

// Streak runs one simple entry on chare after chare: for the like messages that
// follow each other in a batch, or for the elements that await a broadcast. The PE
// stays in the method in between.
type Streak struct {
	Context
	left     int // the calls that the scheduler still allows
	argBytes int

	batch       *sched.Cursor // nil for a broadcast
	header      sched.Header
	size, argAt int // of a record, and in it

	cast   *collection
	cursor uint64
	arg    unsafe.Pointer
}

// State returns the state of the chare whose turn it is.
func (s *Streak) State() unsafe.Pointer { return s.chare.state }

// Next moves on to the next chare and returns its argument, or nil at the end. It
// calls nothing, and so saves no register.
func (s *Streak) Next() unsafe.Pointer {
	pe := s.pe
	if s.left--; s.left <= 0 || s.chare.unsettled() || s.s.Called() || len(pe.observers) > 0 {
		return nil
	}
	if b := s.batch; b != nil {
		if len(b.Data)-b.At < s.size {
			return nil
		}
		record := recordAt(b)
		if record.header != s.header || record.target() != pe.hot.id {
			return nil
		}
		ch := pe.hot.find(record.key)
		if ch == nil || ch.flags != 0 {
			return nil
		}
		s.chare = ch
		b.At += s.size
		return unsafe.Add(unsafe.Pointer(record), s.argAt)
	}
	c := s.cast
	if uint(c.casts.swept) >= uint(len(c.live)) {
		return nil
	}
	ch := c.live[c.casts.swept]
	if !ch.awaitsOnly(s.cursor) {
		return nil
	}
	s.chare = ch
	c.casts.swept++
	ch.Cursor++
	return s.arg
}

// run makes the calls, from that on ch, and returns their number.
func (s *Streak) run(ch *Chare, e *Entry, arg unsafe.Pointer, argBytes int) int {
	budget := s.s.Budget()
	s.left, s.argBytes = budget, argBytes
	if s.pe.enterPlain(ch, e); e.Repeat != nil && argBytes == e.Arg.Size {
		e.Repeat(s, arg)
	} else {
		for ; arg != nil; arg = s.Next() {
			e.Invoke(e, s.State(), &s.Context, unsafe.Slice((*byte)(arg), s.argBytes))
		}
	}
	calls := budget - s.left
	s.pe.leavePlain(s.chare)
	return calls
}

// burst runs the messages at the front of a batch whose chares are here.
func (pe *PE) burst(batch *sched.Cursor) {
	for len(batch.Data)-batch.At >= sendRecordBytes {
		record := recordAt(batch)
		label, n, ok := record.header.Plain()
		at, size := batch.At, wordBytes+padded(n)
		if !ok || n < refBytes || size > len(batch.Data)-at {
			return
		}
		ch := pe.hot.find(record.key)
		if record.target() != pe.hot.id || ch == nil {
			if ch = pe.findHere(record.target(), record.key); ch == nil {
				return
			}
		}
		batch.At += size
		e, arg, ran := pe.byLabel[label], batch.Data[at+sendRecordBytes:at+wordBytes+n], 1
		switch s := &pe.plain; {
		case !e.simple || ch.flags != 0 || len(pe.observers) > 0:
			pe.deliver(ch, e, arg, Ref{})
		case len(batch.Data)-batch.At < size || record.target() != pe.hot.id:
			e.Invoke(e, ch.state, pe.enterPlain(ch, e), arg)
			pe.leavePlain(ch)
		default:
			// An empty argument has no place in the record, where the batch may end.
			s.batch, s.header, s.size, s.argAt = batch, record.header, size, min(len(arg), 1)*sendRecordBytes
			ran = s.run(ch, e, unsafe.Add(unsafe.Pointer(record), s.argAt), len(arg))
		}
		if pe.s.Ran(ran) {
			return
		}
	}
}

func recordAt(batch *sched.Cursor) *sendRecord {
	return (*sendRecord)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(batch.Data)), batch.At))
}

// sweepPlain runs the newest broadcast on elements that need nothing else, until
// it meets another or the scheduler's turn is due.
func (c *collection) sweepPlain() {
	pe, log := c.pe, &c.casts.log
	newest := log.End() - 1
	if newest < log.First() || len(pe.observers) > 0 {
		return
	}
	next, ch := log.At(newest), c.live[c.casts.swept]
	if next.what != castMethod || !next.entry.simple || !ch.awaitsOnly(newest) {
		return
	}
	s := &pe.plain
	s.batch, s.cast, s.cursor, s.arg = nil, c, newest, unsafe.Pointer(unsafe.SliceData(next.arg))
	if s.arg == nil {
		s.arg = unsafe.Pointer(&pe.small)
	}
	c.casts.swept++
	ch.Cursor++
	pe.s.Spend(s.run(ch, next.entry, s.arg, len(next.arg)))
	s.arg = nil
}

// awaitsOnly reports whether the broadcast numbered n is all that ch needs.
func (ch *Chare) awaitsOnly(n uint64) bool {
	return ch.Cursor == n && ch.flags == 0 && (ch.extra == nil || ch.extra.Guest == nil)
}

// enterPlain is enter for a simple entry, on a PE that has no observer and is in
// no method.
func (pe *PE) enterPlain(ch *Chare, e *Entry) *Context {
	c := &pe.plain.Context
	c.chare, c.entry, c.live, c.quick, pe.current = ch, e, true, pe.quick, c
	pe.s.Label(e.header)
	return c
}

func (pe *PE) leavePlain(ch *Chare) {
	if pe.plain.live, pe.current = false, nil; ch.unsettled() {
		pe.settle(ch)
	}
}
