package object

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Each PE of a process has a seat for a node group's member: a Chare of its own, with the same
// state. For a turn, a PE moves the rest of the member into its seat, where it is a chare like any
// other. So what a PE remembers of the member never points at what another PE is using.
//
// Work waits with the member, not on a PE. A PE that sees some only sends itself a ticket, with the
// work's priority, and the first whose ticket comes up does it.

// promiseLife is how long a member is kept for a PE that has one of its methods to resume.
const promiseLife = time.Millisecond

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

	mail    minheap.Heap[message.Message]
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
	tickets    []int64 // the priorities of those that are queued, the most urgent last
	ownPins    int     // its part of pins
	delivering bool    // the message being handled is from the mail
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
	var left []message.Message
	for s.mail.Len() > 0 {
		_, m := s.mail.Pop()
		left = append(left, m)
	}
	s.mu.Unlock()
	for range errands + len(left) {
		s.pe.s.Release()
	}
	for _, m := range left {
		s.pe.s.Node().AddCommonBacklog(-len(m.Body))
		s.pe.port.HandleKept(m)
	}
	s.chare.coll.tellSiblings()
}

// ringErrands rings the other PEs that have errands. One that has missed a turn is promised the
// next, or a stream of messages could starve its waiting methods. The caller holds the lock.
func (s *seat) ringErrands() {
	if s.errands == 0 {
		return
	}
	for _, other := range s.seats {
		if other == nil || other == s || other.wakes.Len() == 0 && !other.followUp.some {
			continue
		}
		other.pe.s.Ring()
		if other.missed && s.promised == nil {
			other.missed = false
			s.promised = other
			s.promisedAt = s.pe.s.Now()
		}
	}
}

// offer lists the member for all PEs, if it has work and no holder. The caller holds the lock.
func (s *seat) offer() {
	if !s.offered && s.waits() {
		g := &s.pe.process.nodeGroups
		s.offered = true
		g.offered = append(g.offered, s.sharedMember)
		s.pe.s.Node().OfferWork(true)
	}
}

func (m *sharedMember) waits() bool { return m.holder == nil && m.mail.Len()+m.errands > 0 }

// withdrawIfServed reports whether the member is to be taken off the list. The caller holds the lock.
func (m *sharedMember) withdrawIfServed() bool {
	m.offered = m.waits()
	return !m.offered
}

// post adds the message that is being handled to the member's mail.
func (s *seat) post(m message.Message) {
	pe, kept, priority := s.pe, s.pe.port.Keep(m), m.Priority
	if pe.program.entries[m.Label].Type == nil {
		priority = sched.Ahead // a builtin is the runtime's own work, which must not starve
	}
	s.mu.Lock()
	if s.ended.Load() {
		s.mu.Unlock()
		pe.Undeliverable(s.chare.ID, kept)
		pe.s.Retire(kept.Token)
		return
	}
	pe.s.Hold()
	pe.s.Node().AddCommonBacklog(len(m.Body))
	s.mail.Push(priority, kept)
	s.offer()
	s.mu.Unlock()
	pe.s.NoteKept(len(m.Body))
	s.askForTurn()
}

// wakeLater is [Context.Wake] for a method whose member is not in its seat.
func (s *seat) wakeLater(method *Context, wire []byte) {
	if method.thread.woken {
		return // by one of several things that it waits for
	}
	method.thread.woken = true
	s.pe.s.Hold()
	s.mu.Lock()
	s.wakes.PushBack(wake{method, bytes.Clone(wire)})
	s.errands++
	s.offer()
	s.mu.Unlock()
	s.askForTurn()
}

// followUpLater is [Chare.FollowUp] for a member that is not in its seat.
func (s *seat) followUpLater(priority int64) {
	s.mu.Lock()
	s.addFollowUp(s, priority)
	s.offer()
	s.mu.Unlock()
	s.askForTurn()
}

// offerLog has the member see the broadcasts that this PE has opened, unless it has run them.
func (s *seat) offerLog(priority int64) {
	s.mu.Lock()
	behind := s.rest.Cursor < s.chare.coll.broadcasts.open()
	s.mu.Unlock()
	if behind {
		s.followUpLater(priority)
	}
}

// addFollowUp gives a seat that errand. The caller holds the lock.
func (s *seat) addFollowUp(to *seat, priority int64) {
	if s.ended.Load() {
		return
	}
	if !to.followUp.some {
		s.pe.s.Hold()
		s.errands++
	}
	if !to.followUp.covers(priority) {
		to.followUp = urgency{true, priority}
	}
}

// mayRunMessages reports whether the member is free of the other PEs. The caller holds the lock.
func (s *seat) mayRunMessages() bool { return s.bound == nil || s.bound == s }

// next returns the priority of the work that this PE would do first. The caller holds the lock.
func (s *seat) next() urgency {
	switch {
	case s.wakes.Len() > 0:
		return urgency{true, sched.Ahead}
	case s.mail.Len() > 0 && s.mayRunMessages() && !s.followUp.covers(s.mail.Min()):
		return urgency{true, s.mail.Min()}
	}
	return s.followUp
}

