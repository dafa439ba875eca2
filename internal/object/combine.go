package object

import (
	"maps"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Weights alone decide when a reduction is whole (package reduce), so when a PE
// passes its partial result up the tree affects only speed. It does so once it
// has heard from as many members as it believes its subtree to have. If members
// have lately come or gone, it does so whenever it runs out of work. And it
// never keeps one for more than twice patience.
const (
	patience    = 500 * time.Microsecond
	eagerRounds = 2
)

type task = sched.Func

// circle is one PE's part in the reductions of an array or a section.
type circle struct {
	coll    *collection
	section *section // nil for the whole array
	parent  int

	open partials
	last *partial

	below    map[int]int // members under each child
	beneath  int         // their sum
	eager    int         // rounds left in which to flush when idle
	newest   round
	watching bool // it is in combining.circles

	ledger *reduce.Ledger[stream] // on the root
}

// partial is the contributions to one reduction that have met on this PE.
type partial struct {
	round   round
	op      *reducer.Op
	to      Callback
	acc     []byte
	weight  reduce.Weight
	members int
	stale   bool           // it has seen a tick
	account *reduce.Stream // on the root
}

// combining is the circles of a PE that may have partials to pass up.
type combining struct {
	circles []*circle
	ticking bool
	spare   []*partial
	lastOp  *reducer.Op
}

// partialHeader starts a kindPartial. The reducer's spec and the value follow.
type partialHeader struct {
	Round               round
	To                  Callback
	Weight              reduce.Weight
	Op                  uint64
	Members, Population int64
	From, Spec          int32
}

func init() { handlers[kindPartial] = (*PE).onPartial }

func (o *circle) startArray(c *collection) {
	o.coll, o.parent = c, c.pe.s.Node().Parent(c.pe.id, c.root)
	if o.parent < 0 {
		o.ledger = &reduce.Ledger[stream]{First: c.pe.origin}
		if !c.Sparse {
			o.ledger.Total = reduce.Units(c.size)
		}
		return
	}
	var subtree func(pe int) int
	subtree = func(pe int) int {
		n := c.share(pe)
		for _, child := range c.pe.s.Node().AppendChildren(nil, pe, c.root) {
			n += subtree(child)
		}
		return n
	}
	for _, child := range c.pe.s.Node().AppendChildren(nil, c.pe.id, c.root) {
		o.setBelow(child, subtree(child))
	}
}

func (o *circle) setBelow(child, members int) {
	if change := members - o.below[child]; change != 0 {
		o.beneath += change
		put(&o.below, child, members)
	}
}

func (o *circle) population() int {
	if o.section != nil {
		return len(o.section.keys) + o.beneath
	}
	return o.coll.members + o.beneath
}

func (o *circle) churn() { o.eager = eagerRounds + 1 }

// partial returns the partial of r, which must agree with op and to.
func (o *circle) partial(r round, op *reducer.Op, to Callback) *partial {
	p := o.last
	if p == nil || p.round != r {
		if p = o.open.get(r); p == nil {
			p = o.begin(r, op, to)
		}
		o.last = p
	}
	if p.op != op && p.op.ID() != op.ID() {
		o.coll.pe.s.Abortf("elements disagree in %s: one contributed with %v, another with %v", o.describe(r), p.op, op)
	}
	if p.to != to {
		o.coll.pe.s.Abortf("elements disagree in %s: they gave different callbacks", o.describe(r))
	}
	return p
}

func (o *circle) begin(r round, op *reducer.Op, to Callback) *partial {
	pe := o.coll.pe
	all := &pe.combining
	pe.must(op.Err())
	var p *partial
	if last := len(all.spare) - 1; last >= 0 {
		p, all.spare = all.spare[last], all.spare[:last]
	} else {
		p = new(partial)
	}
	*p = partial{round: r, op: op, to: to, acc: slices.Grow(p.acc[:0], 2*wordBytes)}
	o.open.add(p)
	if o.ledger != nil {
		p.account = o.ledger.Stream(r.Stream)
		return p
	}
	pe.s.Hold()
	if r != o.newest {
		o.newest, o.eager = r, max(o.eager-1, 0)
	}
	if !o.watching {
		o.watching, all.circles = true, append(all.circles, o)
	}
	if !all.ticking {
		all.ticking = true
		pe.s.InBackground(patience, (*combineTick)(pe))
	}
	return p
}

func (o *circle) end(p *partial) {
	if o.open.remove(p); o.last == p {
		o.last = nil
	}
	if all := &o.coll.pe.combining; len(all.spare) < 16 && cap(p.acc) <= 64<<10 {
		all.spare = append(all.spare, p)
	}
}

// add takes one member's contribution. rank is its place in a gather.
func (o *circle) add(r round, op *reducer.Op, to Callback, rank uint64, w reduce.Weight, value []byte) {
	p := o.partial(r, op, to)
	acc, err := op.Add(p.acc, rank, value)
	o.store(p, acc, err)
	if p.count(w, 1); o.whole(p) {
		o.pass(p)
	}
}

func (o *circle) store(p *partial, acc []byte, err error) {
	if err != nil {
		o.coll.pe.s.Abortf("%s: %w", o.describe(p.round), err)
	}
	p.acc = acc
}

func (p *partial) count(w reduce.Weight, members int) {
	p.weight, p.members = p.weight.Plus(w), p.members+members
}

// whole reports whether p seems to have all that will come its way.
func (o *circle) whole(p *partial) bool {
	if p.account == nil {
		return p.members >= o.population()
	}
	return p.weight == p.account.Owed
}

func (o *circle) pass(p *partial) {
	if p.account == nil {
		o.flush(p)
	} else {
		o.finish(p.round.Stream)
	}
}

func (o *circle) flush(p *partial) {
	pe, spec := o.coll.pe, p.op.Spec()
	h := partialHeader{p.round, p.to, p.weight, p.op.ID(), int64(p.members), int64(o.population()), int32(pe.id), int32(len(spec))}
	send(pe, envelope{to: o.parent, kind: kindPartial}, h, spec, p.acc)
	o.end(p)
	pe.s.Release()
}

func (pe *PE) onPartial(_ uint16, body []byte) {
	h, rest := open[partialHeader](body)
	c := pe.known(h.Round.ID, kindPartial, 0, body)
	if c == nil {
		return
	}
	o := &c.circle
	if h.Round.Stream.Section != 0 && h.Round.Stream != marks {
		s := pe.knownSection(h.Round.Stream.Section, kindPartial, 0, body)
		if s == nil {
			return
		}
		o = &s.circle
	}
	spec, value := cutPart(rest, int(h.Spec))
	p := o.partial(h.Round, pe.reducer(h.Op, spec), h.To)
	if o.ledger == nil {
		if o.setBelow(int(h.From), int(h.Population)); h.Members < h.Population {
			o.churn()
		}
	}
	acc, err := p.op.Merge(p.acc, value)
	o.store(p, acc, err)
	if p.count(h.Weight, int(h.Members)); o.whole(p) {
		o.pass(p)
	}
}

func (pe *PE) reducer(id uint64, spec []byte) *reducer.Op {
	op := pe.combining.lastOp
	if op == nil || op.ID() != id {
		op = reducer.Lookup(id)
	}
	if op == nil {
		var err error
		op, err = reducer.FromSpec(spec)
		pe.must(err)
	}
	pe.combining.lastOp = op
	return op
}

func (pe *PE) flushChurned() {
	for _, o := range pe.combining.circles {
		if o.eager > 0 && o.open.len() > 0 {
			for _, p := range o.open.sorted() {
				o.flush(p)
			}
		}
	}
}

// combineTick is the task that passes up partials which have waited too long.
type combineTick PE

func (t *combineTick) Run() {
	all := &t.combining
	all.circles = slices.DeleteFunc(all.circles, func(o *circle) bool {
		for _, p := range o.open.sorted() {
			if !p.stale {
				p.stale = true
				continue
			}
			// A child that is still there will say so again.
			clear(o.below)
			o.beneath = 0
			o.churn()
			o.flush(p)
		}
		o.watching = o.open.len() > 0
		return !o.watching
	})
	if all.ticking = len(all.circles) > 0; all.ticking {
		t.s.InBackground(patience, t)
	}
}

// finish delivers a stream's reductions that are whole, in order, on the root.
func (o *circle) finish(s stream) {
	if s == syncs {
		o.coll.reviewSync()
		return
	}
	c, account := o.coll, o.ledger.Stream(s)
	for {
		p := o.open.get(round{ID: c.ID, Stream: s, N: account.Next})
		switch {
		case p == nil && s == marks && c.casts.marks.Len() > 0 && account.Finish(reduce.Weight{}):
			c.passedMark() // the array is empty
		case p == nil || !account.Finish(p.weight):
			return
		default:
			o.deliver(p)
			o.end(p)
		}
	}
}

func (o *circle) finishAll() {
	o.finish(marks)
	o.finish(syncs)
	if o.open.len() > 0 {
		for _, s := range slices.SortedFunc(maps.Keys(o.ledger.Streams), stream.compare) {
			o.finish(s)
		}
	}
}

func (o *circle) deliver(p *partial) {
	pe := o.coll.pe
	if p.round.Stream == marks {
		o.coll.passedMark()
		return
	}
	result, err := p.op.Finish(p.acc)
	switch {
	case err != nil:
		pe.s.Abortf("%s: %w", o.describe(p.round), err)
	case p.to.Entry != modeWaiters:
		pe.fire(p.to, result, nil)
	case o.section != nil:
		pe.multicast(o.section.Section, entryAllreduced, append(slices.Clone(bytesOf(&p.round)), result...), 0)
	default:
		send(pe, envelope{to: everyPE, kind: kindAllreduced}, p.round, result)
	}
}
