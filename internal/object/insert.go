package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// AnyPE leaves the choice of a PE to the runtime.
const AnyPE = -1

// birth comes after the address of a kindInsert. The packed streams and the argument of init follow.
type birth struct {
	Membership  membership // unless it is Outside
	PE          int64      // the one that was asked for, if Placed
	Epoch       uint64     // the inserter's
	StreamBytes int64

	Placed   bool
	Outside  bool // it is inserted from outside its array, and so is a guest
	Original bool // it is one of a dense array's first elements, so nobody waits for it
	_        [5]byte
}

// newSiteHeader starts a kindNewSite. The key's packed remains and the body of a kindInsert follow.
type newSiteHeader struct {
	At           location.Version
	RemainsBytes int64
}

// Insert makes an element, on a PE or at AnyPE.
func (c *Context) Insert(at ident.Ref, init *Entry, arg []byte, on int, priority int64) {
	pe := c.Check()
	if !at.InArray() {
		c.s.Abortf("Insert needs the Proxy of an array's element")
	}
	b := birth{PE: int64(on), Placed: on != AnyPE, Outside: c.chare.ID != at.ID}
	var streams []byte
	if !b.Outside {
		b.Membership, streams = c.chare.splitMembership()
	}
	from, use := c.chare.ID, Use{"an Insert", init}
	pe.WithCollection(at.ID, use, arg, func(coll *Collection, arg []byte) {
		coll.checkOpenTo(from, use)
		if coll.OnDemand != noEntry {
			pe.s.Abortf("Insert does not apply to %s, since its array makes its elements OnDemand", coll.Name(at))
		}
		b.Epoch = coll.admissions.countInsert(b.Outside)
		coll.sendInsert(at.Key, init, b, streams, arg, priority)
	})
}

func (c *Collection) sendInsert(key uint64, init *Entry, b birth, streams, arg []byte, priority int64) {
	b.StreamBytes = int64(len(streams))
	c.flights.Sent(1)
	envelope := message.Envelope{To: c.Home(key), Kind: kindInsert, Label: init.label, Priority: priority}
	message.Send(&c.pe.port, envelope, c.pe.address(ident.Ref{ID: c.ID, Key: key}), raw.BytesOf(&b), streams, arg)
}

// newSite starts a site for the insert m, at the key's home.
func (c *Collection) newSite(m message.Message) {
	pe, r := c.pe, addressOf(m).ref()
	b := raw.Load[birth](m.Body[addressBytes:])
	if !b.Placed || int(b.PE) == pe.id {
		c.bear(m, location.Version{})
		return
	}
	at := pe.recordLeaving(r)
	left := c.sites.packRemains(c.sites.empty(r.Key))
	envelope := message.Envelope{To: int(b.PE), Kind: kindNewSite, Label: m.Label, Priority: m.Priority}
	message.Send(&pe.port, envelope, newSiteHeader{at, int64(len(left))}, left, m.Body)
}

func (pe *PE) onNewSite(m message.Message) {
	h, rest := raw.Open[newSiteHeader](m.Body)
	left, body := message.CutPart(rest, int(h.RemainsBytes))
	insert := message.Message{Kind: kindInsert, Label: m.Label, Body: body}
	r := addressOf(insert).ref()
	c := pe.Known(r.ID, m)
	if c == nil {
		return
	}
	h.At.Moves++
	pe.reportHere(r, h.At)
	c.sites.unpackRemains(r.Key, left)
	c.bear(insert, h.At)
}

// bear makes the element of the insert m, at a site whose version is at. At a sealed site
// that is put off until after the move.
func (c *Collection) bear(m message.Message, at location.Version) {
	pe, to := c.pe, addressOf(m)
	if key := to.ref().Key; c.sites.isSealed(key) {
		k := c.sites.keep(key)
		k.inserts = append(k.inserts, pe.port.Keep(m))
		return
	}
	b, rest := raw.Open[birth](m.Body[addressBytes:])
	streams, arg := message.CutPart(rest, int(b.StreamBytes))
	ch := &Chare{Ref: to.ref(), coll: c, membership: b.Membership, flags: unborn}
	if b.Outside {
		ch.becomeGuest(b.Epoch)
	} else {
		ch.unpackStreams(streams)
	}
	c.add(ch)
	c.flights.Arrived()
	c.reductions.MembersChanged()
	c.sites.join(ch, at)
	ch.initialize(pe.program.entries[m.Label], arg)
	if !b.Original {
		pe.s.Aside(func() { message.Send(&pe.port, control(to.sender(), labelInserted), inserted{c.ID, b.Epoch}) })
	}
	ch.FollowUp()
}
