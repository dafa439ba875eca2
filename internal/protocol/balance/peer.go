package balance

import (
	"cmp"
	"math"
	"slices"
)

// The distributed strategy works in a few rounds. In each, a PE above the mean
// offers some objects, and one below it has room. A prefix sum over the tree of
// PEs lays the offers end to end on one line and the rooms on another, and an
// object is offered to the room that lies across from its middle.
//
// No PE knows the whole of either line. They are cut into cells, and PE k
// introduces the offers and the rooms of cell k to each other. Offers and rooms
// have a least length and so do cells, so a cell holds a bounded number and a
// room touches a bounded number: what a PE sends and keeps follows its own load,
// not the size of the job. Lengths are whole numbers, so everybody can tell when
// it has heard of all of a stretch.
const (
	rounds     = 3
	meanLength = 1000 // the mean load, on a line
	leastCell  = meanLength / 12
	leastOffer = meanLength / 100
	leastRoom  = meanLength * (tolerance - 1)
)

// Link is how a [Peer] acts.
type Link interface {
	// Send delivers m to a Peer later, in any order.
	Send(to int, m Message)
	// Decided gives the PE for each of this Peer's objects, and the load that
	// the fullest PE will have. A parent is told before its children.
	Decided(to []int, peak float64)
}

// Message is what Peers tell each other.
type Message struct {
	kind   messageKind
	from   int
	load   float64 // the mean in a begin, and otherwise the peak
	lines  lines   // the subtree's lengths in a report, and its starts in a match
	whole  lines
	lo, hi int64 // a stretch of a cell
	offers []offer
}

type messageKind uint8

const (
	begin   messageKind = iota // down the tree
	report                     // up
	match                      // down: another round
	commit                     // down: the end
	abandon                    // down: the end, with no moves
	supply                     // to a cell's PE
	demand                     // to a cell's PE
	propose                    // from there to a room
	reply                      // from there to the owner of the offers
)

type lines struct{ offers, rooms, pes int64 }

func (a lines) plus(b lines) lines {
	return lines{a.offers + b.offers, a.rooms + b.rooms, a.pes + b.pes}
}

// end is where the offers end. If they are the longer, they are squeezed.
func (a lines) end() int64 { return min(a.offers, a.rooms) }

// cell returns a length of cell that spreads the work over the PEs.
func (a lines) cell() int64 { return max((a.end()+a.pes-1)/a.pes, leastCell) }

type offer struct {
	owner, object int
	load          float64
	level         float64 // the owner's load if it keeps this one
	at            int64
	taken         bool
}

// Peer is one PE's part in one step of the distributed strategy.
type Peer struct {
	link       Link
	id, parent int
	children   []int
	objects    []float64
	to         []int
	load, mean float64

	reports  []Message // of the children
	ready    bool      // this PE's part of the round is done
	own      lines
	offered  []offer
	awaited  int // replies, or proposals
	proposed []offer

	cell struct {
		heard  int64
		offers []offer
		rooms  []Message
	}

	// On the root:
	round     int
	firstPeak float64
}

// NewPeer returns the Peer of a PE, given its place in a tree (the root's
// parent is -1) and the load of each of its objects.
func NewPeer(id, parent int, children []int, background float64, objects []float64, link Link) *Peer {
	p := &Peer{link: link, id: id, parent: parent, children: children, objects: objects, load: background}
	for _, load := range objects {
		p.to, p.load = append(p.to, id), p.load+load
	}
	return p
}

// Start starts the step, on the root, once every PE has its Peer.
func (p *Peer) Start(mean, peak float64) {
	if p.firstPeak = peak; gains(peak, mean) && mean > 0 {
		p.Receive(Message{kind: begin, load: mean})
	} else {
		p.Receive(Message{kind: abandon, load: peak})
	}
}

// Receive takes a message from another Peer.
func (p *Peer) Receive(m Message) {
	switch m.kind {
	case begin:
		p.mean = m.load
		p.passDown(m)
		p.prepare()
	case report:
		p.reports = append(p.reports, m)
		p.passUp()
	case match:
		p.match(m)
	case supply, demand:
		p.introduce(m)
	case propose:
		p.proposed = append(p.proposed, m.offers...)
		if p.awaited--; p.awaited == 0 {
			p.choose()
			p.prepare()
		}
	case reply:
		for _, o := range m.offers {
			if o.taken {
				p.to[o.object], p.load = m.from, p.load-o.load
			}
		}
		if p.awaited -= len(m.offers); p.awaited == 0 {
			p.prepare()
		}
	case abandon:
		p.to = slices.Repeat([]int{p.id}, len(p.to))
		fallthrough
	case commit:
		p.passDown(m)
		p.link.Decided(p.to, m.load)
	}
}

func (p *Peer) send(to int, m Message) {
	m.from = p.id
	p.link.Send(to, m)
}

func (p *Peer) passDown(m Message) {
	for _, child := range p.children {
		p.send(child, m)
	}
}

func (p *Peer) length(load float64) float64 { return load / p.mean * meanLength }

// prepare chooses this PE's offers or room for the next round.
func (p *Peer) prepare() {
	p.ready, p.own, p.offered = true, lines{pes: 1}, nil
	if p.load <= p.mean {
		p.own.rooms = max(meanLength-int64(max(p.length(p.load), 0)), leastRoom)
	} else if p.load > p.mean*tolerance {
		p.shed()
	}
	p.passUp()
}

