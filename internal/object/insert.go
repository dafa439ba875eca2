package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// AnyPE leaves the choice of a PE to the runtime.
const AnyPE = -1

// birth comes after the Ref of a kindInsert. Packed luggage and the argument of
// init follow it.
type birth struct {
	standing
	PE       int64  // plus one; 0 for the home
	Epoch    uint64 // the inserter's
	Luggage  int64  // bytes
	Original bool   // one of a dense array's first elements, so nobody waits for it
	Outside  bool
	_        [6]byte
}

// founding starts a site away from home. Packed legacy and a kindInsert follow.
type founding struct {
	At     location.Version
	Legacy int64
}

func init() { handlers[kindFound] = (*PE).onFound }

// Insert makes an element, on a PE or at AnyPE.
func (c *Context) Insert(at Ref, init *Entry, arg []byte, on int, priority int64) {
	pe := c.Check()
	if !at.InArray() {
		pe.s.Abortf("Insert needs the Proxy of an array's element")
	}
	b := birth{PE: int64(on + 1), Outside: c.chare.ID != at.ID}
	var bags []byte
	if !b.Outside {
		b.standing, bags = c.chare.split()
	}
	pe.withCollection(at.ID, arg, func(coll *collection, arg []byte) {
		b.Epoch = coll.inserts.issue(b.Outside)
		coll.sendInsert(at.Key, init, b, bags, arg, priority)
	})
}

// split returns the standing and luggage of a child, which joins the array
// exactly where ch stands.
func (ch *Chare) split() (child standing, bags []byte) {
	pe := ch.coll.pe
	child = ch.standing
	child.Weight = reduce.Weight{Lo: pe.random.Uint64(), Hi: pe.random.Uint64()}
	ch.Weight = ch.Weight.Minus(child.Weight)
	if ch.extra == nil || len(ch.extra.Counts) == 0 && ch.extra.Guest == nil {
		return child, nil
	}
	l := luggage{Counts: slices.DeleteFunc(slices.Clone(ch.extra.Counts), count.inSection)}
	if g := ch.extra.Guest; g != nil {
		l.Guest = &guest{Epoch: g.Epoch}
		for _, d := range g.Deferred {
			l.Guest.Deferred = append(l.Guest.Deferred, deferred{Tag: d.Tag})
		}
	}
	return child, pack(pe, &l)
}

func (c *collection) sendInsert(key uint64, init *Entry, b birth, bags, arg []byte, priority int64) {
	b.Luggage = int64(len(bags))
	send(c.pe, envelope{c.home(key), kindInsert, init.index, priority}, Ref{c.ID | ID(c.pe.sender), key}, bytesOf(&b), bags, arg)
}

// found starts a site for the insert m, at the key's home.
func (c *collection) found(m message) {
	pe, key := c.pe, m.ref().Key
	b, _ := open[birth](m.body[refBytes:])
	to := int(b.PE - 1)
	if to == AnyPE || to == pe.id {
		c.bear(m, location.Version{})
		return
	}
	at := pe.newLife()
	c.family.record(key).Left(at)
	left := packLegacy(pe, c.family.vacate(pe, key))
	send(pe, envelope{to, kindFound, m.label, m.priority}, founding{at, int64(len(left))}, left, m.body)
}

func (pe *PE) onFound(label uint16, body []byte) {
	f, rest := open[founding](body)
	left, rest := cutPart(rest, int(f.Legacy))
	m := message{kindInsert, label, 0, rest}
	if c := pe.known(m.ref().ID, kindFound, label, body); c != nil {
		f.At.Moves++
		pe.reportSeen(m.ref(), f.At)
		c.family.bequeath(m.ref().Key, unpack[[]legacy](pe, left))
		c.bear(m, f.At)
	}
}

// bear makes the element of the insert m, at a site whose version is at.
func (c *collection) bear(m message, at location.Version) {
	pe := c.pe
	b, rest := open[birth](m.body[refBytes:])
	bags, arg := cutPart(rest, int(b.Luggage))
	ch := &Chare{Ref: m.ref(), coll: c, standing: b.standing, flags: unborn | behind}
	if b.Outside {
		ch.standing = standing{c.casts.log.End(), pe.origin, reduce.Units(1)}
		ch.more().Guest = &guest{Epoch: b.Epoch}
	} else if len(bags) > 0 {
		ch.more().luggage = unpack[luggage](pe, bags)
	}
	c.add(ch)
	c.circle.churn()
	c.family.joined(ch, at)
	pe.initialize(ch, pe.program.entries[m.label], arg)
	if !b.Original {
		send(pe, envelope{to: m.sender(), kind: kindInserted}, Ref{c.ID, b.Epoch})
	}
	pe.settle(ch)
}
