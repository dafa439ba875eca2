package main

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Leaf is the chare of one patch. It works in rounds: it tells its neighbours
// something, hears from all of them, and acts. An epoch has remeshEvery rounds
// that move dye, one that shares wishes and one that shares decisions. Nothing
// waits for anything but its neighbours.
type Leaf struct {
	plan       Plan
	patch      Patch
	neighbours []Key
	round      int
	news       []News // of this round, the leaf's own included
	level      int    // the one decided on
	inherited  int    // the area that predecessors have handed over
}

const (
	wishRound = remeshEvery + iota
	decisionRound
	roundsPerEpoch
)

// A Plan says how long to run, and where to report.
type Plan struct {
	Epochs int
	Census chare.Callback[Census] // gets one for each epoch
	Done   chare.Callback[[]Patch]
}

// A Census is a sum over all leaves at the end of an epoch.
type Census struct {
	Leaves, Area, Refining, Coarsening int
	Dye                                int64
}

// News is what a leaf tells its neighbours in a round.
type News struct {
	Round   int
	From    Key
	Outflow Outflow
	Level   int // wished for or decided on
}

// A Legacy is what a leaf hands to those that replace it.
type Legacy struct {
	Plan   Plan
	Round  int
	Patch  Patch
	Nearby []Key // leaves of the new mesh
}

func init() {
	chare.Entry((*Leaf).Init)
	chare.Entry((*Leaf).Start)
	chare.Entry((*Leaf).Inherit)
	chare.Entry((*Leaf).Hear).WhenTag(
		func(l *Leaf) int { return l.round },
		func(n News) int { return n.Round })
}

// Init makes a leaf of the first mesh, which waits for Start.
func (l *Leaf) Init(_ *chare.Ctx, first Legacy) {
	l.patch, l.neighbours = first.Patch, first.Nearby
}

// Start reaches the first mesh only. A later leaf joins the array's broadcasts
// and reductions where the leaf that inserted it stands.
func (l *Leaf) Start(c *chare.Ctx, plan Plan) {
	l.plan = plan
	l.tell(c)
}

// Inherit makes a leaf from its parent, or from each of its four children.
func (l *Leaf) Inherit(c *chare.Ctx, from Legacy) {
	l.plan, l.round = from.Plan, from.Round
	l.patch.Key, l.patch.Depth = Key(c.Index()[0]), from.Patch.Depth
	l.meet(append(l.neighbours, from.Nearby...))
	if l.inherited += l.patch.take(&from.Patch); l.inherited == l.patch.area() {
		l.tell(c)
	}
}

// Hear takes the news of a neighbour, or of the leaf itself.
func (l *Leaf) Hear(c *chare.Ctx, n News) {
	l.news = append(l.news, n)
	told := slices.ContainsFunc(l.news, func(n News) bool { return n.From == l.patch.Key })
	if !told || len(l.news) <= len(l.neighbours) {
		return
	}
	news := l.news
	l.news = l.news[:0]
	l.round++
	switch n.Round % roundsPerEpoch {
	default:
		for _, n := range news {
			l.patch.absorb(n.Outflow)
		}
	case wishRound:
		l.decide(c, news)
	case decisionRound:
		if replaced := l.remesh(c, news); replaced {
			c.Destroy()
			return
		}
	}
	l.tell(c)
}

// tell begins a round.
func (l *Leaf) tell(c *chare.Ctx) {
	if l.round == l.plan.Epochs*roundsPerEpoch {
		chare.Gather(c, l.patch, l.plan.Done)
		return
	}
	n := News{Round: l.round, From: l.patch.Key}
	switch l.round % roundsPerEpoch {
	default:
		n.Outflow = l.patch.blow()
	case wishRound:
		n.Level = l.patch.wish()
	case decisionRound:
		n.Level = l.level
	}
	for _, k := range l.neighbours {
		chare.Send(c, leafAt(c, k), (*Leaf).Hear, n)
	}
	chare.Send(c, chare.Self[Leaf](c), (*Leaf).Hear, n)
}

func (l *Leaf) decide(c *chare.Ctx, news []News) {
	wishes := map[Key]int{}
	for _, n := range news {
		wishes[n.From] = n.Level
	}
	l.level = decide(l.patch.Key, wishes)

	change := l.level - l.patch.Key.level()
	census := Census{Leaves: 1, Area: l.patch.area(), Refining: max(change, 0), Coarsening: max(-change, 0), Dye: l.patch.total()}
	chare.Contribute(c, census, chare.Sum[Census](), l.plan.Census)
}

// remesh acts on the decisions of the leaf and its neighbours, and reports
// whether other leaves take its place.
func (l *Leaf) remesh(c *chare.Ctx, news []News) bool {
	var nearby []Key
	for _, n := range news {
		nearby = append(nearby, n.From.at(n.Level)...)
	}
	k := l.patch.Key
	if l.level == k.level() {
		l.meet(nearby)
		return false
	}
	legacy := Legacy{l.plan, l.round, l.patch, nearby}
	for _, heir := range k.at(l.level) {
		if l.level > k.level() || k.quadrant() == 0 {
			chare.Insert(c, leafAt(c, heir), (*Leaf).Inherit, legacy)
		} else {
			// This waits until the first sibling has inserted the parent.
			chare.Send(c, leafAt(c, heir), (*Leaf).Inherit, legacy)
		}
	}
	return true
}

// meet picks the leaf's neighbours from keys that may repeat.
func (l *Leaf) meet(nearby []Key) {
	slices.Sort(nearby)
	l.neighbours = l.patch.Key.neighbours(slices.Compact(nearby), l.patch.Depth)
}

func leafAt(c *chare.Ctx, k Key) chare.Proxy[Leaf] {
	return chare.ArrayOf[Leaf](c).At(int(k))
}
