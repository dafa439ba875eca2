package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/crew"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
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
		Up: control(tree.Parent(pe.id), labelPartial), Deliver: c.deliverResult, Retire: c.announceRetirement, Flights: &c.flights,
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

// Contribute adds a value to the running element's next reduction with a tag. If the callback's
// mode is ident.ModeWaiters, the method must then Wait, which returns the result.
func (c *Context) Contribute(spec reduction.Spec, tag int64, value []byte) {
	c.CheckContribution(spec)
	c.contribute(spec, reduction.Stream{Tag: tag}, value)
}

// ContributeReserved adds the running element to its next reduction in a reserved stream, which
// has no value. to may be zero.
func (c *Context) ContributeReserved(s reduction.Stream, to ident.Callback) {
	c.contribute(reduction.Spec{Op: reducer.Nothing(), To: to}, s, nil)
}

func (c *Context) contribute(spec reduction.Spec, s reduction.Stream, value []byte) {
	ch := c.chare
	var waiter *Context
	if spec.To.Entry == ident.ModeWaiters {
		waiter = c
	}
	if ch.IsGuest() {
		g := ch.extra.guest
		token, due := c.s.Scope(), g.Epoch < ch.coll.admissions.epoch && spec.To.Entry != 0
		if due {
			token = c.s.NewToken()
		}
		g.Deferred = append(g.Deferred, deferred{s, ch.Weight, spec.Op.Spec(), spec.To, bytes.Clone(value), token.Append(nil), due, waiter})
		return
	}
	ch.coll.contribute(ch, s, spec, ch.Weight, value, waiter)
}

func (c *Collection) contribute(ch *Chare, s reduction.Stream, spec reduction.Spec, w reduce.Weight, value []byte, waiter *Context) {
	round := ch.takeRound(s)
	if waiter != nil {
		c.pe.allreduces.add(round, waiter)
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

// allreduced starts the result of an Allreduce. It is a Round less its section, so that with one number
// the message fits a cache line.
type allreduced struct {
	ID     ident.ID
	Tag    int64
	N, Era uint64
}

func (c *Collection) deliverResult(names []reduction.Round, to ident.Callback, result []byte) {
	if to.Entry != ident.ModeWaiters {
		c.pe.Fire(to, result)
		return
	}
	for _, r := range names {
		tellEveryPE(c, control(message.EveryPE, labelAllreduced), allreduced{r.ID, r.Stream.Tag, r.N, r.Era}, result)
	}
}

func (pe *PE) onAllreduced(m message.Message) {
	h, result := raw.Open[allreduced](m.Body)
	round := reduction.Round{ID: h.ID, Stream: reduction.Stream{Tag: h.Tag}, N: h.N, Era: h.Era}
	pe.allreduces.wake(round, result)
}
