package object

import (
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// An array that makes its elements on demand does so where a message would otherwise be parked until
// an Insert: at the index's site, or at its home if it has none. An index has one such place at a
// time, so however many messages race, they make one element.

// DemandInit returns the label of the entry with a hash, which must be one of the type with an index.
func (c *Context) DemandInit(hash uint64, typeIndex uint16) uint16 {
	program := c.Check().program
	e, typ := program.byHash[hash], program.types[typeIndex]
	switch {
	case e == nil:
		c.s.Abortf("OnDemand was given an entry that was registered after the job began")
	case e.Type != typ:
		c.s.Abortf("OnDemand was given %s, which is not a method of %s", e.Name(), typ.Name)
	}
	return e.label
}

// isDemandedBy reports whether m, which has not found its element, makes that here.
func (c *Collection) isDemandedBy(key uint64, m message.Message) bool {
	return c.OnDemand != noEntry && c.pe.mustArrive(m) && !c.endIsLogged() && !c.sites.isSealed(key)
}

// bearOnDemand makes the element that m is for, at a site whose version is at, and passes m on to it.
func (c *Collection) bearOnDemand(key uint64, m message.Message, via forwarding, at location.Version) {
	pe := c.pe
	ch := &Chare{Ref: ident.Ref{ID: c.ID, Key: key}, coll: c, flags: unborn}
	ch.becomeGuest(c.admissions.epoch)
	c.admissions.guests++
	c.add(ch)
	c.sites.join(ch, at)
	ch.initialize(pe.program.entries[c.OnDemand], nil)
	ch.FollowUp()
	if ch.Gone() {
		pe.retry([]message.Message{pe.port.Keep(m)})
	} else {
		pe.accept(ch, m, via)
	}
}
