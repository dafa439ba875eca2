package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// address starts each message to a chare. A call goes on with the Ref of its future, and the
// argument comes last.
type address struct {
	senderAndID uint64 // the sender's PE, above the chare's ID
	key         uint64
}

const (
	addressBytes = 2 * message.WordBytes
	replyBytes   = 2 * message.WordBytes
)

func (pe *PE) address(to ident.Ref) address { return address{pe.router.sender | uint64(to.ID), to.Key} }

func (a address) ref() ident.Ref {
	return ident.Ref{ID: ident.ID(a.senderAndID & (1<<ident.IDBits - 1)), Key: a.key}
}

func (a address) sender() int { return int(a.senderAndID >> ident.IDBits) }

// Manner is what is unusual about a message. A nil Manner is the zero one.
type Manner struct {
	Priority int64
	Reply    ident.Ref // the future that gets a Call's result
	Prefix   []byte    // a builtin's header, in whole words, which it gets before the argument

	// Only the tail's length is here. Were its bytes passed on to the scheduler, each Prefix
	// would escape to the heap with them.
	tail     int // bytes at the end of the argument that need no copy to reach another process
	tailDest int // the PE that Frame left the tail out for
}

// Frame sends a message to a chare. fill writes its argument: n bytes, aligned to 8. Every
// message to a chare is made here, whatever the chare and however it is sent. If Frame leaves
// the Manner's tail out, fill gets fewer bytes, and must commit the message with that tail.
//
// The body is a closure because the compiler inlines one that is called once, however long it is.
// In a program's instance of chare.Send, n is then a constant, and there is no call at all.
func (c *Context) Frame(to ident.Ref, e *Entry, n int, how *Manner, fill func(arg []byte)) {
	func() {
		pe, s, dest := c.pe, c.s, unknownPE
		if route := pe.router.cache.Slot(to); route.Ref == to {
			dest = route.PE
		} else if to.ID == pe.singles.id && pe.singles.own(to.Key) != nil {
			dest = pe.id
		}
		var room []byte
		if how != nil || c.countsSends || pe.port.HasNewGroups() || dest == unknownPE {
			room = c.frameElsewhere(dest, to, e, n, how)
		} else {
			if batch := s.Room(dest, addressBytes+n); batch != nil {
				if header := s.Admit(batch, e.header, addressBytes+n); header != 0 {
					fill(pe.address(to).putIn(s.Append(batch, header, addressBytes+n)))
					batch.Commit()
					return
				}
			}
			room = pe.address(to).putIn(s.Reserve(dest, e.header, addressBytes+n))
		}
		fill(room)
		if len(room) >= n {
			c.s.Commit()
		}
	}()
}

// unknownPE stands for a chare that has no route yet. It has no open batch.
const unknownPE = -1

// putIn writes a at the start of a message's body, and returns the rest.
func (a address) putIn(body []byte) []byte {
	raw.Store(body, a)
	return body[addressBytes:]
}

// frameElsewhere is the rest of Frame, for a message that has no route yet, is observed, or has more than an
// address and an argument.
func (c *Context) frameElsewhere(dest int, to ident.Ref, e *Entry, n int, how *Manner) []byte {
	pe := c.pe
	if dest == unknownPE {
		dest = pe.locate(to)
	}
	if c.countsSends {
		c.tellSent(to, n)
	}
	if how == nil {
		how = &usual
	}
	kind, size := kindSend, addressBytes+len(how.Prefix)+n
	if how.Reply.ID != 0 {
		kind, size = kindCall, size+replyBytes
	}
	var body []byte
	switch header := sched.Head(kind, e.label); {
	case pe.port.HasNewGroups():
		body = pe.port.Reserve(message.Envelope{To: dest, Kind: kind, Label: e.label, Priority: how.Priority}, size)
	case how.Priority != 0:
		body = c.s.ReserveAt(dest, header, size, how.Priority)
	case how.tail > 0 && c.s.Remote(dest) && c.s.Plain():
		how.tailDest = dest
		body = c.s.ReserveHead(header, size-how.tail, how.tail)
	default:
		body = c.s.Reserve(dest, header, size)
	}
	rest := pe.address(to).putIn(body)
	if kind == kindCall {
		raw.Store(rest, how.Reply)
		rest = rest[replyBytes:]
	}
	if len(how.Prefix) > 0 {
		rest = rest[copy(rest, how.Prefix):]
	}
	return rest
}

