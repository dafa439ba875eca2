package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/object/saved"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// An element inserted from outside its array is a guest: the root does not know its weight.
// DoneInserting has the root close an epoch. Each PE answers with the number of guests that it
// inserted in that epoch, once all its inserts have run. The root adds their weight, and logs an
// admission among the broadcasts. A guest joins when its cursor reaches that entry, wherever it
// is by then.

// admissions is one PE's account of the inserts that it sent to an array.
type admissions struct {
	epoch        uint64
	guests       uint64    // inserted in this epoch
	running      [2]uint64 // inserts that have not run, by the parity of their epoch
	closing      bool      // the last epoch's answer waits for those
	closer       int64     // the root, which this PE may not have heard of otherwise
	closedGuests uint64    // inserted in the last epoch
	deadGuest    *Chare    // the last that keepDeadGuest could not merge
	here         []*Chare  // the guests on this PE, and some that no longer are

	// On the root: the futures that wait for this closing, and for the next.
	callers, nextCallers []ident.Ref
	uncounted            int         // by countsTowardMark
	token, nextToken     sched.Token // of the first of each that is in a Finish
	putOff               func()      // the end of this closing
}

type guest struct {
	Epoch    uint64
	Deferred []deferred
}

// deferred is a guest's contribution. One without a reducer stands for a parent's, and only
// takes its turn.
type deferred struct {
	Stream   reduction.Stream
	Weight   reduce.Weight
	Reducer  []byte
	Callback ident.Callback
	Value    []byte
	Scope    []byte // a token. It has no weight unless Due, since a Finish must not wait for a DoneInserting
	Due      bool   // the admission is on its way

	joined func(reduction.Round) `chare:"-"` // if a method waits for the outcome, which keeps the guest on its PE
}

// admission is the log entry that makes members of an epoch's guests.
type admission struct {
	Epoch uint64
	Joins reduction.Counts // each stream's oldest unfinished reduction
}

// inserted tells the PE that sent an insert that it has run.
type inserted struct {
	ID    ident.ID
	Epoch uint64
}

// IsGuest reports whether ch was inserted from outside its array, and is not a member yet.
func (ch *Chare) IsGuest() bool { return ch.extra != nil && ch.extra.guest != nil }

func (ch *Chare) becomeGuest(epoch uint64) {
	ch.membership = ch.coll.pe.firstMembership()
	ch.Cursor = ch.coll.broadcasts.log.End()
	ch.more().guest = &guest{Epoch: epoch}
}

// forChild returns what a child of the guest starts with. g may be nil.
func (g *guest) forChild() *guest {
	if g == nil {
		return nil
	}
	child := &guest{Epoch: g.Epoch}
	for _, d := range g.Deferred {
		child.Deferred = append(child.Deferred, deferred{Stream: d.Stream})
	}
	return child
}

// countInsert counts an insert that this PE sends, and returns its epoch.
func (a *admissions) countInsert(ofGuest bool) uint64 {
	a.running[a.epoch%2]++
	if ofGuest {
		a.guests++
	}
	return a.epoch
}

func (c *Collection) onInserted(m message.Message) {
	c.admissions.running[raw.Load[inserted](m.Body).Epoch%2]--
	c.answerClosing()
}

// DoneInserting returns when every earlier insert into an array has run.
func (c *Context) DoneInserting(id ident.ID) {
	c.MayWait("DoneInserting")
	if id == 0 {
		c.s.Abort(ident.ErrZero("Array"))
	}
	future := c.NewFuture()
	// In line with the broadcasts, so that the guests get none that was sent before it.
	c.pe.submit(id, submission{kind: logClosing, label: noEntry, arg: raw.BytesOf(&future)}, nil)
	c.Await(future, "DoneInserting")
}

// requestClosing has the root fill a future after the next whole closing.
func (c *Collection) requestClosing(future ident.Ref) {
	a := &c.admissions
	a.nextCallers = append(a.nextCallers, future)
	if !a.nextToken.Covered() {
		a.nextToken = c.pe.s.NewToken()
	}
	c.startClosing()
}

type closeEpoch struct {
	ID   ident.ID
	Root int64
}

func (c *Collection) startClosing() {
	if a := &c.admissions; len(a.callers) == 0 && len(a.nextCallers) > 0 {
		a.callers = a.nextCallers
		a.nextCallers = nil
		a.token, a.nextToken = a.nextToken, sched.Token{}
		message.Send(&c.pe.port, control(message.EveryPE, labelCloseEpoch), closeEpoch{c.ID, int64(c.root)})
	}
}

func (c *Collection) onCloseEpoch(m message.Message) {
	a := &c.admissions
	a.closer = raw.Load[closeEpoch](m.Body).Root
	a.epoch++
	a.closing = true
	a.closedGuests = a.guests
	a.guests = 0
	c.answerClosing()
}

func (c *Collection) answerClosing() {
	if a := &c.admissions; a.closing && a.running[(a.epoch-1)%2] == 0 {
		a.closing = false
		c.pe.collections.epochCalls.Answer(message.RollCall{ID: c.ID, N: a.epoch - 1, Root: a.closer}, a.closedGuests)
	}
}

