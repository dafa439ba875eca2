package object

import (
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
)

// Callback says where a value goes. Checkpoints hold callbacks, so it names its
// entry by a hash that every build agrees on.
type Callback struct {
	Target   Ref    // for a section, the array's ID and the section's number
	Entry    uint64 // with a mode in the low bits
	Priority int64
}

// The modes of a Callback.
const (
	ModeOne = iota + 1
	ModeAll
	ModeSection
	ModeFuture
	modeWaiters // the methods in Allreduce
	modeMask    = 7
)

// latest is a Program with every entry that is registered so far.
var latest atomic.Pointer[Program]

// Hash returns the hash of the entry of a func value, for a Callback.
// It returns 0 if that is not registered.
func Hash(key registry.Key) uint64 {
	if e := Known(key); e != nil {
		return e.Hash()
	}
	return hashAfresh(key)
}

// Known is the part of Hash that inlines. It may miss an entry that is new.
func Known(key registry.Key) *Entry { return latest.Load().byKey.Get(key) }

// Hash returns what a Callback knows e by.
func (e *Entry) Hash() uint64 { return e.hash }

func hashAfresh(key registry.Key) uint64 {
	p := NewProgram()
	latest.Store(p)
	if e := p.byKey.Get(key); e != nil {
		return e.hash
	}
	return 0
}

func init() { latest.Store(&Program{byKey: registry.NewTable[Entry](nil)}) }

func (pe *PE) checkCallback(cb Callback) {
	if cb.Entry == 0 {
		pe.s.Abort(errZero("Callback"))
	}
}

// Fire sends an encoded value to cb.
func (c *Context) Fire(cb Callback, wire []byte) {
	pe := c.Check()
	pe.checkCallback(cb)
	if cb.Entry&modeMask == ModeOne && c.chare.coll.metered() {
		pe.noteSend(c.chare, cb.Target, len(wire))
	}
	pe.fire(cb, wire, c.chare)
}

// Broadcast sends an encoded argument to a collection, or to one of its
// sections.
func (c *Context) Broadcast(to Section, isSection bool, e *Entry, arg []byte, priority int64) {
	if isSection {
		c.pe.multicast(to, e, arg, priority)
	} else {
		c.pe.broadcast(to.Array, e, arg, priority, c.chare)
	}
}

func (pe *PE) fire(cb Callback, wire []byte, from *Chare) {
	mode := cb.Entry & modeMask
	if mode == ModeFuture {
		pe.fill(cb.Target, wire, cb.Priority)
		return
	}
	e := pe.fired
	if e == nil || e.hash != cb.Entry&^modeMask {
		e = pe.program.byHash[cb.Entry&^modeMask]
		pe.fired = e
	}
	switch {
	case e == nil:
		pe.s.Abortf("a Callback names an entry that this job does not have: it was registered after the job began, or removed since the checkpoint")
	case mode == ModeOne:
		pe.sendWire(cb.Target, e, wire, Ref{}, cb.Priority)
	case mode == ModeAll:
		pe.broadcast(cb.Target.ID, e, wire, cb.Priority, from)
	default:
		pe.multicast(Section{cb.Target.ID, cb.Target.Key}, e, wire, cb.Priority)
	}
}
