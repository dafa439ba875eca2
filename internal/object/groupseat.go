package object

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Each PE of a process has a seat for a node group's member: a Chare of its own, with the same
// state. For a turn, a PE moves the rest of the member into its seat, where it is a chare like any
// other. So what a PE remembers of the member never points at what another PE is using.

// sharedMember is a node group's member, as all PEs of its process see it.
type sharedMember struct {
	state   raw.Pointer // set before started
	started atomic.Bool // its init has run to its first wait
	ready   atomic.Bool // its init has returned
	ended   atomic.Bool // only with the lock

	mu      *sync.Mutex // the process's, for all of the rest
	root    *sharedRoot // nil in all processes but one
	seats   []*seat     // by lane
	builder *PE         // runs the init
	holder  *PE         // has its turn now
	rest    Chare       // has what moves between the seats, while there is no holder
	bound   *seat       // has a [Binding] part, so messages run only there

	mail    minheap.Heap[bundle]
	pins    int  // of all seats, as of their last turns. Only the holder uses it
	errands int  // of all seats
	offered bool // it is in nodeGroups.offered

	promised   *seat
	promisedAt time.Duration
}

// seat is one PE's place for the member.
type seat struct {
	*sharedMember
	chare *Chare
	pe    *PE

	// Its errands, which only this PE can do. Each keeps the job from being quiescent.
	wakes    deque.Deque[wake]
	followUp urgency
	missed   bool // it had a wake, and found the member taken

	// For the PE's own goroutine:
	tickets []int64 // the priorities of those that are queued, the most urgent last
	ownPins int     // its part of pins
}

// wake is the end of a method's wait.
type wake struct {
	method *Context
	wire   []byte
}

// urgency is the priority of something that may not be there.
type urgency struct {
	some     bool
	priority int64
}

func (u urgency) covers(priority int64) bool { return u.some && u.priority <= priority }

// Binding is a [Part] whose value is of use only on the PE where it was made.
type Binding interface {
	// Binds reports whether ch needs that value. A node group's member then runs only on this PE.
	Binds(ch *Chare) bool
}

// addSeat gives this PE its seat for a node group.
func (c *Collection) addSeat() {
	pe, m := c.pe, c.group.shared
	ch := &Chare{Ref: ident.Ref{ID: c.ID, Key: uint64(pe.s.Node().Config().Rank)}, flags: vacant}
	ch.enrol(c)
	c.group.seat = &seat{sharedMember: m, chare: ch, pe: pe}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seats == nil {
		m.seats = make([]*seat, len(pe.process.pes))
		m.rest = Chare{membership: pe.firstMembership(), flags: unborn, extra: new(extra)}
	}
	m.seats[pe.lane()] = c.group.seat
	c.placeRoot()
}

// claimInit reports whether pe is the first to offer to run the init, and then holds the member for it.
func (m *sharedMember) claimInit(pe *PE) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.builder == nil {
		m.builder = pe
		m.holder = pe
	}
	return m.builder == pe
}

// build runs the init, unless another PE has begun to.
func (s *seat) build(init *firstInit) {
	if mine := s.claimInit(s.pe); mine {
		s.sit()
		s.chare.initialize(init.entry, init.arg)
		s.chare.coll.shareMember(s.chare)
		s.leave()
	}
}

// sit moves the member into the seat of its holder.
func (s *seat) sit() {
	ch, c := s.chare, s.chare.coll
	ch.state = s.state
	ch.flags = ch.flags&^vacant | behind
	if len(c.observers) > 0 {
		ch.flags |= observed
	}
	s.move(ch, &s.rest)
	c.live = append(c.live, ch)
	s.pins -= s.ownPins
	ch.more().pins += s.pins
}

// move takes all that goes with the member from one record to another.
func (s *seat) move(to, from *Chare) {
	const carried = unborn | holding // not dying: each seat reaches the end in its own log
	to.membership = from.membership
	to.flags |= from.flags & carried
	from.flags &^= carried
	to.held, from.held = from.held, nil
	if from.extra == nil || len(from.extra.counts)+len(from.extra.attached) == 0 {
		return
	}
	x := to.more()
	x.counts, from.extra.counts = from.extra.counts, nil
	for i, value := range from.extra.attached {
		for len(x.attached) <= i {
			x.attached = append(x.attached, raw.Pointer{})
		}
		if value.At != nil && s.binding(i) == nil {
			x.attached[i], from.extra.attached[i] = value, raw.Pointer{}
		}
	}
}

// binding returns the part of an attachment if that is a Binding, or else nil.
func (s *seat) binding(attachment int) Binding {
	b, _ := s.pe.parts[len(coreParts())+attachment].(Binding)
	return b
}

func (s *seat) isBound() bool {
	if x := s.chare.extra; x != nil {
		for i, value := range x.attached {
			if value.At != nil && s.binding(i) != nil && s.binding(i).Binds(s.chare) {
				return true
			}
		}
	}
	return false
}

// leave undoes sit, and lets any PE have the member.
func (s *seat) leave() {
	ch, c := s.chare, s.chare.coll
	if ch.Gone() {
		s.end()
		return
	}
	s.ownPins = ch.more().pins - s.pins
	ch.extra.pins = s.ownPins
	s.pins += s.ownPins
	var gaveWay urgency
	if h := ch.held; h != nil && h.turn != nil { // that turn is in this PE's queue, and any may have it
		gaveWay = urgency{true, h.turn.priority}
		h.turn = nil
	}
	bound := s.isBound()
	c.live = c.live[:0]

	s.mu.Lock()
	s.move(&s.rest, ch)
	ch.flags |= vacant
	s.holder = nil
	if bound && s.bound == nil {
		s.bound = s
	} else if !bound && s.bound == s {
		s.bound = nil
	}
	for _, other := range s.seats {
		if other != nil && gaveWay.some {
			s.addFollowUp(other, gaveWay.priority)
		}
	}
	s.ringErrands()
	s.offer()
	s.mu.Unlock()
	s.askForTurn()
}

// end is leave for a member that has been destroyed. Its last holder stays that for good.
func (s *seat) end() {
	s.mu.Lock()
	s.ended.Store(true)
	errands := s.errands
	var left []bundle
	for s.mail.Len() > 0 {
		_, b := s.mail.Pop()
		left = append(left, b)
	}
	s.mu.Unlock()
	for range errands + len(left) {
		s.pe.s.Release()
	}
	for _, b := range left {
		s.pe.s.Node().AddCommonBacklog(-len(b.letters))
		s.refuse(b)
	}
	s.chare.coll.tellSiblings()
}
