package balancing

import (
	"iter"
	"math"
	"slices"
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
	started  bool
	families map[*object.Collection]*family // of each array that is measured
	occupied roll[*object.Collection]       // those that have had elements here since the last reading

	running    []method      // more than one while a method runs another's init
	ending     *tally        // of the iteration that is about to return
	since      time.Duration // the PE's busy time at the last charge
	turns      object.Turns  // its count then
	total      float64       // all that was charged, but for elements whose load is set
	unmeasured float64       // the part of that in other methods, since the last reading

	places map[[2]ident.Ref]int // in links
	links  []link

	packed  int     // the sites that have left since the last pace
	packing float64 // the seconds that it took

	period     time.Duration
	next       uint64 // the number of the next periodic step, or of the next pace
	activeUpTo uint64 // the last that the leader was asked for
}

// method is one that is being timed.
type method struct {
	chare  *object.Chare
	family *family
}

// link is the traffic from one site to another.
type link struct {
	From, To        ident.Ref
	Messages, Bytes int64
}

// measure times the elements of some arrays that are bound together, from now on.
func (m *meter) measure(f *family, arrays ...*object.Collection) {
	for _, c := range arrays {
		mapx.Put(&m.families, c, f)
		c.Observe(&f.observer)
	}
}

func (m *meter) newFamily() *family {
	if !m.started {
		m.started = true
		m.s.pe.Sched().TimeIdling(m.chargeUntil)
		m.since, m.turns = m.s.pe.Sched().BusyTime(), m.s.pe.Turns()
	}
	f := &family{readAt: m.total}
	f.observer = object.Observer{Enter: func(c *object.Context) { m.enter(c, f) }, Leave: m.leave, MeasuresLoad: true, Pass: m.pass, Occupied: m.occupied.add}
	if m.period > 0 || m.s.looks {
		f.observer.Moved = m.noteMove
	}
	if m.s.strategy.traffic {
		f.observer.Sent = m.countSend
	}
	return f
}

// forget drops an array that has been destroyed.
func (m *meter) forget(c *object.Collection) {
	delete(m.families, c)
	m.occupied.remove(c)
}

func (m *meter) enter(c *object.Context, f *family) {
	m.charge()
	m.s.delays.noteEnter(c.Chare())
	m.running = append(m.running, method{c.Chare(), f})
	// If Arrived counted, one step's moves could call for the next for ever.
	if m.period > 0 && !c.Entry().IsArrived() {
		m.noteActive(m.next)
	}
}

func (m *meter) leave(c *object.Context) {
	m.charge()
	if m.ending != nil {
		m.ending.settle(c.Chare().Load)
		m.ending = nil
	}
	m.s.delays.noteLeave(c)
	last := len(m.running) - 1
	m.running[last] = method{}
	m.running = m.running[:last]
}

// pass needs one reading of the clock, where a leave and an enter would take two.
func (m *meter) pass(c *object.Context) {
	running := &m.running[len(m.running)-1]
	now := m.s.pe.Sched().BusyTime()
	m.addLoad(running, m.lap(now))
	running.chare = c.Chare()
	m.s.delays.noteEnter(c.Chare())
}

// noteMove is told of each element that has been packed and sent. The clock was last read just before that.
func (m *meter) noteMove(ch *object.Chare, to int) {
	m.s.delays.noteMove(ch, to)
	if !m.s.looks || m.s.iterating == 0 {
		return
	}
	var room [4]*object.Chare
	if len(ch.AppendSite(room[:0])) == 1 { // it is the last of its site
		m.packed++
		m.packing += m.lap(m.s.pe.Sched().BusyTime())
	}
}

func (m *meter) charge() { m.chargeUntil(m.s.pe.Sched().BusyTime()) }

// chargeUntil accounts for the PE's busy time since the last charge.
func (m *meter) chargeUntil(now time.Duration) {
	turns, seconds := m.s.pe.Turns(), m.lap(now)
	if len(m.running) > 0 {
		m.addLoad(&m.running[len(m.running)-1], seconds)
	} else if turns != m.turns {
		m.unmeasured += seconds
		m.total += seconds
	}
	m.turns = turns
}

// lap returns the seconds since the last charge, and makes now the time of that.
func (m *meter) lap(now time.Duration) float64 {
	took := max(now-m.since, 0)
	m.since += took
	return float64(took) * 1e-9
}

func (m *meter) addLoad(to *method, seconds float64) {
	if !isSet(to.chare.Load) {
		to.chare.Load += seconds
		to.family.seconds += seconds
		m.total += seconds
	}
}

// isSet reports whether the program has set a Load.
func isSet(load float64) bool { return math.Signbit(load) }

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
		m.s.pe.Sched().Aside(func() { tell(m.s, m.s.parent, labelActive, step) })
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
func (s *Service) takeLoad(ch *object.Chare) float64 {
	load := ch.Load
	if !isSet(load) {
		ch.Load = 0
	}
	if t := s.tallies.Of(ch); t != nil {
		t.Iterations, t.Settled = 0, 0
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
	if m.families[c] == nil {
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

// read returns the measurements of a scope, and starts them afresh. choose returns the element that
// stands for a site, or nil if that may not move. take returns an element's load.
func (m *meter) read(s scope, choose func(site []*object.Chare) *object.Chare, take func(*object.Chare) float64) measured {
	if m.started {
		m.charge()
	}
	r := measured{PE: m.s.pe.ID(), Background: m.takeBackground(s), Links: m.takeLinks(s)}
	for _, c := range slices.Backward(m.occupied.items) {
		switch {
		case len(c.Live()) == 0:
			m.occupied.remove(c)
		case !s.has(m.families[c]):
			r.Background += setLoads(c)
		}
	}
	for site := range m.sites(s) {
		ch, load := choose(site), 0.0
		for _, ch := range site {
			load += take(ch)
		}
		if ch == nil {
			r.Background += load
			continue
		}
		r.Sites = append(r.Sites, ch.Ref)
		r.Loads = append(r.Loads, load)
	}
	return r
}

// setLoads returns the sum of the loads that the program has set in an array, on this PE.
func setLoads(c *object.Collection) (sum float64) {
	for _, ch := range c.Live() {
		if !ch.Gone() {
			sum += max(-ch.Load, 0)
		}
	}
	return sum
}

// takeLinks returns and removes the traffic from the sites of a scope.
func (m *meter) takeLinks(s scope) (taken []link) {
	all := m.links
	m.links, m.places = nil, nil
	for _, l := range all {
		switch f := m.families[m.s.pe.Collection(l.From.ID)]; {
		case f == nil: // its array has been destroyed
		case s.has(f):
			taken = append(taken, l)
		default:
			mapx.Put(&m.places, [2]ident.Ref{l.From, l.To}, len(m.links))
			m.links = append(m.links, l)
		}
	}
	return taken
}

// sites yields each site of a scope on the PE once.
func (m *meter) sites(s scope) iter.Seq[[]*object.Chare] {
	return func(yield func([]*object.Chare) bool) {
		var site []*object.Chare
		seen := map[ident.Ref]bool{} // only those of several elements
		for _, c := range m.occupied.items {
			if !s.has(m.families[c]) {
				continue
			}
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
}

func (r *measured) total() float64 {
	sum := r.Background
	for _, load := range r.Loads {
		sum += load
	}
	return sum
}
