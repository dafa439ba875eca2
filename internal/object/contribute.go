package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/crew"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// startReductions picks the collection's first root, and puts this PE in its tree of reductions.
func (c *Collection) startReductions() {
	if c.group.seat != nil {
		c.startSharedReductions(&c.pe.combiner, c.root)
		return
	}
	pe, tree := c.pe, c.firstCrew()
	cfg := reduction.Config{
		Combiner: &pe.combiner, ID: c.ID, TypeName: c.typ.Name, State: c.typ.Plan, First: pe.origin,
		Up: control(tree.Parent(pe.id), labelPartial), Deliver: c.deliverResult, Retire: c.announceRetirement,
		Flying: c.CountFlight, Resumed: c.resumeSoon,
	}
	if !c.Sparse {
		cfg.Total = reduce.Units(c.Size())
	}
	c.reductions.Start(cfg)
	c.reductions.Reserve(reduction.Marks, c.reviewMarks)
	c.checkDirect()
	if c.Sparse || c.reductions.IsRoot() {
		return
	}
	for _, child := range tree.Children(pe.id) {
		c.reductions.SetBelow(child, c.firstMembersUnder(&tree, child))
	}
}

func (c *Collection) firstMembersUnder(tree *crew.Tree, pe int) int {
	n := c.homes.Count(pe)
	for _, child := range tree.Children(pe) {
		n += c.firstMembersUnder(tree, child)
	}
	return n
}

func (c *Collection) onPartial(m message.Message) { c.reductions.Receive(m) }

// CheckContribution aborts unless the running chare may contribute, and spec is whole.
func (c *Context) CheckContribution(spec reduction.Spec) {
	c.Check().CheckCallback(spec.To)
	switch {
	case c.chare.ID.Class() < ident.ClassArray:
		c.s.Abortf("only an element of an array or a member of a group can contribute to a reduction")
	case spec.Op == nil:
		c.s.Abort(ident.ErrZero("Reducer"))
	}
}

// Contribute adds a value to the running element's next reduction with a tag.
func (c *Context) Contribute(spec reduction.Spec, tag int64, value []byte) {
	c.CheckContribution(spec)
	c.contribute(spec, reduction.Stream{Tag: tag}, value, nil)
}

// ContributeAsGuest is Contribute for a guest that will wait for the outcome. joined is told the reduction,
// just before the value is added to that.
func (c *Context) ContributeAsGuest(spec reduction.Spec, tag int64, value []byte, joined func(reduction.Round)) {
	c.contribute(spec, reduction.Stream{Tag: tag}, value, joined)
}

// ContributeReserved adds the running element to its next reduction in a reserved stream, which
// has no value. to may be zero.
func (c *Context) ContributeReserved(s reduction.Stream, to ident.Callback) {
	c.contribute(reduction.Spec{Op: reducer.Nothing(), To: to}, s, nil, nil)
}

func (c *Context) contribute(spec reduction.Spec, s reduction.Stream, value []byte, joined func(reduction.Round)) {
	ch := c.chare
	if ch.IsGuest() {
		g := ch.extra.guest
		token, due := c.s.Scope(), g.Epoch < ch.coll.admissions.epoch && spec.To.Entry != 0
		if due {
			token = c.s.NewToken()
		}
		g.Deferred = append(g.Deferred, deferred{s, ch.Weight, spec.Op.Spec(), spec.To, bytes.Clone(value), token.Append(nil), due, joined})
		return
	}
	ch.coll.contribute(ch, s, spec, ch.Weight, value, joined)
}

func (c *Collection) contribute(ch *Chare, s reduction.Stream, spec reduction.Spec, w reduce.Weight, value []byte, joined func(reduction.Round)) {
	round := ch.takeRound(s)
	if joined != nil {
		joined(round)
	}
	c.reductions.Add(round, spec, ch.Key, w, value)
}

// AddWord is Contribute for the untagged sum of one 8-byte number, where [reduction.Node.AddWord]
// applies. Otherwise it reports false, and does nothing.
func (c *Context) AddWord(bits uint64, to ident.Callback) bool {
	if !c.live {
		return false
	}
	ch := c.chare
	if ch.IsGuest() {
		return false
	}
	added := ch.coll.reductions.AddWord(ch.Count, to, ch.Weight, bits)
	if added {
		ch.Count++
	}
	return added
}

// TakeRound counts a contribution of a member, and sets *r to its reduction. The caller must add it to that, unless
// the root is told that it has bypassed the tree.
func (ch *Chare) TakeRound(tag int64, r *reduction.Round) {
	if tag != 0 {
		*r = ch.takeRound(reduction.Stream{Tag: tag})
		return
	}
	r.ID, r.Stream, r.N, r.Era = ch.ID, reduction.Stream{}, ch.Count, 0 // field by field, which saves a stall
	ch.Count++
}

func (c *Collection) deliverResult(o reduction.Outcome) {
	if o.Waits() {
		c.pe.Announce(o, Whole{&c.reductions, c.Size(), !c.Sparse && !c.pe.Shares(c.ID)})
	} else {
		c.pe.Fire(o.To, o.Result)
	}
}

// Whole describes the collection or section whose members wait for an outcome.
type Whole struct {
	Root *reduction.Node
	Size uint64 // how many indices it has
	// Steady is set if a member stays on its PE until it moves, and none can join while every index has one.
	Steady bool
}

// HandleWaiters has a service take the outcomes that members wait for.
func (pe *PE) HandleWaiters(announce func(reduction.Outcome, Whole)) {
	pe.callbacks.announce = announce
}

// Announce gives that service one.
func (pe *PE) Announce(o reduction.Outcome, w Whole) { pe.callbacks.announce(o, w) }

// CountFlight counts one of those that [Collection.Flights] is for: as sent if it leaves, and otherwise as arrived.
func (c *Collection) CountFlight(_ reduction.Stream, leaves bool) {
	if leaves {
		c.flights.Sent(1)
	} else {
		c.flights.Arrived()
	}
}

// resumeSoon goes on with what a root puts off while it is bypassed.
func (c *Collection) resumeSoon() {
	c.pe.s.Defer(sched.Func(func() {
		if admit := c.admissions.putOff; admit != nil {
			c.admissions.putOff = nil
			admit()
		}
		if len(c.live) == 0 {
			c.planCrew()
		}
	}))
}
