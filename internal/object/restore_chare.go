package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/checkpoint"
)

// chare reads the record of an element, a ghost or a member of c, or of a single chare.
func (l *loader) chare(kind uint32, c *collection, r Ref) {
	pe, head := l.pe, readHead[savedChare](l)
	bags := l.luggage(&head)
	if g := l.regroupings[r.ID]; g != nil {
		l.formerMember(g, r, &head, bags)
		return
	}
	ch := &Chare{Ref: r, standing: standing{head.Cursor, head.Count, loadWeight(head.Weight)}, load: head.Load}
	if len(bags.Counts)|len(bags.Channels)|len(bags.Held) > 0 || bags.Guest != nil || bags.Sync != nil {
		ch.unpacked(bags)
	}
	switch {
	case kind == recordGhost:
		if successor := c.find(r.Key); l.require(head.Guest) {
			ch.flags = ghost
			l.place(c, ch)
			c.set(r.Key, successor)
		}
		return
	case kind == recordSingle:
		if typ := l.typ(head.Type); l.require(r.ID.class() == classSingle && r.ID != pe.singles.id) && l.state(ch, typ) {
			pe.placeSingle(ch, typ)
			l.chares = append(l.chares, ch)
		}
	case l.require(c.find(r.Key) == nil && (head.Guest || head.Cursor >= c.casts.log.First())) && l.state(ch, c.typ):
		l.place(c, ch)
	}
	if home := pe.homeOf(r); home != pe.id && l.err == nil {
		ch.more().at = pe.restoredLife()
		send(pe, envelope{to: home, kind: kindCheckpoint, label: stepAway}, sighting{r, ch.extra.at, int64(pe.id)})
	}
}

func (l *loader) state(ch *Chare, typ *Type) bool {
	ch.state = typ.New()
	return l.value(checkpoint.Value{Plan: typ.Plan, At: ch.state})
}

func (l *loader) place(c *collection, ch *Chare) {
	ch.coll, ch.flags = c, ch.flags|behind
	c.add(ch)
	if l.chares = append(l.chares, ch); c.shared != nil {
		c.shared.state = ch.state
		c.shared.started.Store(true)
		c.shared.ready.Store(true)
	}
}

func (l *loader) luggage(head *savedChare) luggage {
	bags := luggage{Counts: loadCounts(head.Counts)}
	if head.Guest {
		bags.Guest = &guest{Epoch: head.GuestEpoch}
		for _, saved := range head.Deferred {
			bags.Guest.Deferred = append(bags.Guest.Deferred, l.deferred(saved))
		}
	}
	if head.Resume != "" {
		if e := l.userEntry(head.Resume); e != nil {
			bags.Sync = &syncing{Resume: e.hash}
		}
	}
	bags.Channels = loadChannels(head.Channels)
	for _, saved := range head.Held {
		if e, arg := l.message(saved); l.err == nil {
			bags.Held = append(bags.Held, heldMessage{Entry: e.hash, Reply: saved.Reply, Arg: arg})
		}
	}
	return bags
}

func (l *loader) deferred(saved savedPartial) deferred {
	d := deferred{Tag: saved.At.Tag, Weight: loadWeight(saved.Weight), Callback: saved.To}
	if saved.Members == 0 {
		return d
	}
	if op, wires := l.partial(saved); l.err == nil {
		d.Reducer, d.Value = op.Spec(), slices.Concat(wires...)
	}
	return d
}

// formerMember hands a saved member of a resized group, with its held messages, to its heir.
func (l *loader) formerMember(g *regrouping, r Ref, head *savedChare, bags luggage) {
	heir := g.member
	c := heir.coll
	n := r.Key / c.size
	switch {
	case !l.require(n < uint64(g.saved.Len())):
	case head.Cursor < g.castEnd:
		l.cannotResize(c, "a held broadcast")
	case n > 0 && slices.ContainsFunc(bags.Channels, func(end *channel) bool { return len(end.Buffer) > 0 }):
		l.cannotResize(c, "values in a Channel")
	case l.value(checkpoint.Value{Plan: c.typ.Plan, At: g.saved.Index(int(n)).Addr().UnsafePointer()}):
		for i := range bags.Held {
			heir.holdEarly(&bags.Held[i])
		}
		if n == 0 {
			heir.more().Channels = bags.Channels
		}
	}
}

func loadChannels(all []savedChannel) (ends []*channel) {
	for _, saved := range all {
		end := &channel{Peer: saved.Peer, Tag: saved.Tag, Sent: saved.Sent, Received: saved.Received}
		for n, v := range saved.Buffer {
			put(&end.Buffer, n, v.load())
		}
		ends = append(ends, end)
	}
	return ends
}
