package object

import (
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// moveHeader starts a kindMove. Packed legacy follows, and then each chare of
// the site: a traveller, its luggage and its state.
type moveHeader struct {
	At     location.Version
	Legacy int64
}

type traveller struct {
	Ref
	standing
	Load                 float64
	Type, Luggage, State int64
}

// departure is a packed site that waits for its broadcasts to be numbered.
type departure struct {
	to, unnumbered int
	wire           []byte
}

func init() { handlers[kindMove] = (*PE).onMove }

// MigrateTo moves the running chare once none of its methods is running.
func (c *Context) MigrateTo(to int) {
	c.movable("moved")
	c.CheckPE(to)
	c.chare.aim(to)
}

// aim sets the PE that ch and the elements bound to it will move to. settle
// moves them.
func (ch *Chare) aim(to int) {
	var room [4]*Chare
	for _, ch := range ch.companions(room[:0]) {
		if ch.flags&sealed != 0 {
			return // too late
		}
		if ch.flags &^= moving; to != ch.coll.pe.id {
			ch.flags, ch.more().destination = ch.flags|moving, to
		}
	}
}

// companions appends ch and the elements that are bound to it.
func (ch *Chare) companions(dst []*Chare) []*Chare {
	if ch.coll.family == nil {
		return append(dst, ch)
	}
	for _, c := range ch.coll.family.members {
		if other := c.find(ch.Key); other != nil {
			dst = append(dst, other)
		}
	}
	return dst
}

// depart sends a chare's site to its destination, unless a method waits there.
func (pe *PE) depart(first *Chare) bool {
	var room [4]*Chare
	site := first.companions(room[:0])
	for _, ch := range site {
		if ch.pinned() || ch.flags&(unborn|dying) != 0 {
			return false
		}
	}
	if !pe.transfers.vacate(site) {
		for _, ch := range site {
			ch.flags |= sealed
		}
		return false
	}
	h, f := moveHeader{At: first.version()}, first.coll.family
	if h.At.Life == 0 {
		h.At = pe.newLife()
		if f != nil {
			f.record(first.Key).Left(h.At)
		} else {
			pe.singleLeft(first.Ref, h.At)
		}
	}
	var left []byte
	if f != nil {
		left = packLegacy(pe, f.vacate(pe, first.Key))
	}
	h.Legacy = int64(len(left))
	wire := appendPart(append(pe.scratch[:0], bytesOf(&h)...), left)
	d := departure{to: first.extra.destination}
	for _, ch := range site {
		wire = pe.appendChare(wire, ch)
		d.unnumbered += ch.extra.unnumbered
		for _, o := range pe.observers {
			o.Moved(ch, d.to)
		}
		pe.transfers.release(ch)
		pe.evict(ch)
	}
	if pe.keepScratch(wire); d.unnumbered == 0 {
		send(pe, envelope{to: d.to, kind: kindMove}, struct{}{}, wire)
		return true
	}
	later := &departure{d.to, d.unnumbered, append([]byte(nil), wire...)}
	for _, ch := range site {
		ch.extra.departure = later
	}
	return true
}

func (pe *PE) evict(ch *Chare) {
	if ch.coll.family == nil {
		pe.evictSingle(ch)
		return
	}
	ch.coll.set(ch.Key, nil)
	ch.coll.drop(ch)
}

// numbered notes that the root has numbered a broadcast of ch, which may be nil.
func (pe *PE) numbered(ch *Chare) {
	if ch == nil {
		return
	}
	ch.extra.unnumbered--
	if d := ch.extra.departure; d != nil {
		if d.unnumbered--; d.unnumbered == 0 {
			send(pe, envelope{to: d.to, kind: kindMove}, struct{}{}, d.wire)
		}
	}
}

// packed returns what moves with ch beside its state.
func (ch *Chare) packed() (l luggage, empty bool) {
	if ch.extra != nil {
		l = ch.extra.luggage
	}
	l.Held = ch.held.all()
	return l, l.empty()
}

// unpacked is the inverse of packed.
func (ch *Chare) unpacked(l luggage) {
	for i := range l.Held {
		ch.holdEarly(&l.Held[i])
	}
	l.Held = nil
	ch.more().luggage = l
}

func (pe *PE) appendChare(wire []byte, ch *Chare) []byte {
	t := traveller{Ref: ch.Ref, standing: ch.standing, Load: ch.load, Type: int64(ch.coll.typ.index)}
	at := len(wire)
	wire = append(wire, bytesOf(&t)...)
	if l, empty := ch.packed(); !empty {
		bags := pack(pe, &l)
		wire, t.Luggage = appendPart(wire, bags), int64(len(bags))
	}
	start := len(wire)
	wire, err := codec.AppendState(ch.coll.typ.Plan, wire, ch.state)
	if err != nil {
		pe.s.Abortf("%v cannot move: %w", ch, err)
	}
	t.State = int64(len(wire) - start)
	copy(wire[at:], bytesOf(&t))
	return pad(wire)
}

func nextTraveller(wire []byte) (t *traveller, bags, state, rest []byte) {
	t, rest = view[traveller](wire)
	bags, rest = cutPart(rest, int(t.Luggage))
	state, rest = cutPart(rest, int(t.State))
	return t, bags, state, rest
}

func (pe *PE) onMove(_ uint16, body []byte) {
	h, travellers := open[moveHeader](body)
	left, travellers := cutPart(travellers, int(h.Legacy))
	for rest := travellers; len(rest) > 0; {
		var t *traveller
		if t, _, _, rest = nextTraveller(rest); t.InArray() && pe.known(t.ID, kindMove, 0, body) == nil {
			return
		}
	}
	var room [4]*Chare
	site := room[:0]
	for len(travellers) > 0 {
		var ch *Chare
		ch, travellers = pe.unpackChare(travellers)
		site = append(site, ch)
	}
	first := site[0]
	if h.At.Moves++; pe.homeOf(first.Ref) != pe.id {
		for _, ch := range site {
			ch.more().at = h.At
		}
		pe.reportSeen(first.Ref, h.At)
	} else if f := first.coll.family; f != nil {
		f.unrecord(pe, first.Key)
	} else {
		pe.singleReturned(first.Ref)
	}
	if len(left) > 0 {
		first.coll.family.bequeath(first.Key, unpack[[]legacy](pe, left))
	}
	for _, ch := range site {
		if e := ch.coll.typ.arrived; e != nil {
			pe.invoke(ch, e, nil, Ref{})
		}
	}
	for _, ch := range site {
		pe.noteArrival(ch)
		pe.settle(ch)
	}
}

func (pe *PE) unpackChare(wire []byte) (*Chare, []byte) {
	t, bags, state, rest := nextTraveller(wire)
	typ := pe.program.types[t.Type]
	ch := &Chare{state: typ.New(), Ref: t.Ref, standing: t.standing, load: t.Load}
	if len(bags) > 0 {
		ch.unpacked(unpack[luggage](pe, bags))
	}
	if err := codec.DecodeState(typ.Plan, state, ch.state); err != nil {
		pe.s.Abortf("a %s cannot arrive: %w", typ.Name, err)
	}
	if !t.InArray() {
		pe.placeSingle(ch, typ)
		return ch, rest
	}
	ch.coll, ch.flags = pe.collection(t.ID), behind
	ch.coll.add(ch)
	ch.coll.circle.churn()
	return ch, rest
}
