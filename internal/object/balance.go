package object

import (
	"math"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
)

// AtSync is a contribution to a reserved stream of the array's reductions, so
// the array's root knows exactly when every member has called it, whatever was
// inserted, destroyed or moved. The root tells PE 0, which leads the steps
// (balance_lead.go). A round stays open until a step serves it, so that guests
// admitted meanwhile still join it. An element resumes once the PE that it is on
// has heard that its round is over.
var syncs = stream{Tag: math.MinInt64}

// syncing is the luggage of an element between AtSync and resume. Its round is
// the last that it counted in syncs.
type syncing struct {
	Resume uint64 // an entry's hash
	sender int    // plus one: the PE that moved it, and waits to hear that it arrived
}

// balancer is one PE's part in load balancing.
type balancer struct {
	strategy *strategy
	parent   int
	children []int
	arrays   []*balancedArray
	over     map[ID]uint64 // each array's first round that is not over
	meter    meter
	wave     wave
	lead     *leader // on PE 0
}

type balancedArray struct {
	*collection
	// On the root:
	served uint64 // the first round that no step has served
	told   readiness
}

// readiness is what the root of a Balanced array tells the leader.
type readiness struct {
	ID      ID
	Version uint64
	Round   uint64
	State   syncState
	Members uint64 // a digest, which changes when guests are admitted
}

type syncState uint64

const (
	syncAwaited syncState = iota // a member has yet to call AtSync
	syncEmpty
	syncReady
)

// balance is called when a Balanced array becomes known.
func (pe *PE) balance(c *collection) {
	b := &pe.balancer
	if b.arrays = append(b.arrays, &balancedArray{collection: c}); len(b.arrays) == 1 {
		b.meter.start(pe)
	}
	if c.root == pe.id {
		pe.s.Defer(task(c.reviewSync))
	}
}

func (b *balancer) array(id ID) *balancedArray {
	if i := slices.IndexFunc(b.arrays, func(a *balancedArray) bool { return a.ID == id }); i >= 0 {
		return b.arrays[i]
	}
	return nil
}

// AtSync has the running element wait for a balancing step, and then run resume.
func (c *Context) AtSync(resume *Entry) {
	pe, ch := c.Check(), c.chare
	switch {
	case !ch.coll.Balanced:
		pe.s.Abortf("AtSync is only for the elements of a Balanced array; make the array with the option chare.Balanced()")
	case resume.Type != ch.coll.typ:
		pe.s.Abortf("AtSync was given %s, which is not a method of %s", resume.Name(), ch.coll.typ.Name)
	case ch.more().Sync != nil:
		pe.s.Abortf("AtSync was called again before %s ran", pe.program.byHash[ch.extra.Sync.Resume].Name())
	case c.thread != nil:
		c.noWait = "after AtSync; go on in " + resume.Name() + " instead"
	}
	ch.extra.Sync = &syncing{Resume: resume.hash}
	c.contribute(&Contribution{Op: reducer.Nothing(), Tag: syncs.Tag}, nil, nil)
	pe.resumeIfDue(ch)
}

// reviewSync is called on an array's root when its round of syncs may have
// become whole, or the array empty.
func (c *collection) reviewSync() {
	if !c.Balanced {
		return
	}
	a, o := c.pe.balancer.array(c.ID), &c.circle
	account := o.ledger.Stream(syncs)
	oldest := func() *partial { return o.open.get(round{ID: c.ID, Stream: syncs, N: account.Next}) }
	for p := oldest(); p != nil && account.Next < a.served && account.Finish(p.weight); p = oldest() {
		o.end(p)
	}
	now := readiness{ID: c.ID, Version: a.told.Version}
	if p := oldest(); p != nil && p.weight == account.Owed {
		now.State, now.Round, now.Members = syncReady, account.Next, account.Owed.Lo
	} else if p == nil && account.Owed.Lo|account.Owed.Hi == 0 {
		now.State = syncEmpty
	}
	if now != a.told || now.Version == 0 {
		now.Version++
		a.told = now
		tell(c.pe, leaderPE, onReadiness, &now)
	}
}

// syncedBefore reports whether ch is a member that waits in a round before n.
func (ch *Chare) syncedBefore(n uint64) bool {
	return ch.extra != nil && ch.extra.Sync != nil && ch.extra.Guest == nil && ch.flags&gone == 0 && *ch.count(syncs) <= n
}

func (pe *PE) resumeIfDue(ch *Chare) {
	if ch.syncedBefore(pe.balancer.over[ch.ID]) {
		pe.s.Defer((*resuming)(ch))
	}
}

// resuming is an element as the task that ends its AtSync.
type resuming Chare

func (r *resuming) Run() {
	ch, pe := (*Chare)(r), r.coll.pe
	if ch.syncedBefore(pe.balancer.over[ch.ID]) {
		resume := pe.program.byHash[ch.extra.Sync.Resume]
		if resume == nil {
			pe.s.Abortf("%v was saved in AtSync, with a method to resume in that this program does not register", ch)
		}
		ch.extra.Sync = nil
		pe.deliver(ch, resume, nil, Ref{})
	}
}

// noteArrival is called when a chare has moved here, or a guest has joined.
func (pe *PE) noteArrival(ch *Chare) {
	if ch.extra == nil || ch.extra.Sync == nil || ch.flags&gone != 0 {
		return
	}
	if s := ch.extra.Sync; s.sender != 0 {
		tell(pe, s.sender-1, onArrived, &struct{}{})
		s.sender = 0
	}
	pe.resumeIfDue(ch)
}

func (pe *PE) noteDeath(ch *Chare) {
	if ch.extra != nil {
		ch.extra.Sync = nil // a dead guest lingers until it is admitted
	}
}

func (pe *PE) reportBalance(r *report) {
	for _, a := range pe.balancer.arrays {
		for _, ch := range a.live {
			switch {
			case ch.extra != nil && ch.extra.Sync != nil:
				r.add("elements in AtSync", func() string { return ch.String() + " waits in AtSync" })
			case ch.guest() == nil && pe.balancer.meter.period == 0:
				r.add("elements that are not in AtSync", func() string { return ch.String() + " has not called AtSync" })
			}
		}
	}
}
