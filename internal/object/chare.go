package object

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Chare is the runtime's record of a chare on this PE. A move makes a new one. It is 96 bytes,
// since an array may have millions; what few of them need is in extra.
type Chare struct {
	state raw.Pointer
	flags flags
	place uint32 // in coll.live
	ident.Ref
	coll *Collection // for a single chare or the body, one that stands in
	membership

	// Load is the chare's cost in seconds. It is here so that a balanced element needs no
	// extra. The core neither sets it nor carries it anywhere.
	Load float64

	held  *heldSet
	extra *extra
}

// flags say what must be checked before a chare's method, or done after it.
type flags uint32

const (
	unborn      flags = 1 << iota // its init has not returned
	moving                        // to extra.destination
	sealed                        // a service has closed something for the move, so it runs nothing more here
	dying                         // Destroy has been called
	behind                        // its array's log may have a broadcast for it
	holding                       // it has held messages
	deadGuest                     // destroyed as a guest; it stays until it is admitted
	gone                          // destroyed, or moved away
	observed                      // its collection has an Observer
	lastOfIndex                   // it is dying because its collection is
	vacant                        // it is a seat, and the node group's member is not in it

	blocked       = unborn | sealed // its messages wait
	needsFollowUp = ^observed
)

type extra struct {
	counts   reduction.Counts // in the streams with a tag
	guest    *guest           // nil for a member
	attached []raw.Pointer    // by the number of each Attachment

	at          location.Version // zero while it is at home
	pins        int
	destination int
	unnumbered  int         // its broadcasts that the root has yet to number
	departure   *departure  // sent when they all are
	ending      sched.Token // of its Destroy
}

func (ch *Chare) more() *extra {
	if ch.extra == nil {
		ch.extra = ch.coll.pe.extras.Get()
	}
	return ch.extra
}

// spare keeps one value that is no longer used, so that chares which come and go do not allocate
// one each time.
type spare[T any] struct{ kept *T }

// Get returns a zero T.
func (s *spare[T]) Get() *T {
	v := s.kept
	if v == nil {
		return new(T)
	}
	s.kept = nil
	return v
}

// Put takes a T to which nothing else points.
func (s *spare[T]) Put(v *T) {
	var zero T
	*v = zero
	s.kept = v
}

// dropEmptyExtra frees an extra that holds nothing.
func (ch *Chare) dropEmptyExtra() {
	x := ch.extra
	if len(x.counts)+len(x.attached)+x.pins+x.unnumbered == 0 && x.guest == nil && x.at.Life == 0 && ch.flags&(moving|dying) == 0 {
		ch.extra = nil
	}
}

// enrol makes ch one of c's chares, as far as ch itself knows.
func (ch *Chare) enrol(c *Collection) {
	ch.coll = c
	if len(c.observers) > 0 {
		ch.flags |= observed
	}
}

// Collection returns the chare's array or group, or else what stands in for one.
func (ch *Chare) Collection() *Collection { return ch.coll }

// String names the chare, as in Cell[3,4].
func (ch *Chare) String() string { return ch.coll.Name(ch.Ref) }

// Gone reports whether the chare has been destroyed, or has moved away.
func (ch *Chare) Gone() bool { return ch.flags&(gone|deadGuest) != 0 }

// Leaving reports whether the chare is about to move or to end, or is gone.
func (ch *Chare) Leaving() bool { return ch.flags&(moving|dying|gone|deadGuest) != 0 }

// Pin keeps the chare from moving or ending until Unpin.
func (ch *Chare) Pin() { ch.more().pins++ }

// Unpin undoes a Pin. The caller sees to it that [Chare.FollowUp] comes next.
func (ch *Chare) Unpin() { ch.extra.pins-- }

func (ch *Chare) pinned() bool { return ch.extra != nil && ch.extra.pins > 0 }

// version returns the zero Version for a chare that is at home.
func (ch *Chare) version() location.Version {
	if ch.extra == nil {
		return location.Version{}
	}
	return ch.extra.at
}

// FollowUp does what a chare's last method, or an Unpin, has made possible: it ends or moves the
// chare, or runs its held messages and broadcasts. It must be called outside any method.
func (ch *Chare) FollowUp() { ch.followUp(true) }

