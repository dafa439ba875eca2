package object

import (
	"math"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
)

// maxLinks bounds the pairs of chares whose traffic a PE counts between two
// steps. Further pairs are taken to be silent.
const maxLinks = 1 << 18

// maxLoad keeps any sum of loads finite.
const maxLoad = 1e100

// meter times the methods of a PE. A method of an element that may be balanced
// adds to Chare.load, unless the sign bit of that says the user has set it. Any
// other adds to the background.
type meter struct {
	pe         *PE
	running    []*Chare // more than one while a method runs another's init
	since      time.Duration
	background float64

	places map[[2]Ref]int // in links
	links  []link

	period  time.Duration
	next    uint64 // the number of the next step
	stirred uint64 // the last step that the leader was asked for
}

// link is the traffic from one site to another.
type link struct {
	From, To        Ref
	Messages, Bytes int64
}

func (m *meter) start(pe *PE) {
	m.since, pe.observers = pe.s.Now(), append(pe.observers, m)
}

// Enter implements [Observer].
func (m *meter) Enter(c *Context) {
	m.charge()
	m.running = append(m.running, c.chare)
	// Were Arrived to count, one step's moves could call for the next for ever.
	if m.period > 0 && c.chare.coll.metered() && c.entry != c.chare.coll.typ.arrived {
		m.stir(m.next)
	}
}

// Leave implements [Observer].
func (m *meter) Leave(*Context) {
	m.charge()
	if last := len(m.running) - 1; last >= 0 { // the meter may have started in this method
		m.running[last] = nil
		m.running = m.running[:last]
	}
}

// Moved implements [Observer].
func (m *meter) Moved(*Chare, int) {}

func (m *meter) charge() {
	now := m.pe.s.Now()
	seconds := float64(now-m.since) * 1e-9
	if m.since = now; len(m.running) == 0 {
		return
	}
	if ch := m.running[len(m.running)-1]; !ch.coll.metered() {
		m.background += seconds
	} else if !math.Signbit(ch.load) {
		ch.load += seconds
	}
}

// stir tells the leader, by way of the tree and once a step, that there is
// work to balance. A job that does nothing so has no periodic steps, and can
// be found quiescent or deadlocked however short the period.
func (m *meter) stir(step uint64) {
	if step <= m.stirred {
		return
	}
	m.stirred = step
	if b := &m.pe.balancer; b.lead != nil {
		b.lead.startTimer()
	} else {
		tell(m.pe, b.parent, onStir, &step)
	}
}

// site returns the name that the element at key shares with those bound to it.
func (c *collection) site(key uint64) Ref { return Ref{c.family.members[0].ID, key} }

// SetLoad replaces the measured load of the running element, from now on.
func (c *Context) SetLoad(seconds float64) {
	switch pe := c.Check(); {
	case !c.chare.InArray():
		pe.s.Abortf("SetLoad is only for the elements of an array")
	case !(seconds >= 0 && seconds <= maxLoad):
		pe.s.Abortf("SetLoad was given %v; a load is from 0 to %v seconds", seconds, maxLoad)
	}
	c.chare.load = math.Copysign(seconds, -1)
}

// takeLoad returns the load of ch, and starts its measurement afresh.
func (ch *Chare) takeLoad() float64 {
	load := ch.load
	if !math.Signbit(load) {
		ch.load = 0
	}
	return math.Abs(load)
}

// noteSend counts a message from an element that is metered.
func (pe *PE) noteSend(from *Chare, to Ref, bytes int) {
	if !pe.balancer.strategy.traffic || !to.InArray() {
		return
	}
	m, c := &pe.balancer.meter, pe.collection(to.ID)
	if c == nil || !c.metered() {
		return
	}
	ends := [2]Ref{from.coll.site(from.Key), c.site(to.Key)}
	i, ok := m.places[ends]
	if !ok {
		if i = len(m.links); i == maxLinks || ends[0] == ends[1] {
			return
		}
		put(&m.places, ends, i)
		m.links = append(m.links, link{From: ends[0], To: ends[1]})
	}
	m.links[i].Messages++
	m.links[i].Bytes += int64(bytes)
}

// measured is what one PE did since the last step.
type measured struct {
	PE         int
	Background float64
	Sites      []Ref // those that may move, each by one of its Balanced elements
	Loads      []float64
	Links      []link
}

// read returns the measurements, with one element of each site in them, and
// starts afresh. mayMove is asked of the Balanced elements.
func (m *meter) read(mayMove func(*Chare) bool) (measured, []*Chare) {
	r := measured{PE: m.pe.id, Background: m.background, Links: m.links}
	m.background, m.links, m.places = 0, nil, nil
	var chosen []*Chare
	var room [4]*Chare
	seen := map[*family]bool{}
	for _, a := range m.pe.balancer.arrays {
		if seen[a.family] {
			continue
		}
		seen[a.family] = true
		for _, c := range a.family.members {
			for _, ch := range c.live {
				site := ch.companions(room[:0])
				if len(site) == 0 || site[0] != ch {
					continue
				}
				load := 0.0
				for _, ch := range site {
					load += ch.takeLoad()
				}
				if i := slices.IndexFunc(site, func(ch *Chare) bool { return ch.coll.Balanced && mayMove(ch) }); i >= 0 {
					chosen, r.Sites, r.Loads = append(chosen, site[i]), append(r.Sites, site[i].Ref), append(r.Loads, load)
				} else {
					r.Background += load
				}
			}
		}
	}
	return r, chosen
}

func (r *measured) total() float64 {
	sum := r.Background
	for _, load := range r.Loads {
		sum += load
	}
	return sum
}

// problem puts the measurements of every PE together. It also returns the
// element that stands for each object.
func (pe *PE) problem(step uint64, all []measured) (*balance.Problem, []Ref) {
	p := &balance.Problem{Background: make([]float64, pe.pes), Step: step}
	var refs []Ref
	for _, r := range all {
		p.Background[r.PE], refs = r.Background, append(refs, r.Sites...)
		for _, load := range r.Loads {
			p.Objects = append(p.Objects, balance.Object{PE: r.PE, Load: load})
		}
	}
	if !pe.balancer.strategy.traffic {
		return p, refs
	}
	objects := make(map[Ref]int, len(refs))
	for i, r := range refs {
		objects[pe.collection(r.ID).site(r.Key)] = i
	}
	for _, r := range all {
		for _, l := range r.Links {
			from, movable := objects[l.From]
			if to, ok := objects[l.To]; ok && movable {
				p.Edges = append(p.Edges, balance.Edge{From: from, To: to, Messages: l.Messages, Bytes: l.Bytes})
			}
		}
	}
	return p, refs
}
