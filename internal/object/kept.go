package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Chares yields the chares on this PE, in a repeatable order.
func (pe *PE) Chares(yield func(*Chare) bool) {
	for c := range pe.Collections {
		for _, ch := range c.live {
			if !yield(ch) {
				return
			}
		}
	}
	pe.singles.all(yield)
}

// listKept is the [sched.Keeper] of held and parked messages.
func (pe *PE) listKept(visit func(h sched.Header, bytes int)) {
	for ch := range pe.Chares {
		ch.held.each(func(m *heldMessage) { visit(sched.Head(kindSend, m.Label), m.size()) })
	}
	parked := func(m message.Message) { visit(sched.Head(kindSend, m.Label), len(m.Body)) }
	for c := range pe.Collections {
		if c == c.sites.arrays[0] {
			for m := range c.sites.allParked {
				parked(m)
			}
		}
	}
	for _, record := range pe.singles.away {
		for _, m := range record.Parked {
			parked(m)
		}
	}
}
