package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// This file finds a chare that is not in the cache, and takes care of a message that did not
// find its chare. Package location has the protocol.

// router is what a PE believes of where chares are.
type router struct {
	cache   directory.Cache[Chare]
	hints   location.Cache[ident.Ref] // see hint.go
	records spare[homeRecord]
	reports []whereabouts // of arrivals here, which their homes have yet to be sent
	sender  uint64        // the PE's number, in its place in an address
	stays   uint64        // the last stay away from home that this PE numbered
}

// homeRecord is what a home knows of a chare that is away, with the messages that it has parked.
type homeRecord = location.Record[message.Message]

// locate returns this PE's best guess of where a chare is, and remembers it.
func (pe *PE) locate(r ident.Ref) int {
	if r.ID == pe.singles.id && !pe.singles.isAway(r.Key) || pe.findHere(r) != nil {
		return pe.id
	}
	dest := pe.guess(r)
	if dest != pe.id {
		pe.router.cache.Put(directory.Route[Chare]{Ref: r, PE: dest})
	}
	return dest
}

// here returns a chare if it is on this PE, or nil. Like [Context.Frame], it inlines.
func (pe *PE) here(r ident.Ref) *Chare {
	return func() *Chare {
		if route := pe.router.cache.Slot(r); route.Ref == r {
			return route.Here
		}
		if r.ID == pe.singles.id {
			return pe.singles.own(r.Key) // as quick as the cache, which such short lives would flood
		}
		return pe.findHere(r)
	}()
}

// findHere is here without the cache, which it fills.
func (pe *PE) findHere(r ident.Ref) (ch *Chare) {
	if r.ID == pe.singles.id {
		return pe.singles.own(r.Key)
	}
	if r.IsSingle() {
		ch = pe.singles.foreign[r]
	} else if c := pe.Collection(r.ID); c != nil {
		ch = c.Find(r.Key)
		if c.elements.IsIndexed(r.Key) && pe.router.cache.Full() {
			return ch // it is found again nearly as quickly, so it should not push another out
		}
	}
	if ch != nil {
		pe.remember(ch)
	}
	return ch
}

func (pe *PE) remember(ch *Chare) {
	pe.router.cache.Put(directory.Route[Chare]{Ref: ch.Ref, Here: ch, PE: pe.id})
}

// guess returns where to send a message for a chare that is not here. That is this PE if the
// message must wait here.
func (pe *PE) guess(r ident.Ref) int {
	var record *homeRecord
	switch c := pe.Collection(r.ID); {
	case r.ID == 0:
		pe.s.Abort(ident.ErrZero("Proxy"))
	case r.IsSingle():
		record = pe.singles.away[r]
	case c == nil:
		return pe.id
	case c.group.seat != nil:
		return c.anyPEOf(r.Key)
	default:
		record = c.sites.records.Get(r.Key)
	}
	if record != nil {
		if at, _, ok := record.Route(nil); ok {
			return at
		}
	}
	if at, isTrail, ok := pe.router.hinted(r); ok && !isTrail {
		return at
	}
	return pe.Home(r)
}

// Home returns a chare's home, or this PE if it does not know the collection.
func (pe *PE) Home(r ident.Ref) int {
	if r.IsSingle() {
		return r.ID.Creator() % pe.pes
	}
	if c := pe.Collection(r.ID); c != nil {
		return c.Home(r.Key)
	}
	return pe.id
}

// forwarding starts a kindForward. The body of the message that did not find its chare follows.
type forwarding struct {
	Kind uint64           // of that message; 0 if it comes straight from its sender
	Sent location.Version // the record that the home sent it by; zero if none did
}

func (pe *PE) onAddressed(m message.Message) { pe.route(m, forwarding{}) }

func (pe *PE) onForward(m message.Message) {
	via, body := raw.Open[forwarding](m.Body)
	m.Kind, m.Body = message.Kind(via.Kind), body
	pe.route(m, via)
}

// route delivers a message here, keeps it, or sends it on.
func (pe *PE) route(m message.Message, via forwarding) {
	r := addressOf(m).ref()
	if pe.Shares(r.ID) {
		pe.routeToMember(r, m)
		return
	}
	if m.Kind != kindInsert {
		if ch := pe.here(r); ch != nil {
			pe.accept(ch, m, via)
			return
		}
	}
	if r.IsSingle() {
		pe.singles.route(r, m, via)
		return
	}
	c := pe.Known(r.ID, m)
	if c != nil {
		c.route(r.Key, m, via)
	}
}

