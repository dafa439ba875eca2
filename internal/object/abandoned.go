package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// A member that waits in Allreduce cannot end, so the waves of its collection's end would never find that
// the others have ended without it. A root that has both the end and such a reduction therefore asks every PE
// to say when a member has ended there. That member cannot have contributed, or it would still be waiting.

// abandonment is one PE's part in that.
type abandonment struct {
	happened, asked bool
	// On the root:
	asking, heard bool
}

// reviewAllreduces is called on the root, once it has the end, whenever an Allreduce may be under way.
func (c *Collection) reviewAllreduces() {
	a := &c.abandonment
	if a.asking && !a.heard {
		return
	}
	switch name, waits := c.reductions.Awaited(); {
	case !waits:
	case a.heard:
		c.abortUnfinished(name)
	default:
		a.asking = true
		c.pe.s.Aside(func() { message.Send(&c.pe.port, control(message.EveryPE, labelWhoEnded), c.ID) })
	}
}

func (c *Collection) abortUnfinished(reduction string) {
	c.pe.s.Abortf("the %v was destroyed during %s", c.ID.Class(), reduction)
}

// noteDismissal is told of a chare that has ended with its collection. A child shows nothing, since its
// parent may have contributed for both.
func (c *Collection) noteDismissal(ch *Chare) {
	if a := &c.abandonment; !a.happened && !ch.IsGuest() && ch.Weight == reduce.Units(1) {
		a.happened = true
		c.tellIfAbandoned()
	}
}

func (c *Collection) onWhoEnded(message.Message) {
	c.abandonment.asked = true
	c.tellIfAbandoned()
}

func (c *Collection) tellIfAbandoned() {
	if a := c.abandonment; a.asked && a.happened {
		c.pe.s.Aside(func() { message.Send(&c.pe.port, control(c.root, labelSomeEnded), c.ID) })
	}
}

func (c *Collection) onSomeEnded(message.Message) {
	c.abandonment.heard = true
	c.reviewAllreduces()
}