// usual stands for a nil Manner. Nobody writes it.
var usual Manner

func (c *Context) tellSent(to ident.Ref, n int) {
	for _, o := range c.observers {
		if o.Sent != nil {
			o.Sent(c.chare, to, n)
		}
	}
}

// openAddressed is the inverse of Frame, for a kindSend or a kindCall.
func openAddressed(m message.Message) (arg []byte, reply ident.Ref) {
	if m.Kind == kindCall {
		return m.Body[addressBytes+replyBytes:], raw.Load[ident.Ref](m.Body[addressBytes:])
	}
	return m.Body[addressBytes:], ident.Ref{}
}

func addressOf(m message.Message) address { return raw.Load[address](m.Body) }

// Send sends *arg, whose plan is given, to a chare. Where the size of its wire form is cheap to know, it is encoded
// straight into the message.
func Send[A any](c *Context, to ident.Ref, e *Entry, plan *codec.Plan, arg *A, how *Manner) {
	if plan.Flat {
		c.Frame(to, e, raw.SizeOf[A](), how, func(room []byte) { raw.Copy(room, arg) })
		return
	}
	if short := plan.Short(); short != nil {
		if n := short.Measure(raw.PointerTo(arg).At); n <= sched.StreamBytes {
			c.Frame(to, e, n, how, func(room []byte) { short.Put(room, raw.PointerTo(arg).At) })
			return
		}
	}
	n, measured := codec.Measure(plan, arg)
	if !measured {
		var pieces codec.Pieces
		split(c, plan, arg, &pieces)
		c.sendPieces(to, e, &pieces, how)
		return
	}
	var tail []byte
	if n > sched.StreamBytes && how == nil {
		tail = codec.Tail(plan, arg)
	}
	if len(tail) > n/2 {
		how = &Manner{tail: len(tail)}
	}
	c.Frame(to, e, n, how, func(room []byte) {
		codec.Put(plan, room, arg)
		if len(room) < n {
			c.s.CommitWithTail(how.tailDest, tail)
		}
	})
}

// sendPieces is the rest of Send, for an argument with pointers, maps or the like.
func (c *Context) sendPieces(to ident.Ref, e *Entry, arg *codec.Pieces, how *Manner) {
	if arg.Whole() {
		c.Frame(to, e, len(arg.Head), how, func(room []byte) { copy(room, arg.Head) })
		return
	}
	n, tail := arg.Len(), arg.Tail()
	if n > sched.StreamBytes && how == nil && len(tail) > n/2 {
		how = &Manner{tail: len(tail)}
	}
	c.Frame(to, e, n, how, func(room []byte) {
		arg.Put(room)
		if len(room) < n {
			c.s.CommitWithTail(how.tailDest, tail)
		}
	})
}

// Beside returns a chare of this PE if a service may do to it now what a builtin would do later,
// and otherwise nil. It may not where messages are traced or counted, or where a group's lock applies.
// Nor to the running chare, whose method might then never have to wait.
func (c *Context) Beside(r ident.Ref) *Chare {
	if c.countsSends || !c.s.Plain() || r.InGroup() || r == c.chare.Ref {
		return nil
	}
	return c.pe.here(r)
}

// SendWire is Send for an encoded argument.
func (c *Context) SendWire(to ident.Ref, e *Entry, arg []byte, how *Manner) {
	if how != nil && how.Priority == 0 && how.Reply.ID == 0 && how.Prefix == nil {
		how = nil
	}
	c.Frame(to, e, len(arg), how, func(room []byte) { copy(room, arg) })
}

// SendWire is [Context.SendWire] for a message from the runtime, not from a method.
func (pe *PE) SendWire(to ident.Ref, e *Entry, arg []byte, how *Manner) {
	pe.own.SendWire(to, e, arg, how)
}