// shed offers the heaviest objects that leave this PE at the mean or above, and
// then the lightest one if that brings it nearer.
func (p *Peer) shed() {
	var kept []int
	for i, load := range p.objects {
		if p.to[i] == p.id && load > 0 {
			kept = append(kept, i)
		}
	}
	slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(p.objects[b], p.objects[a]) })
	level, lightest := p.load, -1
	add := func(i int) {
		p.offered = append(p.offered, offer{owner: p.id, object: i, load: p.objects[i], level: level})
		level -= p.objects[i]
	}
	for _, i := range kept {
		if level-p.objects[i] >= p.mean {
			add(i)
		} else {
			lightest = i
		}
	}
	if lightest >= 0 && level > p.mean*tolerance && p.objects[lightest] < 2*(level-p.mean) {
		add(lightest)
	}
	if p.own.offers = int64(math.Round(p.length(p.load - level))); p.own.offers < leastOffer {
		p.own.offers, p.offered = 0, nil
	}
}

func (p *Peer) passUp() {
	if !p.ready || len(p.reports) < len(p.children) {
		return
	}
	p.ready = false
	slices.SortFunc(p.reports, func(a, b Message) int { return a.from - b.from })
	sum := Message{kind: report, load: p.load, lines: p.own}
	for _, r := range p.reports {
		sum.load, sum.lines = max(sum.load, r.load), sum.lines.plus(r.lines)
	}
	switch {
	case p.parent >= 0:
		p.send(p.parent, sum)
	case p.round < rounds && sum.lines.end() > 0 && sum.load > p.mean*tolerance:
		p.round++
		p.match(Message{kind: match, whole: sum.lines})
	case gains(p.firstPeak, sum.load):
		p.Receive(Message{kind: commit, load: sum.load})
	default:
		p.Receive(Message{kind: abandon, load: p.firstPeak})
	}
}

// match tells the children where their stretches start, and the cells of this
// PE's own.
func (p *Peer) match(m Message) {
	next := m.lines.plus(p.own)
	for _, r := range p.reports {
		p.send(r.from, Message{kind: match, lines: next, whole: m.whole})
		next = next.plus(r.lines)
	}
	p.reports = nil
	kind, lo, hi := demand, m.lines.rooms, min(m.lines.rooms+p.own.rooms, m.whole.end())
	if len(p.offered) > 0 {
		squeeze := float64(m.whole.end()) / float64(m.whole.offers)
		place := func(x int64) int64 { return int64(math.Round(float64(x) * squeeze)) }
		kind, lo, hi = supply, place(m.lines.offers), place(m.lines.offers+p.own.offers)
		for i, o := range p.offered {
			middle := p.length(p.load-o.level+o.load/2) * squeeze
			p.offered[i].at = min(lo+int64(middle), hi-1)
		}
	}
	if lo >= hi {
		p.prepare()
		return
	}
	p.awaited = len(p.offered)
	for rest := p.offered; lo < hi; {
		cell := lo / m.whole.cell()
		part := Message{kind: kind, whole: m.whole, lo: lo, hi: min(hi, (cell+1)*m.whole.cell())}
		part.offers, rest = cutOffers(rest, part.hi)
		if lo = part.hi; kind == demand {
			p.awaited++
		}
		p.send(int(cell), part)
	}
}

// cutOffers splits sorted offers at a place on the line.
func cutOffers(offers []offer, at int64) (before, rest []offer) {
	n, _ := slices.BinarySearchFunc(offers, at, func(o offer, at int64) int { return cmp.Compare(o.at, at) })
	return offers[:n], offers[n:]
}

// introduce sends each room of this PE's cell its offers, once both lines have
// covered the cell.
func (p *Peer) introduce(m Message) {
	c := &p.cell
	if c.offers = append(c.offers, m.offers...); m.kind == demand {
		c.rooms = append(c.rooms, m)
	}
	length := m.whole.cell()
	if c.heard += m.hi - m.lo; c.heard < 2*min(length, m.whole.end()-int64(p.id)*length) {
		return
	}
	slices.SortFunc(c.rooms, func(a, b Message) int { return cmp.Compare(a.lo, b.lo) })
	slices.SortStableFunc(c.offers, func(a, b offer) int { return cmp.Compare(a.at, b.at) })
	for _, room := range c.rooms {
		proposal := Message{kind: propose}
		proposal.offers, c.offers = cutOffers(c.offers, room.hi)
		p.send(room.from, proposal)
	}
	c.heard, c.offers, c.rooms = 0, nil, nil
}

// choose takes each offer that leaves this PE below where its owner would be.
func (p *Peer) choose() {
	slices.SortStableFunc(p.proposed, func(a, b offer) int {
		return cmp.Or(a.owner-b.owner, cmp.Compare(b.level, a.level))
	})
	for rest := p.proposed; len(rest) > 0; {
		n, refused := 0, 0.0
		for ; n < len(rest) && rest[n].owner == rest[0].owner; n++ {
			o := &rest[n]
			if o.taken = p.load+o.load < (o.level+refused)*(1-1e-12); o.taken {
				p.load += o.load
			} else {
				refused += o.load
			}
		}
		p.send(rest[0].owner, Message{kind: reply, offers: rest[:n]})
		rest = rest[n:]
	}
	p.proposed = nil
}
