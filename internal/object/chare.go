package object

import (
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// Chare is the runtime's part of a chare. It is 96 bytes, since an array may
// have millions; what few of them need is in extra.
type Chare struct {
	state unsafe.Pointer
	Ref
	coll *collection // for a single chare, one that stands for its type
	standing
	load  float64 // seconds, for the balancer
	held  *heldSet
	extra *extra
	place uint32 // in coll.live
	flags flags
}

// standing is where an element is in its array's broadcasts and reductions.
type standing struct {
	Cursor uint64 // its next broadcast
	Count  uint64 // its next reduction without a tag
	Weight reduce.Weight
}

// flags are the reasons to look at a chare again after one of its methods.
type flags uint32

const (
	unborn flags = 1 << iota // its init has not returned
	moving                   // to extra.destination
	sealed                   // its regions are closed for the move, so it runs nothing more here
	dying
	behind // its array's log may have an entry for it
	ghost  // destroyed as a guest; it stays until it is admitted
	gone   // destroyed, or moved away

	shut = unborn | sealed // its messages wait
)

type extra struct {
	luggage
	at          location.Version // zero while it is at home
	pins        int              // waiting methods and Go functions
	unnumbered  int              // its broadcasts that the root has yet to number
	departure   *departure       // sent when they are
	destination int
}

// luggage is the part of extra that moves with the chare.
type luggage struct {
	Counts   []count  // sorted; all streams but the one of standing.Count
	Sync     *syncing // nil unless it is in AtSync
	Guest    *guest   // nil for a member
	Channels []*channel
	Held     []heldMessage // only while it is packed
}

func (ch *Chare) more() *extra {
	if ch.extra == nil {
		ch.extra = new(extra)
	}
	return ch.extra
}

// shed drops an extra that holds nothing.
func (ch *Chare) shed() {
	x := ch.extra
	if x.empty() && x.at.Life == 0 && x.pins|x.unnumbered == 0 && ch.flags&moving == 0 {
		ch.extra = nil
	}
}

func (l *luggage) empty() bool {
	return len(l.Counts)|len(l.Channels)|len(l.Held) == 0 && l.Guest == nil && l.Sync == nil
}

func (ch *Chare) pinned() bool { return ch.extra != nil && ch.extra.pins > 0 }

func (ch *Chare) guest() *guest {
	if ch.extra == nil {
		return nil
	}
	return ch.extra.Guest
}

// version returns the zero Version for a chare that is at home.
func (ch *Chare) version() location.Version {
	if ch.extra == nil {
		return location.Version{}
	}
	return ch.extra.at
}

// deliver runs a message on a chare, or holds it.
func (pe *PE) deliver(ch *Chare, e *Entry, arg []byte, reply Ref) {
	if (e.guarded || ch.flags&shut != 0) && pe.hold(ch, e, arg, reply) {
		return
	}
	pe.invoke(ch, e, arg, reply)
	if ch.unsettled() {
		pe.settle(ch)
	}
}

// unsettled reports whether settle may have something to do.
func (ch *Chare) unsettled() bool { return ch.flags != 0 || ch.held != nil && ch.held.n > 0 }

// settle does what a chare's last method made possible: it ends or moves the
// chare, or runs its held messages and broadcasts.
func (pe *PE) settle(ch *Chare) {
	if ch.flags&unborn != 0 && ch.guest() != nil {
		ch.coll.offerCast(ch) // its init may be waiting in Allreduce
	}
	for ch.flags&(unborn|gone) == 0 && !pe.s.Node().Ended() {
		switch {
		case ch.flags&ghost != 0:
			ch.coll.offerCast(ch)
			return
		case ch.flags&dying != 0 && !ch.pinned():
			pe.destroy(ch)
			return
		case ch.flags&moving != 0 && pe.depart(ch), ch.flags&sealed != 0:
			return
		case ch.held != nil && ch.held.n > 0 && pe.releaseHeld(ch):
		case ch.flags&behind != 0 && ch.coll.offerCast(ch):
		default:
			return
		}
	}
}

// initialize runs the init of a chare that is in place.
func (pe *PE) initialize(ch *Chare, e *Entry, arg []byte) {
	ch.state = ch.coll.typ.New()
	if e.Threaded {
		pe.startThread(ch, e, arg, Ref{}, true)
	} else {
		pe.invoke(ch, e, arg, Ref{})
		ch.born()
	}
}

func (ch *Chare) born() {
	if ch.flags &^= unborn; ch.InGroup() {
		ch.coll.memberReady()
	}
}

// destroy ends a chare, none of whose methods is waiting.
func (pe *PE) destroy(ch *Chare) {
	pe.resendHeld(ch)
	pe.transfers.release(ch)
	pe.noteDeath(ch)
	if ch.ID.class() == classSingle {
		pe.destroySingle(ch)
	} else {
		ch.coll.destroy(ch)
	}
}
