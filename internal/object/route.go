package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A message to a chare starts with its Ref, with the sender's PE above the ID.
// A call goes on with the Ref of its future, and the argument comes last.
const refBytes = 2 * wordBytes

func init() {
	for _, k := range []kind{kindSend, kindCall, kindInsert} {
		handlers[k] = func(pe *PE, label uint16, body []byte) {
			pe.route(message{k, label, pe.s.Priority(), body}, forwarding{})
		}
	}
	handlers[kindForward] = func(pe *PE, label uint16, body []byte) {
		via, rest := open[forwarding](body)
		pe.route(message{kind(via.Kind), label, pe.s.Priority(), rest}, via)
	}
	handlers[kindHint] = (*PE).onHint
	handlers[kindSeen] = (*PE).onSeen
}

// message is a message to a chare, on its way.
type message struct {
	kind     kind
	label    uint16
	priority int64
	body     []byte
}

func (m message) ref() Ref {
	return Ref{ID(sched.Word(m.body, 0) & (1<<idBits - 1)), sched.Word(m.body, 1)}
}

func (m message) sender() int { return int(sched.Word(m.body, 0) >> idBits) }

func (m message) kept() message {
	m.body = bytes.Clone(m.body)
	return m
}

// forwarding comes before a message that did not find its chare at once.
type forwarding struct {
	Kind uint64
	Sent location.Version // the record that the home sent it by; zero if none did
}

type record = location.Record[message]

// Send sends *arg to a chare. If reply is not zero, that future gets the result.
func Send[A any](c *Context, to Ref, e *Entry, arg *A, reply Ref, priority int64) {
	n, direct := e.Arg.Size, true
	if !e.Arg.Flat {
		n, direct = codec.Measure(e.Arg, arg)
	}
	if !direct {
		c.SendWire(to, e, Encode(c, e.Arg, arg), reply, priority)
		return
	}
	pe := c.pe
	if c.chare.coll.metered() {
		pe.noteSend(c.chare, to, n)
	}
	if e.Arg.Flat {
		copy(pe.reserveSend(to, e, n, reply, priority), bytesOf(arg))
		pe.s.Commit()
		return
	}
	if n > sched.StreamBytes && c.quick && reply.ID == 0 && priority == 0 {
		if dest, tail := pe.destination(to), codec.Tail(e.Arg, arg); len(tail) > n/2 && pe.s.Remote(dest) {
			b := pe.s.ReserveHead(e.header, refBytes+n-len(tail), len(tail))
			pe.address(b, to)
			codec.Put(e.Arg, b[refBytes:], arg)
			pe.s.CommitWithTail(dest, tail)
			return
		}
	}
	codec.Put(e.Arg, pe.reserveSend(to, e, n, reply, priority), arg)
	pe.s.Commit()
}

func (pe *PE) address(b []byte, to Ref) {
	sched.PutWord(b, 1, to.Key)
	sched.PutWord(b, 0, uint64(to.ID)|pe.sender)
}

// SendWire is Send for an encoded argument.
func (c *Context) SendWire(to Ref, e *Entry, arg []byte, reply Ref, priority int64) {
	if c.chare.coll.metered() {
		c.pe.noteSend(c.chare, to, len(arg))
	}
	c.pe.sendWire(to, e, arg, reply, priority)
}

func (pe *PE) sendWire(to Ref, e *Entry, arg []byte, reply Ref, priority int64) {
	copy(pe.reserveSend(to, e, len(arg), reply, priority), arg)
	pe.s.Commit()
}

func (pe *PE) reserveSend(to Ref, e *Entry, n int, reply Ref, priority int64) (arg []byte) {
	dest := pe.destination(to)
	var b []byte
	switch {
	case reply.ID != 0:
		b = pe.reserve(dest, kindCall, e.index, 2*refBytes+n, priority)
		copy(b[refBytes:], bytesOf(&reply))
	case priority == 0 && len(pe.unsettled) == 0:
		b = pe.s.Reserve(dest, sched.Head(kindSend, e.index), refBytes+n)
	default:
		b = pe.reserve(dest, kindSend, e.index, refBytes+n, priority)
	}
	pe.address(b, to)
	return b[len(b)-n:]
}

// destination returns this PE's best guess of where a chare is.
func (pe *PE) destination(r Ref) int {
	if s := pe.shortcuts.of(r); s.leadsTo(r) {
		return s.to
	}
	return pe.locate(r)
}

func (pe *PE) locate(r Ref) int {
	to := pe.guess(r)
	if to != pe.id {
		pe.shortcuts.put(r, to)
	}
	return to
}

