package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// onForget drops all that the PE has of a collection which has no chare anywhere, and aborts if any of
// that is work that the program has asked for.
func (c *Collection) onForget(message.Message) {
	pe := c.pe
	c.withRoot(func(root *Collection) {
		for p := range root.reductions.Unfinished {
			c.abortUnfinished(p.Name)
		}
	})
	if c.keepsAtSites {
		c.sites.dropParked(c)
		c.sites.dropRemains(c)
	}
	c.sites.unbind(c)
	c.dropLog()
	c.dropRoutes()
	c.dropGroup()
	pe.remove(c)
	for _, ended := range pe.hooks.ended {
		ended(c)
	}
	pe.plain.chare, pe.plain.run.sweeping = nil, nil // of the last method
}

func (pe *PE) remove(c *Collection) {
	all := &pe.collections
	delete(all.byID, c.ID)
	if recent := all.recentSlot(c.ID); *recent == c {
		*recent = nil
	}
	all.someEnded = true
	if pe.keeper(c.ID) == pe.id {
		pe.serialsOf(c.ID.Creator()).GiveBack(c.ID.Serial())
	}
}

func (c *Collection) dropLog() {
	c.broadcasts.trimTo = c.broadcasts.log.End()
	c.trimLog()
	c.pe.collections.unmarked.remove(c)
}

// dropRoutes costs the lesser of the collection's size and that of the caches.
func (c *Collection) dropRoutes() {
	router := &c.pe.router
	router.cache.DropAll(c.ID, c.Size())
	if len(c.hinted) == mostHinted {
		router.hints.DropIf(func(r ident.Ref) bool { return r.ID == c.ID })
		return
	}
	for _, key := range c.hinted {
		router.hints.Drop(ident.Ref{ID: c.ID, Key: key})
	}
}

func (c *Collection) dropGroup() {
	c.pe.port.RemoveNewGroup(c.ID)
	if c.ID.Class() == ident.ClassNodeGroup {
		c.dropNodeGroup()
	}
}

// dropParked leaves the messages that wait for the arrays that are bound to c.
func (s *sites) dropParked(c *Collection) {
	for m := range s.allParked {
		if to := addressOf(m).ref(); to.ID == c.ID && !s.pe.offerAbsent(nil, m) && s.pe.mustArrive(m) {
			s.pe.s.Abortf("a message for %s was left when the %v of %s was destroyed", s.pe.program.entries[m.Label].Name(), c.ID.Class(), c.Name(to))
		}
	}
	isLeft := func(m message.Message) bool { return addressOf(m).ref().ID == c.ID }
	for m := range s.allParked {
		if isLeft(m) {
			s.pe.s.Retire(m.Token)
		}
	}
	for key, record := range s.records.Sorted {
		record.Parked = slices.DeleteFunc(record.Parked, isLeft)
		if len(record.Parked) == 0 && !record.Alive() {
			s.forgetAway(key)
		}
	}
	for key, k := range s.kept {
		k.parked = slices.DeleteFunc(k.parked, isLeft)
		s.tidy(key, k)
	}
}

func (s *sites) dropRemains(c *Collection) {
	for key := range mapx.Sorted(s.kept) {
		s.endRemains(c, key)
	}
}

// endRemains has the parts end what an element of c has left at key, if anything, for good.
func (s *sites) endRemains(c *Collection, key uint64) {
	k := s.kept[key]
	if k == nil {
		return
	}
	if i, ok := k.findRemains(c.ID); ok {
		heir := c.heirOf(key, k.remains[i])
		heir.flags |= lastOfIndex
		heir.endParts()
		k.remains = slices.Delete(k.remains, i, i+1)
		s.tidy(key, k)
	}
}

// noteRemains sees to it that the remains at key end with their array. They travel with the site, so they
// may come before news of that, or after its end.
func (s *sites) noteRemains(array ident.ID, key uint64) {
	pe := s.pe
	if c := pe.Collection(array); c != nil {
		c.keepsAtSites = true
		return
	}
	pe.WhenSettled(array, func(ended bool) {
		if ended {
			s.endRemains(&Collection{Spec: Spec{ID: array, Shape: s.arrays[0].Shape}, pe: pe, typ: &Type{Name: "the element "}}, key)
		} else {
			s.noteRemains(array, key)
		}
	})
}
