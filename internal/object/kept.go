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

// listKept is the [sched.Keeper] of held and parked messages, and held broadcasts.
func (pe *PE) listKept(visit func(h sched.Header, bytes int)) {
	for ch := range pe.Chares {
		ch.held.each(func(m *heldMessage) { visit(sched.Head(kindSend, m.Label), m.size()) })
	}
	parked := func(m message.Message) { visit(sched.Head(kindSend, m.Label), len(m.Body)) }
	for c := range pe.Collections {
		c.listHeldBroadcasts(visit)
		if seat := c.group.seat; seat != nil {
			seat.listMail(visit)
		}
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

// noteKept tells the scheduler of an entry that has its turn, since some element may hold it.
func (c *Collection) noteKept(entry *logEntry) {
	if entry.kind == logMethod {
		c.pe.s.NoteKept(entry.size())
	}
}

// size returns about what the entry took in the queue.
func (e *logEntry) size() int { return addressBytes + len(e.arg) }

// listHeldBroadcasts visits, once each, the broadcasts that an element here was offered and has not run.
func (c *Collection) listHeldBroadcasts(visit func(h sched.Header, bytes int)) {
	b := &c.broadcasts
	oldest := b.open()
	for _, ch := range c.live {
		if ch.flags&behind != 0 && !ch.IsGuest() {
			oldest = min(oldest, ch.Cursor)
		}
	}
	for n := max(oldest, b.log.First()); n < b.open(); n++ {
		if entry := b.log.At(n); entry.kind == logMethod && !entry.queued {
			visit(sched.Head(kindSend, entry.entry.label), entry.size())
		}
	}
}