// followUp is FollowUp. Unless the chare's state may have changed, the guards are not asked again
// about the messages that it holds.
func (ch *Chare) followUp(changed bool) {
	if ch.flags&unborn != 0 && ch.IsGuest() {
		ch.coll.offerLog(ch) // its init may be waiting in Allreduce, which needs it admitted
	}
	for ch.flags&(unborn|gone) == 0 {
		again := ch.followUpOnce(changed)
		if !again || ch.coll.pe.s.Node().Ended() {
			return
		}
		changed = true
	}
}

func (ch *Chare) followUpOnce(changed bool) (again bool) {
	switch {
	case ch.flags&vacant != 0:
		ch.coll.group.seat.followUpLater(0)
		return false
	case ch.flags&deadGuest != 0:
		ch.coll.offerLog(ch)
		return false
	case ch.flags&dying != 0 && !ch.pinned():
		if ch.held != nil && ch.runOwed() {
			return true
		}
		ch.destroy()
		return false
	case ch.flags&moving != 0:
		ch.departIfFree()
	}
	if ch.flags&(gone|sealed) != 0 {
		return false
	}
	if ch.flags&holding != 0 && changed {
		again = ch.releaseHeld()
	}
	if !again && ch.flags&behind != 0 {
		again = ch.coll.offerLog(ch)
	}
	return again
}

// followUpSoon is FollowUp, put off if a method is running.
func (ch *Chare) followUpSoon() {
	if pe := ch.coll.pe; pe.current == nil {
		ch.FollowUp()
	} else {
		pe.s.Defer((*followUpTask)(ch))
	}
}

type followUpTask Chare

func (t *followUpTask) Run() { (*Chare)(t).FollowUp() }

// initialize runs the init of an unborn chare that is in place.
func (ch *Chare) initialize(init *Entry, arg []byte) {
	pe := ch.coll.pe
	ch.state = init.Type.New()
	if init.Threaded {
		pe.startThread(ch, init, arg, ident.Ref{}, true)
	} else {
		pe.invoke(ch, init, arg, ident.Ref{})
		ch.born()
	}
}

func (ch *Chare) born() {
	ch.flags &^= unborn
	if ch.InGroup() {
		ch.coll.memberReady()
	}
}

// Destroy ends the running chare when its method returns.
func (c *Context) Destroy() {
	if !c.live || !c.chare.mayLeave() {
		c.refuseToLeave("destroyed")
	}
	if c.s.Covered() {
		c.chare.coverEnding()
	}
	c.chare.flags = c.chare.flags&^lastOfIndex | dying
	if h := c.chare.held; h != nil && h.debt.paying {
		h.debt = debt{} // it would have ended here, had nothing passed this method
	}
}

// coverEnding has the Finish of a Destroy wait for the end. A single chare that has nothing else ends
// straight after its method, and so is still in that Finish.
func (ch *Chare) coverEnding() {
	if ch.flags&dying == 0 && (ch.extra != nil || ch.held != nil || !ch.IsSingle()) {
		ch.more().ending = ch.coll.pe.s.NewToken()
	}
}

// mayLeave reports whether ch is of a sort that can move and end.
func (ch *Chare) mayLeave() bool { return ch.IsSingle() || ch.InArray() }

func (c *Context) refuseToLeave(verb string) {
	c.Check()
	if c.IsBody() {
		c.s.Abortf("%v cannot be %s", c, verb)
	}
	c.RefuseRoutine("cannot be " + verb)
	c.s.Abortf("a member of a group cannot be %s", verb)
}

// destroy ends a chare, none of whose methods is waiting.
func (ch *Chare) destroy() {
	if ch.extra != nil && ch.extra.ending.Covered() {
		ending := ch.extra.ending
		ch.extra.ending = sched.Token{}
		ch.coll.pe.s.Within(ending, ch.destroy)
		return
	}
	var inheritance []byte
	if ch.extra != nil || ch.held != nil { // most single chares have no parts, and their lives are short
		inheritance = ch.endParts()
	}
	if ch.IsSingle() {
		ch.coll.pe.singles.destroy(ch)
	} else {
		ch.coll.destroy(ch, inheritance)
	}
}
