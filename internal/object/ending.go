package object

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/flight"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A collection ends in three steps.
//
//  1. Its end is the last entry of its log. A member that reaches it is destroyed, but stays in the
//     root's account, so that no reduction finishes without it. abandoned.go has what becomes of an Allreduce.
//  2. Its keeper leads waves, which a PE answers once it has the end and no chare. They go on until
//     no element, insert, partial result or news for a home is on its way (package flight).
//  3. Every PE forgets it, as forget.go says. news.go has what becomes of a later message.

// ending is one PE's part in the end of a collection.
type ending struct {
	onRoot   bool   // the root has been asked, and numbers nothing more
	logged   bool   // the end is in this PE's log
	wave     uint64 // the last that this PE has been asked
	answered bool
	token    sched.Token // on the root, of the Destroy, until it is logged

	// On the keeper:
	led        uint64 // the last wave that it has started
	everywhere bool   // a wave is over, so every PE has heard of the collection
	stirred    bool   // one has been, since it answered this wave
}

// endWave names a wave of a collection's end.
type endWave struct {
	ID ident.ID
	N  uint64
}

// DestroyCollection ends an array or a group, after this PE's broadcasts to it.
func (c *Context) DestroyCollection(id ident.ID) {
	pe := c.Check()
	s := submission{kind: logEnd, label: noEntry}
	pe.WithCollection(id, s.use(pe), nil, func(coll *Collection, _ []byte) {
		if coll.ending != nil {
			pe.refuseLate(id, s.use(pe))
		}
		coll.beginEnding()
	})
	pe.submit(id, s, nil)
}

// Ending reports whether this PE has heard that the collection is being destroyed.
func (c *Collection) Ending() bool { return c.ending != nil }

// Flights counts the messages that must arrive before the collection may be forgotten. A PE may count one
// as sent only while it has a chare of the collection, deals with another such message, or has not heard of
// the end.
func (c *Collection) Flights() *flight.Count { return &c.flights }

func (c *Collection) beginEnding() *ending {
	if c.ending == nil {
		c.ending = new(ending)
		c.flights.Stirred = c.tellStirred
	}
	return c.ending
}

// checkOpenTo aborts if a chare outside the collection adds to it too late to be waited for.
func (c *Collection) checkOpenTo(from ident.ID, use Use) {
	if c.ending != nil && from != c.ID {
		c.pe.refuseLate(c.ID, use)
	}
}

// logIsClosed reports, on the root, whether the end is the last entry that the program may add.
func (c *Collection) logIsClosed() bool { return c.ending != nil && c.ending.onRoot }

// closeLog takes the request for the end, on the root.
func (c *Collection) closeLog() {
	e := c.beginEnding()
	e.onRoot = true
	e.token = c.pe.s.NewToken()
	c.reductions.WatchAwaited(c.reviewAllreduces)
	c.logEndIfDue()
}

// logEndIfDue puts the end in the log, after the admissions of the earlier calls of DoneInserting.
func (c *Collection) logEndIfDue() {
	if c.logIsClosed() && len(c.admissions.callers) == 0 {
		c.pe.s.Within(c.ending.token, func() { c.publish(noSender, submission{kind: logEnd, label: noEntry, token: c.pe.s.NewToken()}) })
	}
}

// noteEndLogged is called when the log has grown. It starts the first wave if the end has come.
func (c *Collection) noteEndLogged() {
	if log := &c.broadcasts.log; log.End() == log.First() || log.At(log.End()-1).kind != logEnd {
		return
	}
	e := c.beginEnding()
	e.logged = true
	e.onRoot = c.root == c.pe.id
	c.answerSoon()
}

// loadEnding is noteEndLogged for a collection whose chares have yet to be loaded.
func (c *Collection) loadEnding() {
	c.noteEndLogged()
	if c.ending != nil {
		c.ending.answered = true // until resumeEnding
	}
}

func (c *Collection) resumeEnding() {
	if c.ending != nil {
		c.ending.answered = false
		c.answerSoon()
	}
}

func (c *Collection) endIsLogged() bool { return c.ending != nil && c.ending.logged }

// reachEnd has a chare die as soon as it may, and reports whether that is news. Its cursor stays at the
// end, so that any child gets there too.
func (ch *Chare) reachEnd() (again bool) {
	ch.checkNothingDeferred()
	ch.flags &^= behind
	if ch.flags&dying != 0 {
		return false
	}
	ch.flags |= dying | lastOfIndex
	return true
}

