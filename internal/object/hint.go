package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// A hint is a guess of where a chare is that is away from home. Most come from homes, and may be of any age.
// A trail is one that an element leaves on a PE as it goes, and takes away if it returns. So trails never lead
// round in a circle. Sends do not follow them: that PE may have lost the element since, and be in a long method.
// The cache has a trail as the complement of its PE.

// hinted returns the hint or the trail for a chare, if there is one.
func (r *router) hinted(chare ident.Ref) (pe int, isTrail, ok bool) {
	if r.hints.Empty() {
		return 0, false, false
	}
	pe, ok = r.hints.Get(chare)
	return max(pe, ^pe), pe < 0, ok
}

// Trail returns the PE for which the element at key has left this one, if that is known, and is not its home.
func (c *Collection) Trail(key uint64) (pe int, ok bool) {
	pe, ok, _ = c.pe.router.hinted(ident.Ref{ID: c.ID, Key: key})
	return pe, ok
}

func (c *Collection) leaveTrail(ch *Chare, to int) {
	if home := c.Home(ch.Key); to != home && c.pe.id != home { // a home keeps a record
		c.pe.keepHint(ch.Ref, ^to)
	}
}

func (c *Collection) dropTrail(ch *Chare) {
	if hints := &c.pe.router.hints; !hints.Empty() {
		hints.Drop(ch.Ref)
	}
}

// hint tells m's sender where the chare is.
func (pe *PE) hint(m message.Message, at int) {
	if a := addressOf(m); m.Kind != kindInsert {
		pe.s.Aside(func() {
			message.Send(&pe.port, control(a.sender(), labelHint), whereabouts{Ref: a.ref(), PE: int64(at)})
		})
	}
}

func (pe *PE) onHint(m message.Message) {
	w := raw.Load[whereabouts](m.Body)
	pe.router.cache.Drop(w.Ref)
	if at := int(w.PE); at == pe.id || at == pe.Home(w.Ref) {
		pe.router.hints.Drop(w.Ref)
	} else {
		pe.keepHint(w.Ref, at)
	}
}

// mostHinted is how many hints a collection lists. At the end of one that has had more, all are searched.
const mostHinted = 256

func (pe *PE) keepHint(r ident.Ref, at int) {
	if !r.IsSingle() {
		c := pe.Collection(r.ID)
		if c == nil {
			return
		}
		if len(c.hinted) < mostHinted {
			c.hinted = append(c.hinted, r.Key)
		}
	}
	pe.router.hints.Put(r, at)
}
