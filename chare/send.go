package chare

import (
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/service/channel"
)

// Send has a chare run m with a copy of arg. It does not wait, and the caller
// may reuse arg at once. It takes [Priority].
func Send[T, A any](c *Ctx, to Proxy[T], m func(*T, *Ctx, A), arg A, opts ...Option) {
	core := c.core()
	e := core.Lookup(registry.KeyOf(m))
	if e == nil || len(opts) > 0 {
		sendWithOptions(c, to.ref, m, e, arg, opts)
		return
	}
	if !e.Flat() {
		copied := arg // so that arg itself can stay in registers
		object.Send(core, to.ref, e, e.Arg, &copied, nil)
		return
	}
	// A flat argument needs no encoding, so it goes from its registers into the message.
	core.Frame(to.ref, e, raw.SizeOf[A](), nil, func(room []byte) { raw.Store(room, arg) })
}

// sendWithOptions also refuses a method that is not an entry.
//
//go:noinline
func sendWithOptions[T, A any](c *Ctx, to ident.Ref, m func(*T, *Ctx, A), e *object.Entry, arg A, opts []Option) {
	if e == nil {
		refuseEntry[T, A](c, m)
	}
	object.Send(c.core(), to, e, e.Arg, &arg, &object.Manner{Priority: c.priority("Send", opts)})
}

// Call is [Send] for a method registered with [Callable]. It returns the future
// of the method's result.
func Call[T, A, R any](c *Ctx, to Proxy[T], m func(*T, *Ctx, A) R, arg A, opts ...Option) Future[R] {
	e, reply := entryOf[T, A](c, m), c.core().NewFutureOf(reflect.TypeFor[R]())
	object.Send(c.core(), to.ref, e, e.Arg, &arg, &object.Manner{Reply: reply, Priority: c.priority("Call", opts)})
	return Future[R]{reply}
}

// Broadcast sends to every member of a collection. All elements start their
// array's broadcasts in one order, and those from one sender in the order sent.
// A held broadcast holds the later ones. It takes [Priority].
func Broadcast[T, A any](c *Ctx, to Collection[T], m func(*T, *Ctx, A), arg A, opts ...Option) {
	e := entryOf[T, A](c, m)
	members, isSection := membersOf(to)
	wire, rank := object.Encode(c.core(), e.Arg, &arg), c.priority("Broadcast", opts)
	if isSection {
		c.services().Sections.Multicast(members, e, wire, rank)
	} else {
		c.core().Broadcast(members.Array, e, wire, rank)
	}
}

// membersOf calls no method through the interface, which would put every
// handle on the heap.
func membersOf[T any](to Collection[T]) (ident.Section, bool) {
	switch to := to.(type) {
	case Array[T]:
		return to.members(nil)
	case Group[T]:
		return to.members(nil)
	case Section[T]:
		return to.members(nil)
	case *Array[T]:
		return to.members(nil)
	case *Group[T]:
		return to.members(nil)
	case *Section[T]:
		return to.members(nil)
	}
	panic("chare: a Collection must be an Array, a Group or a Section, not nil or a struct that embeds one")
}

// Callback is a place to send a V: an entry of a chare or a collection, or a
// future.
type Callback[V any] struct{ raw ident.Callback }

// To returns the callback that runs m on one chare. It takes [Priority].
func To[T, V any](to Proxy[T], m func(*T, *Ctx, V), opts ...Option) Callback[V] {
	return callback("To", to.ref, ident.ModeOne, m, opts)
}

// ToAll returns the callback that broadcasts m. It takes [Priority].
func ToAll[T, V any](to Collection[T], m func(*T, *Ctx, V), opts ...Option) Callback[V] {
	if a, ok := to.(Array[T]); ok && len(opts) == 0 { // in the inner loop of many a solver
		if e := object.Recent(registry.KeyOf(m)); e != nil {
			return Callback[V]{ident.Callback{Target: ident.Ref{ID: a.id}, Entry: e.Hash() | ident.ModeAll}}
		}
	}
	members, isSection := membersOf(to)
	mode := uint64(ident.ModeAll)
	if isSection {
		mode = ident.ModeSection
	}
	return callback("ToAll", ident.Ref{ID: members.Array, Key: members.Number}, mode, m, opts)
}

func callback[T, V any](call string, to ident.Ref, mode uint64, m func(*T, *Ctx, V), opts []Option) Callback[V] {
	e := object.Registered(registry.KeyOf(m))
	if e == nil {
		panic(unregistered[T, V](m))
	}
	cb := ident.Callback{Target: to, Entry: e.Hash() | mode}
	if len(opts) > 0 {
		s, err := gather(call, priority, opts)
		if err != nil {
			panic(err)
		}
		cb.Priority = s.priority
	}
	return Callback[V]{cb}
}

// Send sends a copy of v.
func (cb Callback[V]) Send(c *Ctx, v V) { c.core().Fire(cb.raw, encode(c, &v)) }

func encode[V any](c *Ctx, v *V) []byte { return object.Encode(c.core(), codec.For[V](), v) }

func decode[V any](c *Ctx, wire []byte) (v V) {
	object.Decode(c.core(), codec.For[V](), wire, &v, false)
	return v
}

// Channel is one chare's end of an ordered, two-way stream of values. It keeps
// its order when either chare moves. An element's end belongs to its index: the
// next element there goes on where a destroyed one stopped.
type Channel[V any] struct{ end channel.End }

// NewChannel returns the running chare's end of a channel. The two chares and
// the tag name the channel, so the peer makes its end with the same tag.
func NewChannel[V, T any](c *Ctx, peer Proxy[T], tag int) Channel[V] {
	codec.For[V]() // a checkpoint needs the plan of the values that wait here
	return Channel[V]{c.services().Channels.Open(c.core(), peer.ref, tag)}
}

// Send sends a copy of v. It never waits.
func (ch Channel[V]) Send(c *Ctx, v V) {
	channel.Send(c.services().Channels, c.core(), &ch.end, &v)
}

// Recv returns the next value. The caller must be threaded.
func (ch Channel[V]) Recv(c *Ctx) (v V) {
	channel.Recv(c.services().Channels, c.core(), &ch.end, &v)
	return v
}
