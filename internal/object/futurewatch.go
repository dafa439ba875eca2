package object

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A watch is a method's wait for one of some futures to have its value. It consumes none.
//
// Each other PE that keeps one answers at once, and if the future is empty, again when it is filled.
// A watch does not end before those first answers that could change its outcome, so it never
// overlooks a value that was there when it began.
//
// It ends without waiting for the keepers. So they may hear of a later reader first, and do not
// take a watch to be one. An opUnwatch is sent only after the opEmpty, and so cannot overtake its opWatch.
type watch struct {
	c       *Context
	id      ident.Ref // its name on other PEs; zero if all of the futures are here
	futures []watched
	known   int // so many, from the first, are known to have been empty
	filled  int // the lowest index that is known to have its value
	expired bool
	waits   bool // its method does, and has not been woken
}

type watched struct {
	ident.Ref
	afar  bool // another PE keeps it
	empty bool // it was when its keeper first looked
}

const noneFilled = int(^uint(0) >> 1)

// watches is what a PE has of the watches that involve another.
type watches struct {
	own    slots.Table[*watch]
	others map[ident.Ref][]request // on each future that this PE keeps
}

// First waits until one of n futures has its value, and returns the lowest such index and that
// future. It calls future only before it waits, since other methods may then change what that reads.
func (c *Context) First(future func(index int) ident.Ref, n int) (int, ident.Ref) {
	c.MayWait("First")
	if n == 0 {
		c.s.Abortf("First was given no futures, so it would never return")
	}
	w := c.watch(future, n, Forever, "one of the Futures given to First")
	return w.filled, w.futures[w.filled].Ref
}

// watch is First with a limit, and returns the watch once it has ended.
func (c *Context) watch(future func(index int) ident.Ref, n int, limit time.Duration, what string) *watch {
	w := &watch{c: c, filled: noneFilled}
	for i := 0; i < n && w.filled == noneFilled; i++ {
		w.add(future(i))
	}
	var timer *sched.Timer
	if limit != Forever {
		timer = c.s.After(limit, sched.Func(w.expire))
	}
	if !w.decided() {
		w.waits = true
		c.Wait(what)
	}
	c.s.Stop(timer)
	w.end()
	return w
}

func (w *watch) add(r ident.Ref) {
	all, index := &w.c.pe.futures, len(w.futures)
	f := all.find(r)
	if f == nil || f.watch != w { // it may be listed twice
		f = all.unread(r)
	}
	switch {
	case f == nil:
		w.futures = append(w.futures, watched{Ref: r, afar: true})
		w.enrol()
		all.ask(w.request(opWatch, index))
	case f.filled:
		w.futures = append(w.futures, watched{Ref: r})
		w.filled = index
		f.watch = w
	default:
		w.futures = append(w.futures, watched{Ref: r, empty: true})
		f.watch = w
	}
}

// enrol gives w a name that other PEs can answer to.
func (w *watch) enrol() {
	if all := &w.c.pe.futures; w.id.ID == 0 {
		key, place := all.watches.own.Add()
		*place = w
		w.id = ident.Ref{ID: all.id, Key: key}
	}
}

func (w *watch) request(op requestOp, index int) request {
	return request{Op: op, Future: w.futures[index].Ref, Asker: w.id, Index: index, Priority: w.c.thread.priority}
}

func (w *watch) decided() bool {
	for w.known < len(w.futures) && w.futures[w.known].empty {
		w.known++
	}
	return w.filled <= w.known || w.expired && w.known == len(w.futures)
}

// sawFilled is told of a future of this PE. It returns the method if that must now be woken.
func (w *watch) sawFilled(r ident.Ref) *Context {
	w.filled = min(w.filled, slices.IndexFunc(w.futures, func(f watched) bool { return f.Ref == r }))
	return w.toWake()
}

// toWake returns the method once, when the watch is decided. More news may come before that runs.
func (w *watch) toWake() *Context {
	if !w.waits || !w.decided() {
		return nil
	}
	w.waits = false
	return w.c
}

func (w *watch) expire() {
	w.expired = true
	w.wakeIfDecided()
}

func (w *watch) wakeIfDecided() {
	if c := w.toWake(); c != nil {
		c.Wake(nil)
	}
}

func (w *watch) end() {
	all := &w.c.pe.futures
	for i, f := range w.futures {
		if !f.afar {
			all.find(f.Ref).watch = nil
		} else if f.empty && i != w.filled {
			all.ask(w.request(opUnwatch, i))
		}
	}
	if w.id.ID != 0 {
		all.watches.own.Remove(w.id.Key)
	}
}

// onNews takes a keeper's answer.
func (all *futures) onNews(q request) {
	place := all.watches.own.Get(q.Asker.Key)
	if place == nil {
		if q.Op == opEmpty {
			q.Op = opUnwatch
			all.ask(q)
		}
		return
	}
	w := *place
	if q.Op == opEmpty {
		w.futures[q.Index].empty = true
	} else {
		w.filled = min(w.filled, q.Index)
	}
	w.wakeIfDecided()
}

// onWatch calls a consumed future filled. If the watch still waits, reading it then aborts.
func (all *futures) onWatch(q request) {
	f := all.find(q.Future)
	if f == nil || f.filled {
		all.pe.answer(q, opFilled)
		return
	}
	f.watched = true
	mapx.Put(&all.watches.others, q.Future, append(all.watches.others[q.Future], q))
	all.pe.answer(q, opEmpty)
}

// tellWatchers ends the watches of other PEs on a future.
//
//go:noinline
func (all *futures) tellWatchers(r ident.Ref) {
	for _, q := range all.watches.others[r] {
		all.pe.answer(q, opFilled)
	}
	delete(all.watches.others, r)
}

func (all *watches) forget(q request) {
	rest := slices.DeleteFunc(all.others[q.Future], func(other request) bool { return other.Asker == q.Asker })
	if len(rest) == 0 {
		delete(all.others, q.Future)
	} else {
		all.others[q.Future] = rest
	}
}
