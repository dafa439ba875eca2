package object

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// moveHeader starts the message that moves a site. The key's packed remains follow, and then for
// each chare a movedChare, its state and its parts.
type moveHeader struct {
	At           location.Version
	RemainsBytes int64
}

type movedChare struct {
	ident.Ref
	Type, StateBytes, PartBytes int64
}

// departure is a packed site that waits for its broadcasts to be numbered. If it left before,
// its next one could overtake them.
type departure struct {
	to, unnumbered int
	wire           []byte
	token          sched.Token
}

// siteRoom holds most sites without an allocation.
type siteRoom [4]*Chare

// MigrateTo moves the running chare once none of its methods is running.
func (c *Context) MigrateTo(to int) {
	if !c.live || !c.chare.mayLeave() {
		c.refuseToLeave("moved")
	}
	c.CheckPE(to)
	c.chare.MoveTo(to)
}

// MoveTo sets the PE that ch's site moves to, at the first [Chare.FollowUp] that finds it free.
// Naming this PE calls a move off.
func (ch *Chare) MoveTo(to int) {
	var room siteRoom
	for _, ch := range ch.AppendSite(room[:0]) {
		switch {
		case ch.flags&sealed != 0:
			return // too late
		case to == ch.coll.pe.id:
			ch.flags &^= moving
		default:
			ch.aimAt(to)
		}
	}
}

func (ch *Chare) aimAt(to int) {
	ch.flags |= moving
	ch.more().destination = to
}

// Moving reports whether the chare has been given another PE to move to.
func (ch *Chare) Moving() bool { return ch.flags&moving != 0 }

// FreeToMove reports whether nothing keeps ch's site on this PE just now.
func (ch *Chare) FreeToMove() bool {
	var room siteRoom
	return !slices.ContainsFunc(ch.AppendSite(room[:0]), (*Chare).mustStay)
}

func (ch *Chare) mustStay() bool { return ch.pinned() || ch.flags&(unborn|dying) != 0 }

// moveIfCovered follows a method that has run out of its chare's FollowUp, while the PE is still in its
// Finish. That then covers a move which the method has asked for.
func (ch *Chare) moveIfCovered() {
	if ch.flags&(moving|gone) == moving && ch.coll.pe.s.Covered() {
		ch.departIfFree()
	}
}

// departIfFree sends ch's site to its destination, unless something keeps it here.
func (ch *Chare) departIfFree() {
	var room siteRoom
	site := ch.AppendSite(room[:0])
	if slices.ContainsFunc(site, (*Chare).mustStay) {
		return
	}
	pe, ready := ch.coll.pe, true
	for _, leaving := range pe.hooks.leaving {
		for _, ch := range site {
			ready = leaving(ch) && ready
		}
	}
	if ready {
		pe.depart(site, ch.extra.destination)
		return
	}
	for _, ch := range site {
		ch.flags |= sealed
	}
}

func (pe *PE) depart(site []*Chare, to int) {
	first := site[0]
	h := moveHeader{At: first.version()}
	if h.At.Life == 0 {
		h.At = pe.recordLeaving(first.Ref)
	}
	var left []byte
	if sites := first.coll.sites; sites != nil {
		left = sites.packRemains(sites.empty(first.Key))
	}
	h.RemainsBytes = int64(len(left))
	record := binary.LittleEndian.AppendUint64(pe.scratch[:0], 0) // for SendPromptly
	record = message.Pad(append(append(record, raw.BytesOf(&h)...), left...))
	unnumbered := 0
	for _, ch := range site {
		record = ch.pack(record)
		unnumbered += ch.more().unnumbered
	}
	pe.keepScratch(record)
	if unnumbered == 0 {
		pe.port.SendPromptly(control(to, labelMove), record)
	} else {
		later := &departure{to, unnumbered, bytes.Clone(record[message.WordBytes:]), pe.s.NewToken()}
		for _, ch := range site {
			ch.extra.departure = later
		}
	}
	for _, ch := range site { // while it travels
		ch.leaveFor(to)
	}
	if unnumbered == 0 {
		pe.extras.Put(first.extra)
		first.extra = nil
	}
}

func (ch *Chare) pack(wire []byte) []byte {
	headerAt := len(wire)
	wire = append(wire, raw.BytesOf(&movedChare{})...)
	stateAt := len(wire)
	wire, err := codec.AppendState(ch.coll.typ.Plan, wire, ch.state.At)
	if err != nil {
		ch.coll.pe.s.Abortf("%v cannot move: %w", ch, err)
	}
	stateBytes := len(wire) - stateAt
	wire = message.Pad(wire)
	partsAt := len(wire)
	wire = ch.packParts(wire)
	raw.Store(wire[headerAt:], movedChare{ch.Ref, int64(ch.coll.typ.index), int64(stateBytes), int64(len(wire) - partsAt)})
	return wire
}

