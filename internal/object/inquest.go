package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Only a root knows which reductions are unfinished, and only a member's PE what it has contributed to. So
// before a deadlock is reported there is an inquest, in which each root asks. It runs no method.

func (pe *PE) openInquest() { pe.port.SendBytes(control(message.EveryPE, labelInquest), nil) }

func (pe *PE) onInquest(message.Message) {
	for c := range pe.Collections {
		for _, round := range c.asRoot().reductions.Inquest() {
			message.Send(&pe.port, control(message.EveryPE, labelWhoLacks), round)
		}
	}
	for _, inquest := range pe.hooks.inquest {
		inquest()
	}
}

func (c *Collection) onWhoLacks(m message.Message) {
	defer c.seatMember()()
	found := reduction.Culprits{Round: raw.Load[reduction.Round](m.Body)}
	for _, ch := range c.live {
		if !ch.IsGuest() && ch.NextRound(found.Round.Stream) <= found.Round.N {
			found.Add(ch.Key)
		}
	}
	if found.Count > 0 {
		message.Send(&c.pe.port, control(c.root, labelCulprits), found)
	}
}

func (c *Collection) onCulprits(m message.Message) {
	c.reductions.Accuse(raw.Load[reduction.Culprits](m.Body))
}