// askForTurn queues a ticket if the member has work. If that must wait here, it tells another PE.
func (s *seat) askForTurn() {
	s.mu.Lock()
	work, taken, bound := s.next(), s.holder != nil, s.bound
	s.missed = taken && s.wakes.Len() > 0
	anyPE := s.mail.Len() > 0 && !taken
	s.mu.Unlock()
	if anyPE && bound != nil && bound != s {
		bound.pe.s.Ring()
	}
	if !work.some || taken || s.hasTicket(work.priority) {
		return
	}
	if anyPE && bound == nil && s.pe.s.HasWork() {
		s.pe.s.Node().RingFree()
	}
	s.addTicket(work.priority)
}

// hasTicket reports whether one is queued that is at least so urgent.
func (s *seat) hasTicket(priority int64) bool {
	return len(s.tickets) > 0 && s.tickets[len(s.tickets)-1] <= priority
}

func (s *seat) addTicket(priority int64) {
	s.tickets = append(s.tickets, priority)
	ticket := control(s.pe.id, labelTicket)
	ticket.Priority = priority
	s.pe.s.Aside(func() { message.Send(&s.pe.port, ticket, s.chare.ID) })
}

func (pe *PE) onTicket(m message.Message) {
	c := pe.Collection(raw.Load[ident.ID](m.Body))
	if c == nil {
		return
	}
	c.build()
	s := c.group.seat
	s.tickets = slices.DeleteFunc(s.tickets, func(priority int64) bool { return priority == m.Priority })
	if taken := s.take(); taken {
		s.sit()
		c.catchUp(s.chare)
		s.serve()
		s.leave()
	}
}

// take makes this PE the holder, if it may be and has work. If not, it is rung when that changes.
func (s *seat) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder != nil {
		s.missed = s.wakes.Len() > 0
		return false
	}
	kept := s.promised != nil && s.promised != s && s.pe.s.Now()-s.promisedAt < promiseLife
	if kept || !s.next().some || s.pe.lacksGroups() {
		return false
	}
	s.promised = nil
	s.holder = s.pe
	return true
}

// serve is one turn. Like a burst, it goes on only with work of the default priority.
func (s *seat) serve() {
	scheduler := s.pe.s
	scheduler.BeginServing()
	defer scheduler.EndServing()
	for due := false; !due && !s.chare.Gone() && !scheduler.Node().Ended(); {
		s.mu.Lock()
		work := s.next()
		switch {
		case !work.some || scheduler.Outranked(work.priority) || s.pe.lacksGroups():
			s.mu.Unlock()
			return
		case s.wakes.Len() > 0:
			s.unlockAndWake()
		case work == s.followUp:
			s.unlockAndFollowUp()
		default:
			s.unlockAndDeliver()
		}
		scheduler.Release()
		due = scheduler.Spend(1) || work.priority != 0
	}
}

// unlockToRun also queues a ticket for the next work. What the member holds ranks with the PE's
// queue, and so gives way to more urgent mail.
func (s *seat) unlockToRun() {
	next := s.next()
	s.mu.Unlock()
	if next.some && !s.hasTicket(next.priority) {
		s.addTicket(next.priority)
	}
}

func (s *seat) unlockAndWake() {
	w, here := s.wakes.PopFront(), s.mayRunMessages()
	s.errands--
	if !here {
		s.addFollowUp(s.bound, 0)
	}
	s.unlockToRun()
	outer := s.pe.s.SwapPriority(0)
	w.method.thread.woken = false
	w.method.resume(w.wire, here)
	s.pe.s.SwapPriority(outer)
}

func (s *seat) unlockAndFollowUp() {
	priority, here := s.followUp.priority, s.mayRunMessages()
	s.followUp = urgency{}
	s.errands--
	if !here {
		s.addFollowUp(s.bound, priority)
	}
	s.unlockToRun()
	if here {
		outer := s.pe.s.SwapPriority(priority)
		s.chare.FollowUp()
		s.pe.s.SwapPriority(outer)
	}
}

func (s *seat) unlockAndDeliver() {
	_, m := s.mail.Pop()
	s.unlockToRun()
	s.pe.s.Node().AddCommonBacklog(-len(m.Body))
	s.delivering = true
	s.pe.port.HandleKept(m)
}

// listMail is a part of [PE.listKept].
func (s *seat) listMail(visit func(h sched.Header, bytes int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.mail.Len() {
		m := s.mail.At(i)
		visit(sched.Head(kindSend, m.Label), len(m.Body))
	}
}

// WakeSoon wakes a method after the running one. One of a node group may be waiting on another PE.
func (pe *PE) WakeSoon(c *Context) {
	if c.pe == pe {
		pe.s.Defer(c.Waker())
	} else {
		pe.wakeElsewhere(c)
	}
}

func (pe *PE) wakeElsewhere(c *Context) {
	pe.s.Hold()
	c.s.Post(func() {
		c.s.Release()
		c.Wake(nil)
	})
}