// admitGuests ends a closing, on the root.
func (pe *PE) admitGuests(call message.RollCall, guests uint64) {
	c := pe.Collection(call.ID)
	if guests > 0 && c.reductions.Bypassed() { // a member has died, so that is about to end
		c.admissions.putOff = pe.s.Covering(func() { pe.admitGuests(call, guests) })
		return
	}
	outer := pe.s.Swap(c.admissions.token)
	if guests > 0 {
		entry := admission{call.N, c.reductions.Join(guests, c.markAfter(c.broadcasts.next))}
		c.number(noSender, submission{kind: logAdmission, label: noEntry, arg: message.Pack(&pe.port, nil, &entry), token: pe.s.NewTokens(guests)})
	}
	pe.s.Resume(outer)
	for _, future := range c.admissions.callers {
		pe.Fill(future, nil)
	}
	c.admissions.callers = nil
	c.startClosing()
	if len(c.live) == 0 {
		c.planCrew()
	}
	c.logEndIfDue()
}

// offerAdmission skips a guest to its admission or the end, and reports whether it found that. What was
// trimmed cannot have held it, since the marks after it wait for the guest.
func (c *Collection) offerAdmission(ch *Chare) bool {
	log := &c.broadcasts.log
	ch.Cursor = max(ch.Cursor, log.First())
	for ch.Cursor < log.End() {
		a, token := log.At(ch.Cursor).admission, log.At(ch.Cursor).token
		ch.Cursor++
		if a != nil && a.Epoch == ch.extra.guest.Epoch {
			c.pe.s.Within(token.Part(ch.Weight.Lo), func() { c.admit(ch, a) })
			return true
		}
	}
	ch.flags &^= behind
	if !c.endIsLogged() {
		return false
	}
	if ch.flags&deadGuest != 0 {
		c.dismiss(ch)
		return false
	}
	return ch.reachEnd()
}

// admit makes a member of a guest, and makes the contributions that it deferred.
func (c *Collection) admit(ch *Chare, a *admission) {
	g, s := ch.extra.guest, c.pe.s
	ch.extra.guest = nil
	c.reductions.Members++
	c.tidyGuests()
	c.reductions.MembersChanged()
	ch.joinAt(a.Joins)
	for _, d := range g.Deferred {
		if d.Reducer == nil {
			ch.takeRound(d.Stream)
			continue
		}
		op, err := reducer.FromSpec(d.Reducer)
		c.pe.port.Must(err)
		made, _ := s.OpenToken(d.Scope)
		if !d.Due {
			made = s.Widen(s.SharedLevels(made)) // covered if DoneInserting is too
		}
		outer := s.Swap(made)
		c.contribute(ch, d.Stream, reduction.Spec{Op: op, To: d.Callback}, d.Weight, d.Value, d.joined)
		s.Resume(outer)
	}
	c.catchUp(ch)
	ch.dropEmptyExtra()
	if ch.flags&deadGuest != 0 {
		c.retire(ch)
	} else {
		c.pe.hooks.tellArrived(ch)
	}
}

// keepDeadGuest keeps a destroyed guest until its admission, since the root will count it. One
// stands for all of an epoch's that never contributed, so that an array without DoneInserting
// stays in flat memory.
func (c *Collection) keepDeadGuest(ch *Chare) {
	ch.flags |= deadGuest | behind
	ch.state.At = nil
	c.offerAdmission(ch)
	if ch.flags&gone != 0 || len(ch.extra.guest.Deferred) > 0 {
		return
	}
	last := c.admissions.deadGuest
	if last == nil || !last.IsGuest() || last.extra.guest.Epoch != ch.extra.guest.Epoch {
		c.admissions.deadGuest = ch
		return
	}
	last.Weight = last.Weight.Plus(ch.Weight)
	c.drop(ch)
}

// save adds g, which may be nil, to a chare's record.
func (g *guest) save(record *saved.Chare, w *saved.Writer) {
	if g == nil {
		return
	}
	record.Guest, record.GuestEpoch = true, g.Epoch
	for _, d := range g.Deferred {
		var part saved.Partial
		if d.Reducer != nil {
			op, err := reducer.FromSpec(d.Reducer)
			w.Check(err)
			if err != nil {
				return
			}
			part = reduction.Spec{Op: op, To: d.Callback}.Save(w, [][]byte{d.Value})
			part.Members = 1
		}
		part.At.Section, part.At.Tag = d.Stream.Section, d.Stream.Tag
		part.Weight = reduction.SaveWeight(d.Weight)
		record.Deferred = append(record.Deferred, part)
	}
}

func loadGuest(record *saved.Chare, r *saved.Reader) *guest {
	g := &guest{Epoch: record.GuestEpoch}
	for _, part := range record.Deferred {
		d := deferred{Stream: reduction.StreamOf(part.At), Weight: reduction.LoadWeight(part.Weight), Callback: part.To}
		if part.Members != 0 {
			spec, values := reduction.LoadSpec(r, part)
			if r.Err() == nil {
				d.Reducer, d.Value = spec.Op.Spec(), slices.Concat(values...)
			}
		}
		g.Deferred = append(g.Deferred, d)
	}
	return g
}
