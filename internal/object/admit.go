package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// An element inserted from outside its array is a guest: the root does not know
// its weight. DoneInserting has the root close an epoch. Each PE answers with
// the number of guests that it inserted in that epoch, once all its inserts have
// run. The root adds their weight, and logs an admission among the broadcasts.
// A guest joins when its cursor reaches that entry, wherever it is by then.

// inserts is one PE's account of the inserts that it sent to an array.
type inserts struct {
	epoch   uint64
	guests  uint64    // of epoch
	running [2]uint64 // inserts that have not run, by the parity of their epoch
	closing bool      // the last epoch waits for those
	closed  uint64    // its guests

	// On the root: futures that wait for this closing, and for the next.
	callers, nextCallers []Ref
}

type guest struct {
	Epoch    uint64
	Deferred []deferred
}

// deferred is a guest's contribution. One without a reducer stands for a
// parent's, and only takes its turn.
type deferred struct {
	Tag      int64
	Weight   reduce.Weight
	Reducer  []byte
	Callback Callback
	Value    []byte
	waiter   *Context `chare:"-"` // of an Allreduce, which keeps the guest on its PE
}

// admission is the log entry that makes members of an epoch's guests.
type admission struct {
	Epoch uint64
	Joins []count // each stream's oldest unfinished reduction
}

func init() {
	handlers[kindInserted] = func(pe *PE, _ uint16, body []byte) {
		r, _ := open[Ref](body)
		c := pe.collection(r.ID)
		c.inserts.running[r.Key%2]--
		c.answerClosing()
	}
	handlers[kindCloseEpoch] = func(pe *PE, _ uint16, body []byte) {
		id, _ := open[ID](body)
		if c := pe.known(id, kindCloseEpoch, 0, body); c != nil {
			in := &c.inserts
			in.epoch, in.closing, in.closed, in.guests = in.epoch+1, true, in.guests, 0
			c.answerClosing()
		}
	}
	rollCalled[epochClosed] = func(pe *PE, call rollCall, guests uint64) { pe.collection(call.ID).admit(call.N, guests) }
}

// issue counts an insert, and returns its epoch.
func (in *inserts) issue(isGuest bool) uint64 {
	if in.running[in.epoch%2]++; isGuest {
		in.guests++
	}
	return in.epoch
}

// DoneInserting returns when every earlier insert into an array has run.
func (c *Context) DoneInserting(id ID) {
	c.mayWait("DoneInserting")
	if id == 0 {
		c.pe.s.Abort(errZero("Array"))
	}
	future := c.NewFuture()
	// In line with the broadcasts, so that the guests get none sent before it.
	c.pe.submit(id, request{castClosing, entryBody, bytesOf(&future), 0}, nil)
	c.await(future, "DoneInserting")
}

func (pe *PE) rootOf(id ID) int { return int(mix(uint64(id)) % uint64(pe.pes)) }

// requestClosing has the root fill a future after the next whole closing.
func (c *collection) requestClosing(future Ref) {
	c.inserts.nextCallers = append(c.inserts.nextCallers, future)
	c.startClosing()
}

func (c *collection) startClosing() {
	if in := &c.inserts; len(in.callers) == 0 && len(in.nextCallers) > 0 {
		in.callers, in.nextCallers = in.nextCallers, nil
		send(c.pe, envelope{to: everyPE, kind: kindCloseEpoch}, c.ID)
	}
}

func (c *collection) answerClosing() {
	if in := &c.inserts; in.closing && in.running[(in.epoch-1)%2] == 0 {
		in.closing = false
		c.pe.answer(rollCall{epochClosed, c.ID, in.epoch - 1, int64(c.root)}, in.closed)
	}
}

// admit ends a closing, on the root.
func (c *collection) admit(epoch, guests uint64) {
	if guests > 0 {
		a := admission{Epoch: epoch}
		c.circle.ledger.Join(reduce.Units(guests), func(s stream, account *reduce.Stream) uint64 {
			if s == marks {
				return c.markAfter(c.casts.next)
			}
			a.Joins = append(a.Joins, count{s, account.Next})
			return account.Next
		})
		slices.SortFunc(a.Joins, func(a, b count) int { return a.Stream.compare(b.Stream) })
		c.publish(castHeader{What: castAdmission, Sender: noSender}, entryBody, pack(c.pe, &a), 0)
		c.markIfDue(0)
	}
	for _, future := range c.inserts.callers {
		c.pe.fill(future, nil, 0)
	}
	c.inserts.callers = nil
	c.startClosing()
}

// join makes a member of a guest, and makes the contributions that it deferred.
func (c *collection) join(ch *Chare, a *admission) {
	g := ch.extra.Guest
	ch.extra.Guest = nil
	c.members++
	c.circle.churn()
	for _, j := range a.Joins {
		*ch.count(j.Stream) = j.Next
	}
	for _, d := range g.Deferred {
		r := ch.nextRound(stream{Tag: d.Tag})
		if d.Reducer == nil {
			continue
		}
		op, err := reducer.FromSpec(d.Reducer)
		c.pe.must(err)
		c.pe.expectResult(r, d.waiter)
		c.circle.add(r, op, d.Callback, ch.Key, d.Weight, d.Value)
	}
	ch.shed()
	c.pe.noteArrival(ch)
}