// Heirless reports whether nothing can inherit from a chare that ends: it is a single one, or it ends
// with its collection.
func (ch *Chare) Heirless() bool { return ch.IsSingle() || ch.flags&lastOfIndex != 0 }

// dismiss takes out a chare that has ended with its collection, or a guest that can no longer be admitted.
func (c *Collection) dismiss(ch *Chare) {
	ch.checkNothingDeferred()
	c.noteDismissal(ch)
	c.drop(ch)
	ch.state.At = nil
}

func (ch *Chare) checkNothingDeferred() {
	if ch.IsGuest() && slices.ContainsFunc(ch.extra.guest.Deferred, deferred.isAwaited) {
		ch.coll.pe.s.Abortf("%v has contributed to a reduction, but its array was destroyed before DoneInserting made it a member", ch)
	}
}

// isAwaited reports whether the program expects a result from d.
func (d deferred) isAwaited() bool { return d.Callback.Entry != 0 }

// answerSoon puts the answer off, since a handler that has counted an arrival may yet count a send.
func (c *Collection) answerSoon() {
	if len(c.live) == 0 {
		c.pe.s.Defer((*answerTask)(c))
	}
}

// answerTask is a collection as the task that answers a wave, if the PE owes that and has no chare.
type answerTask Collection

func (t *answerTask) Run() {
	c := (*Collection)(t)
	if e := c.ending; e.logged && !e.answered && len(c.live) == 0 && !c.sharesMember() {
		e.answered = true
		call := message.RollCall{ID: c.ID, N: e.wave, Root: int64(c.pe.keeper(c.ID))}
		c.pe.collections.endCalls.Answer(call, uint64(c.flights.Answer()))
	}
}

func (c *Collection) onEndWave(m message.Message) {
	e := c.ending
	e.wave = raw.Load[endWave](m.Body).N
	e.answered = false
	c.answerSoon()
}

func (c *Collection) tellStirred() {
	if e := c.ending; e.answered {
		message.Send(&c.pe.port, control(c.pe.keeper(c.ID), labelStirred), endWave{c.ID, e.wave})
	}
}

// judgeEnd takes the sum of a wave, on the keeper.
func (pe *PE) judgeEnd(call message.RollCall, answers uint64) {
	c, sum := pe.Collection(call.ID), flight.Sum(answers)
	e := c.ending
	e.everywhere = true
	switch {
	case sum.Still():
		log := &c.broadcasts.log // the end has one token, which is the keeper's
		pe.s.Within(log.At(log.End()-1).token, func() { message.Send(&pe.port, control(message.EveryPE, labelForget), c.ID) })
	case sum.Balanced() || e.stirred:
		c.startEndWave()
	default:
		mapx.Put(&pe.collections.pausedEnds, c.ID, c)
	}
}

func (c *Collection) onStirred(m message.Message) {
	e := c.beginEnding()
	if raw.Load[endWave](m.Body).N != e.led {
		return // a later wave has begun
	}
	e.stirred = true
	if c.pe.collections.pausedEnds[c.ID] != nil {
		c.startEndWave()
	}
}

func (c *Collection) startEndWave() {
	e := c.ending
	e.led++
	e.stirred = false
	delete(c.pe.collections.pausedEnds, c.ID)
	message.Send(&c.pe.port, control(message.EveryPE, labelEndWave), endWave{c.ID, e.led})
}

// stuckEnd describes an end that waits only for a message, if any does. In a quiescent job none will come.
func (pe *PE) stuckEnd() string {
	for _, c := range mapx.Sorted(pe.collections.pausedEnds) {
		return fmt.Sprintf("the %v of %s was destroyed with a contribution that no reduction takes, such as one over a Section that its element is not in", c.ID.Class(), c.typ.Name)
	}
	return ""
}

// reportEnding adds the chares that the end of the collection waits for.
func (c *Collection) reportEnding(r *Report) {
	if !c.endIsLogged() {
		return
	}
	for _, ch := range c.live {
		r.AddCovered(c.broadcasts.firstToken(c.broadcasts.log.End()-1), "chares that Destroy waits for", func() string { return fmt.Sprintf("Destroy of its %v waits for %v", c.ID.Class(), ch) })
	}
}