func cutMovedChare(wire []byte) (h *movedChare, state, parts, rest []byte) {
	h = raw.View[movedChare](wire)
	state, rest = message.CutPart(wire[raw.SizeOf[movedChare]():], int(h.StateBytes))
	parts, rest = message.CutPart(rest, int(h.PartBytes))
	return h, state, parts, rest
}

// leaveFor takes a packed chare off this PE.
func (ch *Chare) leaveFor(to int) {
	c := ch.coll
	for _, o := range c.observers {
		if o.Moved != nil {
			o.Moved(ch, to)
		}
	}
	if ch.IsSingle() {
		c.pe.singles.remove(ch)
	} else {
		c.crew.leftFor = to
		c.leaveTrail(ch, to)
		c.sites.stir(ch.Key, to)
		c.flights.Sent(1)
		c.unlist(ch)
		c.drop(ch)
	}
}

// numbered notes that the root has numbered a broadcast of ch, which may be nil.
func (ch *Chare) numbered() {
	if ch == nil {
		return
	}
	ch.extra.unnumbered--
	if d := ch.extra.departure; d != nil {
		d.unnumbered--
		if d.unnumbered == 0 {
			pe := ch.coll.pe
			pe.s.Within(d.token, func() { pe.port.SendBytes(control(d.to, labelMove), d.wire) })
		}
	}
}

func (pe *PE) onMove(m message.Message) {
	h, rest := raw.Open[moveHeader](m.Body)
	left, chares := message.CutPart(rest, int(h.RemainsBytes))
	for rest := chares; len(rest) > 0; {
		var moved *movedChare
		moved, _, _, rest = cutMovedChare(rest)
		if moved.IsSingle() {
			continue
		}
		c := pe.Known(moved.ID, m)
		if c == nil {
			return
		}
	}
	var room siteRoom
	site := room[:0]
	for len(chares) > 0 {
		var ch *Chare
		ch, chares = pe.unpackChare(chares)
		site = append(site, ch)
	}
	h.At.Moves++
	pe.noteSiteHere(site, h.At)
	if len(left) > 0 {
		site[0].coll.sites.unpackRemains(site[0].Key, left)
	}
	for _, ch := range site {
		ch.RunArrived()
	}
	for _, ch := range site {
		pe.hooks.tellArrived(ch)
		ch.FollowUp()
	}
}

func (pe *PE) unpackChare(wire []byte) (ch *Chare, rest []byte) {
	h, state, parts, rest := cutMovedChare(wire)
	typ := pe.program.types[h.Type]
	ch = &Chare{state: typ.New(), Ref: h.Ref}
	if err := codec.DecodeState(typ.Plan, state, ch.state.At); err != nil {
		pe.s.Abortf("a %s cannot arrive: %w", typ.Name, err)
	}
	if ch.IsSingle() {
		pe.singles.place(ch, typ)
		ch.unpackParts(parts)
		return ch, rest
	}
	ch.coll = pe.Collection(ch.ID)
	ch.unpackParts(parts) // first, since add asks whether it is a guest
	ch.coll.add(ch)
	ch.coll.flights.Arrived()
	pe.remember(ch) // messages for it are likely to follow
	ch.coll.reductions.MembersChanged()
	return ch, rest
}

// noteSiteHere sees to it that the home knows where a site has arrived.
func (pe *PE) noteSiteHere(site []*Chare, at location.Version) {
	switch first := site[0]; {
	case pe.Home(first.Ref) != pe.id:
		for _, ch := range site {
			ch.more().at = at
		}
		pe.reportHere(first.Ref, at)
	case first.IsSingle():
		pe.singles.forgetAway(first.Ref)
	default:
		first.coll.sites.forgetAway(first.Key)
	}
}

// Locate says where some addresses lie in the chare's state, by paths that hold after a move or a
// restart too. See [codec.Locate].
func (ch *Chare) Locate(addresses []uintptr) []string {
	return codec.Locate(ch.coll.typ.Plan, ch.state.At, addresses)
}

// NewFinder returns what takes addresses in the chare's state back to some of those paths.
func (ch *Chare) NewFinder(paths []string) *codec.Finder {
	return codec.NewFinder(ch.coll.typ.Plan, ch.state.At, paths)
}

// RunArrived calls the chare's Arrived method, if it has one.
func (ch *Chare) RunArrived() {
	if e := ch.coll.typ.arrived; e != nil && !ch.Gone() {
		ch.Invoke(e, nil)
	}
}