// route looks for the element again, since Known may have made it.
func (c *Collection) route(key uint64, m message.Message, via forwarding) {
	pe, ch, isInsert := c.pe, c.Find(key), m.Kind == kindInsert
	if ch != nil && !isInsert {
		pe.accept(ch, m, via)
		return
	}
	occupant := c.sites.occupant(key)
	if hasRemains := occupant != nil || c.Home(key) == pe.id && !c.sites.isAway(key); hasRemains && pe.offerAbsent(c, m) {
		return
	}
	switch {
	case occupant != nil && ch == nil && isInsert:
		c.bear(m, occupant.version())
	case occupant != nil && c.isDemandedBy(key, m):
		c.bearOnDemand(key, m, via, occupant.version())
	case occupant != nil: // a bound element is absent, or an insert's index is taken
		c.keepsAtSites = true
		c.sites.park(key, m)
		pe.s.NoteKept(len(m.Body))
	case c.Home(key) != pe.id:
		pe.forward(c.Home(key), m, via.Sent)
	case isInsert && !c.sites.isAway(key):
		c.newSite(m)
	case c.isDemandedBy(key, m) && !c.sites.isAway(key):
		c.bearOnDemand(key, m, via, location.Version{})
	default:
		record := c.sites.record(key)
		pe.relay(record, m, via)
		c.keepsAtSites = c.keepsAtSites || len(record.Parked) > 0
	}
}

// accept delivers a message that has found its chare.
func (pe *PE) accept(ch *Chare, m message.Message, via forwarding) {
	if via.Kind != 0 && via.Sent.Life == 0 {
		pe.hint(m, pe.id) // the sender guessed wrong, and the home has not told it
	}
	arg, reply := openAddressed(m)
	pe.deliver(ch, pe.program.entries[m.Label], arg, reply)
}

// relay is the home's part: it sends m where the record says, or parks it.
func (pe *PE) relay(record *homeRecord, m message.Message, via forwarding) {
	to, version, ok := record.Route(&via.Sent)
	if !ok {
		record.Parked = append(record.Parked, pe.port.Keep(m))
		pe.s.NoteKept(len(m.Body))
		return
	}
	pe.forward(to, m, version)
	pe.hint(m, to)
}

func (pe *PE) forward(to int, m message.Message, sent location.Version) {
	envelope := message.Envelope{To: to, Kind: kindForward, Label: m.Label, Priority: m.Priority}
	message.Send(&pe.port, envelope, forwarding{uint64(m.Kind), sent}, m.Body)
}

// retry routes messages again, after the running method.
func (pe *PE) retry(messages []message.Message) {
	for _, m := range messages {
		pe.s.Within(m.Token, func() { pe.forward(pe.id, m, location.Version{}) })
	}
}

// whereabouts says where a chare is: to a sender as a hint, and with its version to its home.
type whereabouts struct {
	ident.Ref
	PE int64
	At location.Version
}

// reportHere tells a chare's home that it is on this PE. Nothing waits for that unless a message
// is parked, so the chare's own work goes first.
func (pe *PE) reportHere(r ident.Ref, at location.Version) {
	if !r.IsSingle() {
		pe.Collection(r.ID).flights.Sent(1) // the arrays that are bound to it need the report too
	}
	if len(pe.router.reports) == 0 {
		pe.s.Lazily((*reportTask)(pe))
	}
	pe.router.reports = append(pe.router.reports, whereabouts{r, int64(pe.id), at})
}

type reportTask PE

func (t *reportTask) Run() {
	pe := (*PE)(t)
	for _, w := range pe.router.reports {
		message.Send(&pe.port, control(pe.Home(w.Ref), labelSeen), w)
	}
	pe.router.reports = pe.router.reports[:0]
}

func (pe *PE) onSeen(m message.Message) {
	w := raw.Load[whereabouts](m.Body)
	var record *homeRecord
	if w.IsSingle() {
		record = pe.singles.away[w.Ref]
	} else {
		c := pe.Known(w.ID, m)
		if c == nil {
			return
		}
		c.flights.Arrived()
		record = c.sites.records.Get(w.Key)
		c.sites.stir(w.Key, location.Unknown)
	}
	pe.router.cache.Drop(w.Ref)
	if record != nil {
		pe.retry(record.Seen(w.At, int(w.PE)))
	}
}

// recordLeaving notes, at its home, that a chare starts a stay away, and returns the stay's version.
func (pe *PE) recordLeaving(r ident.Ref) location.Version {
	pe.router.stays++
	at := location.Version{Life: pe.router.stays, Moves: pe.origin}
	pe.homeRecord(r).Left(at)
	return at
}

// homeRecord returns the record of a chare whose home this is, and makes it if need be.
func (pe *PE) homeRecord(r ident.Ref) *homeRecord {
	if r.IsSingle() {
		return pe.singles.record(r)
	}
	return pe.Collection(r.ID).sites.record(r.Key)
}
