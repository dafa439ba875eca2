package reduction

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/freelist"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	tick = 500 * time.Microsecond

	// A PE keeps so many finished partials for reuse, of up to so many bytes.
	keptPartials     = 16
	keptPartialBytes = 64 << 10
)

// Combiner is what the nodes of one PE share. It passes up the partial results that
// should wait no longer.
type Combiner struct {
	Port *message.Port
	// SameCallback, if not nil, reports whether two callbacks that differ mean the same.
	SameCallback func(a, b ident.Callback) bool
	// Begun, if not nil, is told of each reduction that some member has contributed to by way of this PE.
	Begun func(Round)

	waiting []*Node // those that may have partials to pass up
	ticking bool
	timer   sched.Timer
	spare   freelist.List[partial]
	lastOp  *reducer.Op
}

// NoteBegun calls Begun.
func (c *Combiner) NoteBegun(r Round) {
	if c.Begun != nil {
		c.Begun(r)
	}
}

// Op returns the reducer that a message names by its ID and its spec.
func (c *Combiner) Op(id uint64, spec []byte) *reducer.Op {
	op := c.lastOp
	if op == nil || op.ID() != id {
		op = reducer.Lookup(id)
	}
	if op == nil {
		var err error
		op, err = reducer.FromSpec(spec)
		c.Port.Must(err)
	}
	c.lastOp = op
	return op
}

func (c *Combiner) newPartial(r Round, spec Spec) *partial {
	p := c.spare.TakeOrNew()
	*p = partial{Spec: spec, round: r, names: p.names[:0], roll: p.roll[:0], value: slices.Grow(p.value[:0], 2*message.WordBytes)}
	return p
}

// startLarge makes a large first value the partial's own, and reports false for any other. The
// parcel that it then lies in is later sent as it is.
func (c *Combiner) startLarge(p *partial, value []byte) bool {
	s := c.Port.Sched()
	if len(p.value) > 0 || !s.Large(len(value)) || !p.Op.KeepsForm() {
		return false
	}
	x, claimed := c.Port.Claim(value)
	if !claimed {
		x = s.NewParcel(len(value))
		copy(x.Data, value)
	}
	p.parcel = x
	p.aside = p.value
	p.value = x.Data
	return true
}

// offer comes before p's value is sent.
func (c *Combiner) offer(p *partial) {
	if p.parcel.Data != nil {
		c.Port.Offer(p.parcel)
	}
}

func (c *Combiner) recycle(p *partial) {
	if p.parcel.Data != nil {
		c.Port.Drop(&p.parcel)
		p.value = p.aside
	}
	if cap(p.value)+cap(p.roll)*raw.SizeOf[Attendee]() <= keptPartialBytes {
		c.spare.Keep(p, keptPartials)
	}
}

// watch sees to it that n's partials leave in time.
func (c *Combiner) watch(n *Node) {
	if !n.watched {
		n.watched = true
		c.waiting = append(c.waiting, n)
	}
	if !c.ticking {
		c.startTick()
	}
}

func (c *Combiner) startTick() {
	c.ticking = true
	c.Port.Sched().InBackgroundWith(&c.timer, tick, (*tickTask)(c))
}

// Idle must be called when the PE runs out of work.
func (c *Combiner) Idle() {
	for _, n := range c.waiting {
		if n.eager > 0 && !n.IsRoot() {
			n.Flush()
		}
	}
}

// tickTask is a Combiner as the task that passes up the overdue partials.
type tickTask Combiner

func (t *tickTask) Run() {
	c := (*Combiner)(t)
	for _, n := range c.waiting {
		n.sendOverdue()
		n.watched = !n.open.empty() && !n.IsRoot()
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(n *Node) bool { return !n.watched })
	c.ticking = false
	if len(c.waiting) > 0 {
		c.startTick()
	}
}