func (pe *PE) guess(r Ref) int {
	if r.ID == pe.singles.id {
		if slot := pe.singles.slots.get(r.Key); slot == nil || *slot != (singleSlot{}) {
			return pe.id
		}
	}
	c := pe.recent[r.ID.recent()]
	if c == nil || c.ID != r.ID {
		if r.ID.class() == classSingle {
			return pe.singleDestination(r)
		}
		if c = pe.collection(r.ID); c == nil {
			if r.ID == 0 {
				pe.s.Abort(errZero("Proxy"))
			}
			return pe.id // it waits here for news of the collection
		}
	}
	if c.find(r.Key) != nil {
		return pe.id
	}
	if !pe.guesses.Empty() {
		if guess, ok := pe.guesses.Get(r); ok {
			return guess
		}
	}
	home := c.home(r.Key)
	if home == pe.id {
		return pe.lastSeen(c.family.records[r.Key])
	}
	return home
}

// lastSeen returns where one of this PE's records, which may be nil, points.
func (pe *PE) lastSeen(rec *record) int {
	if rec != nil {
		if at, _, ok := rec.Route(nil); ok {
			return at
		}
	}
	return pe.id
}

// route delivers a message here, parks it or sends it on.
func (pe *PE) route(m message, via forwarding) {
	r := m.ref()
	if r.ID.class() == classSingle {
		pe.routeSingle(m, via)
		return
	}
	c := pe.known(r.ID, m.kind, m.label, m.body)
	if c == nil {
		return
	}
	f, ch := c.family, c.find(r.Key)
	switch host := f.host(r.Key); {
	case ch != nil && m.kind != kindInsert:
		pe.accept(ch, m, via)
	case ch == nil && host != nil && m.kind == kindInsert:
		c.bear(m, host.version())
	case host != nil: // for a bound element that is absent, or an index that is taken
		f.site(r.Key).lodged = append(f.site(r.Key).lodged, m.kept())
	case c.home(r.Key) != pe.id:
		pe.forward(c.home(r.Key), m, via.Sent)
	case m.kind == kindInsert && (f.records[r.Key] == nil || !f.records[r.Key].Alive()):
		c.found(m)
	default:
		pe.relay(f.record(r.Key), m, via)
	}
}

func (pe *PE) accept(ch *Chare, m message, via forwarding) {
	if via.Kind != 0 && via.Sent.Life == 0 {
		pe.hint(m, pe.id) // the sender guessed wrong, and the home has not told it
	}
	arg, reply := m.body[refBytes:], Ref{}
	if m.kind == kindCall {
		reply, arg = open[Ref](arg)
	}
	pe.deliver(ch, pe.program.entries[m.label], arg, reply)
}

// relay is the home's part: it sends m where the record says, or parks it.
func (pe *PE) relay(rec *record, m message, via forwarding) {
	to, version, ok := rec.Route(&via.Sent)
	if !ok {
		rec.Parked = append(rec.Parked, m.kept())
		return
	}
	pe.forward(to, m, version)
	pe.hint(m, to)
}

func (pe *PE) forward(to int, m message, sent location.Version) {
	send(pe, envelope{to, kindForward, m.label, m.priority}, forwarding{uint64(m.kind), sent}, m.body)
}

// retry routes messages again, after the running method.
func (pe *PE) retry(messages []message) {
	for _, m := range messages {
		pe.forward(pe.id, m, location.Version{})
	}
}

type hint struct {
	Ref
	PE int64
}

func (pe *PE) hint(m message, at int) {
	if m.kind != kindInsert {
		send(pe, envelope{to: m.sender(), kind: kindHint}, hint{m.ref(), int64(at)})
	}
}

func (pe *PE) onHint(_ uint16, body []byte) {
	h, _ := open[hint](body)
	pe.shortcuts.drop(h.Ref)
	if at := int(h.PE); at == pe.id || at == pe.homeOf(h.Ref) {
		pe.guesses.Drop(h.Ref)
	} else {
		pe.guesses.Put(h.Ref, at)
	}
}

// homeOf returns a chare's home, or this PE if it does not know the collection.
func (pe *PE) homeOf(r Ref) int {
	if r.ID.class() == classSingle {
		return r.ID.creator() % pe.pes
	}
	if c := pe.collection(r.ID); c != nil {
		return c.home(r.Key)
	}
	return pe.id
}

// sighting tells a home where its chare is.
type sighting struct {
	Ref
	At location.Version
	PE int64
}

func (pe *PE) reportSeen(r Ref, at location.Version) {
	pe.s.Lazily(func() { send(pe, envelope{to: pe.homeOf(r), kind: kindSeen}, sighting{r, at, int64(pe.id)}) })
}

func (pe *PE) onSeen(_ uint16, body []byte) {
	s, _ := open[sighting](body)
	var rec *record
	if s.ID.class() == classSingle {
		rec = pe.singles.away[s.Ref]
	} else if c := pe.known(s.ID, kindSeen, 0, body); c != nil {
		rec = c.family.records[s.Key]
	}
	if pe.shortcuts.drop(s.Ref); rec != nil {
		pe.retry(rec.Seen(s.At, int(s.PE)))
	}
}

// newLife numbers a stay away from home, of a chare whose home this is.
func (pe *PE) newLife() location.Version {
	pe.lives++
	return location.Version{Life: pe.lives, Moves: pe.origin}
}
