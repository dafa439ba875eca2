package balancing

import (
	"math"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// maxLinks bounds the pairs of chares whose traffic a PE counts between two steps. Further pairs
// are taken to be silent.
const maxLinks = 1 << 18

// maxLoad keeps any sum of loads finite.
const maxLoad = 1e100

// meter times the methods of the elements that may be balanced, and adds that to their Load. A
// negative sign on a Load says that the program has set it.
//
// It times no other method, so other chares pay nothing. Instead it hears of the readings of the
// clock that the scheduler takes anyway, every few microseconds. A stretch between two readings
// is background load if some other method ran in it.
type meter struct {
	s        *Service
	observer object.Observer
	started  bool

	occupied []*object.Collection // the measured ones that have had elements here since the last reading
	listed   map[*object.Collection]bool

	running    []*object.Chare // more than one while a method runs another's init
	since      time.Duration   // the PE's busy time at the last charge
	turns      object.Turns    // its count then
	background float64

	places map[[2]ident.Ref]int // in links
	links  []link

	period     time.Duration
	next       uint64 // the number of the next step
	activeUpTo uint64 // the last step that the leader was asked for
}

// link is the traffic from one site to another.
type link struct {
	From, To        ident.Ref
	Messages, Bytes int64
}

func (m *meter) init(s *Service, period time.Duration) {
	*m = meter{s: s, period: period, next: 1, observer: object.Observer{Enter: m.enter, Leave: m.leave, Pass: m.pass, Occupied: m.list}}
	if period > 0 {
		m.observer.Moved = s.delays.noteMove
	}
	if s.strategy.traffic {
		m.observer.Sent = m.countSend
	}
}

// measure times the elements of some arrays from now on.
func (m *meter) measure(arrays ...*object.Collection) {
	if !m.started {
		m.started = true
		m.s.pe.Sched().TimeIdling(m.chargeUntil)
		m.since, m.turns = m.s.pe.Sched().BusyTime(), m.s.pe.Turns()
	}
	for _, c := range arrays {
		c.Observe(&m.observer)
	}
}

func (m *meter) measures(c *object.Collection) bool { return c.ObservedBy(&m.observer) }

func (m *meter) list(c *object.Collection) {
	if !m.listed[c] {
		mapx.Put(&m.listed, c, true)
		m.occupied = append(m.occupied, c)
	}
}

func (m *meter) enter(c *object.Context) {
	m.charge()
	m.s.delays.noteEnter(c.Chare())
	m.running = append(m.running, c.Chare())
	// If Arrived counted, one step's moves could call for the next for ever.
	if m.period > 0 && !c.Entry().IsArrived() {
		m.noteActive(m.next)
	}
}

func (m *meter) leave(c *object.Context) {
	m.charge()
	m.s.delays.noteLeave(c)
	last := len(m.running) - 1
	m.running[last] = nil
	m.running = m.running[:last]
}

// pass needs one reading of the clock, where a leave and an enter would take two.
func (m *meter) pass(c *object.Context) {
	running := &m.running[len(m.running)-1]
	now := m.s.pe.Sched().BusyTime()
	addLoad(*running, m.lap(now))
	*running = c.Chare()
	m.s.delays.noteEnter(c.Chare())
}

func (m *meter) charge() { m.chargeUntil(m.s.pe.Sched().BusyTime()) }

// chargeUntil accounts for the PE's busy time since the last charge.
func (m *meter) chargeUntil(now time.Duration) {
	turns, seconds := m.s.pe.Turns(), m.lap(now)
	if len(m.running) > 0 {
		addLoad(m.running[len(m.running)-1], seconds)
	} else if turns != m.turns {
		m.background += seconds
	}
	m.turns = turns
}

// lap returns the seconds since the last charge, and makes now the time of that.
func (m *meter) lap(now time.Duration) float64 {
	took := max(now-m.since, 0)
	m.since += took
	return float64(took) * 1e-9
}

func addLoad(ch *object.Chare, seconds float64) {
	if !math.Signbit(ch.Load) {
		ch.Load += seconds
	}
}

// noteActive tells the leader, by way of the tree and once a step, that there is work to balance.
// So a job that does nothing has no periodic steps, and can be found quiescent or deadlocked
// however short the period.
func (m *meter) noteActive(step uint64) {
	if step <= m.activeUpTo {
		return
	}
	m.activeUpTo = step
	if m.s.leader != nil {
		m.s.leader.startPeriod()
	} else {
		tell(m.s, m.s.parent, labelActive, step)
	}
}

// SetLoad replaces the measured load of an element, from now on.
func (s *Service) SetLoad(ch *object.Chare, seconds float64) {
	switch {
	case !ch.InArray():
		s.pe.Sched().Abortf("SetLoad is only for the elements of an array")
	case !(seconds >= 0 && seconds <= maxLoad):
		s.pe.Sched().Abortf("SetLoad was given %v; a load is from 0 to %v seconds", seconds, maxLoad)
	}
	ch.Load = math.Copysign(seconds, -1)
}

// takeLoad returns the load of ch, and starts its measurement afresh.
func takeLoad(ch *object.Chare) float64 {
	load := ch.Load
	if !math.Signbit(load) {
		ch.Load = 0
	}
	return math.Abs(load)
}

// siteName returns the name that the element at key shares with those that are bound to it.
func siteName(c *object.Collection, key uint64) ident.Ref {
	return ident.Ref{ID: c.Bound()[0].ID, Key: key}
}

func (m *meter) countSend(from *object.Chare, to ident.Ref, bytes int) {
	if !to.InArray() {
		return
	}
	c := m.s.pe.Collection(to.ID)
	if c == nil || !m.measures(c) {
		return
	}
	ends := [2]ident.Ref{siteName(from.Collection(), from.Key), siteName(c, to.Key)}
	i, ok := m.places[ends]
	if !ok {
		i = len(m.links)
		if i == maxLinks || ends[0] == ends[1] {
			return
		}
		mapx.Put(&m.places, ends, i)
		m.links = append(m.links, link{From: ends[0], To: ends[1]})
	}
	m.links[i].Messages++
	m.links[i].Bytes += int64(bytes)
}

// measured is what one PE did since the last step.
type measured struct {
	PE         int
	Background float64
	Sites      []ident.Ref // those that may move, each by one of its Balanced elements
	Loads      []float64
	Links      []link
}

// read returns the measurements and the elements that stand for their sites, and starts afresh.
// choose returns that element, or nil for a site that may not move.
func (m *meter) read(choose func(site []*object.Chare) *object.Chare) (r measured, movable []*object.Chare) {
	if m.started {
		m.charge()
	}
	r = measured{PE: m.s.pe.ID(), Background: m.background, Links: m.links}
	m.background, m.links, m.places = 0, nil, nil
	for site := range m.sites {
		load := 0.0
		for _, ch := range site {
			load += takeLoad(ch)
		}
		ch := choose(site)
		if ch == nil {
			r.Background += load
			continue
		}
		movable = append(movable, ch)
		r.Sites = append(r.Sites, ch.Ref)
		r.Loads = append(r.Loads, load)
	}
	return r, movable
}

// sites yields each measured site on the PE once.
func (m *meter) sites(yield func([]*object.Chare) bool) {
	var site []*object.Chare
	seen := map[ident.Ref]bool{} // only those of several elements
	occupied := m.occupied
	m.occupied, m.listed = nil, nil
	for _, c := range occupied {
		if len(c.Live()) > 0 {
			m.list(c)
		}
	}
	for _, c := range m.occupied {
		for _, ch := range c.Live() {
			if ch.Gone() || seen[siteOf(ch)] {
				continue
			}
			site = ch.AppendSite(site[:0])
			if len(site) > 1 {
				seen[siteOf(ch)] = true
			}
			if !yield(site) {
				return
			}
		}
	}
}

func (r *measured) total() float64 {
	sum := r.Background
	for _, load := range r.Loads {
		sum += load
	}
	return sum
}
