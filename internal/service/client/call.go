package client

import (
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// call is one Do or Ask. The caller fills it in and knocks, and may touch it again once its state
// is answered. A call that is given up belongs to the PE, and is never used again.
//
// Each group of fields below has a cache line of its own.
type call struct {
	knock    sched.Knock
	service  *Service
	to       ident.Ref
	entry    *object.Entry
	priority int64
	hinted   bool // the PE was thought to have the chare

	// The PE writes its answer here. With a short value that is one cache line.
	state atomic.Uint32
	wire  []byte // the argument of an Ask, and then its result
	short [32]byte

	f    func(*object.Context) error // nil in an Ask
	err  error                       // what that has returned
	wake chan struct{}               // gets one value if the caller is asleep at the answer
	inGo atomic.Bool                 // the sleeping caller is a Go function, for which a checkpoint waits
	_    [28]byte

	// Only the PE uses the rest.
	in         *list // the calls that wait with it, or that have begun; nil before and after
	prev, next *call
	reply      ident.Ref
	running    *object.Context // of f
	_          [16]byte
}

// The states of a call. Only the caller sets the second and the third.
const (
	awaited uint32 = iota
	asleep
	givenUp
	answered
)

// keptBytes is the largest buffer that a call keeps for its next use.
const keptBytes = 64 << 10

func (h *Hub) newCall() *call {
	if c, ok := h.calls.Get().(*call); ok {
		return c
	}
	c := &call{wake: make(chan struct{}, 1)}
	c.knock.Task = c
	c.wire = c.short[:0]
	return c
}

func (h *Hub) recycle(c *call) {
	spin.ClaimFirst(c, sched.KnockBytes)
	if c.f != nil {
		c.f, c.err, c.running = nil, nil, nil
	}
	if cap(c.wire) > keptBytes {
		c.wire = c.short[:0]
	}
	c.state.Store(awaited)
	h.calls.Put(c)
}

func (c *call) name() string {
	if c.f != nil {
		return "Do"
	}
	return "Ask"
}

// list is calls in the order of their coming, any of which can leave.
type list struct{ first, last *call }

func (l *list) add(c *call) {
	c.in, c.prev = l, l.last
	if l.last == nil {
		l.first = c
	} else {
		l.last.next = c
	}
	l.last = c
}

func (l *list) remove(c *call) {
	if c.prev == nil {
		l.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		l.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.in, c.prev, c.next = nil, nil, nil
}

// all lets the loop remove the call that it is at.
func (l *list) all(yield func(*call) bool) {
	for c := l.first; c != nil; {
		next := c.next
		if !yield(c) {
			return
		}
		c = next
	}
}
