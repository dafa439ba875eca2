package balance

import (
	"cmp"
	"container/heap"
	"slices"
)

const (
	// messageBytes is the payload that costs as much as sending a message at all.
	messageBytes = 1024
	// minCutGain is the share of the traffic between PEs that a step must save,
	// if it saves no load.
	minCutGain = 0.1

	polishPasses = 8
)

// Comm balances the load and keeps objects that talk to each other together. It
// mends the present placement, or starts afresh if that leaves much less
// traffic between PEs.
func Comm(p *Problem) []int {
	if len(p.Edges) == 0 {
		return Refine(p)
	}
	g, now := newGraph(p), p.Current()
	limit := max(p.mean()*tolerance, p.Peak(p.refine(p.Current())))
	best := g.polish(p.refine(g.shed(p.Current(), limit)), limit)
	fresh := g.polish(p.refine(g.shed(g.grow(), limit)), limit)
	if g.better(fresh, best) {
		best = fresh
	}
	if g.better(best, now) {
		return best
	}
	return now
}

// graph is a Problem with the traffic of each object, both ways.
type graph struct {
	*Problem
	ties  [][]tie
	pull  []float64 // by PE; see pulls
	drawn []int     // the PEs whose pull is not 0
}

type tie struct {
	object int
	weight float64
}

func (e Edge) weight() float64 { return float64(e.Bytes + e.Messages*messageBytes) }

func newGraph(p *Problem) *graph {
	g := &graph{Problem: p, ties: make([][]tie, len(p.Objects)), pull: make([]float64, len(p.Background))}
	for _, e := range p.Edges {
		if e.From != e.To && e.weight() > 0 {
			g.ties[e.From] = append(g.ties[e.From], tie{e.To, e.weight()})
			g.ties[e.To] = append(g.ties[e.To], tie{e.From, e.weight()})
		}
	}
	return g
}

// cut returns the weight of the traffic between PEs.
func (p *Problem) cut(at []int) (sum float64) {
	for _, e := range p.Edges {
		if at[e.From] != at[e.To] {
			sum += e.weight()
		}
	}
	return sum
}

// better reports whether a is worth the moves from b. Load comes first.
func (g *graph) better(a, b []int) bool {
	peakA, peakB := g.Peak(a), g.Peak(b)
	return gains(peakB, peakA) || peakA <= max(peakB, g.mean()*tolerance) && g.cut(a) < g.cut(b)*(1-minCutGain)
}

// pulls sets g.pull to an object's traffic with each PE, and returns the PEs
// with which it has any.
func (g *graph) pulls(i int, at []int) []int {
	for _, pe := range g.drawn {
		g.pull[pe] = 0
	}
	g.drawn = g.drawn[:0]
	for _, t := range g.ties[i] {
		pe := at[t.object]
		if g.pull[pe] == 0 {
			g.drawn = append(g.drawn, pe)
		}
		g.pull[pe] += t.weight
	}
	return g.drawn
}

// candidates is a heap of objects, the greatest weight first, and of equals the
// one that came first.
type candidates struct {
	items []candidate
	added int
}

type candidate struct {
	tie
	order int
}

func (c *candidates) Len() int      { return len(c.items) }
func (c *candidates) Swap(i, j int) { c.items[i], c.items[j] = c.items[j], c.items[i] }
func (c *candidates) Push(x any)    { c.items = append(c.items, x.(candidate)) }
func (c *candidates) Pop() any      { c.items = c.items[:len(c.items)-1]; return nil }

func (c *candidates) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(c.items[j].weight, c.items[i].weight), c.items[i].order-c.items[j].order) < 0
}

func (c *candidates) add(object int, weight float64) {
	c.added++
	heap.Push(c, candidate{tie{object, weight}, c.added})
}

func (c *candidates) take() tie {
	t := c.items[0].tie
	heap.Pop(c)
	return t
}

// grow fills one PE after another, each time with the object that is most tied
// to what is there and least to what is left.
func (g *graph) grow() []int {
	n := len(g.Objects)
	at, placed, free := g.Current(), make([]bool, n), make([]float64, n) // free: its ties to objects not yet placed
	var seeds candidates
	for i := range n {
		for _, t := range g.ties[i] {
			free[i] += t.weight
		}
		seeds.add(i, -free[i])
	}
	mean, owed := g.mean(), 0.0
	for pe, background := range g.Background {
		owed += mean - background
		var frontier candidates
		inside := map[int]float64{}
		for seeds.Len() > 0 {
			from := &frontier
			if frontier.Len() == 0 {
				from = &seeds // an object at the rim of what is left
			}
			i := from.items[0].object
			if !placed[i] && g.Objects[i].Load > 2*owed && pe < len(g.Background)-1 {
				break
			}
			if from.take(); placed[i] {
				continue
			}
			at[i], placed[i], owed = pe, true, owed-g.Objects[i].Load
			for _, t := range g.ties[i] {
				if j := t.object; !placed[j] {
					inside[j] += t.weight
					free[j] -= t.weight
					frontier.add(j, inside[j]-free[j])
					seeds.add(j, -free[j])
				}
			}
		}
	}
	return at
}

// shed takes objects off the PEs above limit, those that lose least first.
func (g *graph) shed(at []int, limit float64) []int {
	s := newScales(g.Loads(at))
	// best returns the PE with room that pulls i most, and what the move saves.
	best := func(i int) (to int, saved float64) {
		load, pulling := g.Objects[i].Load, g.pulls(i, at)
		if to = s.lightest(); load == 0 || s.loads[at[i]] <= limit || s.loads[to]+load > limit {
			return -1, 0
		}
		for _, pe := range pulling {
			if s.loads[pe]+load <= limit && g.pull[pe] > g.pull[to] {
				to = pe
			}
		}
		return to, g.pull[to] - g.pull[at[i]]
	}
	var queue candidates
	consider := func(i int) {
		if to, saved := best(i); to >= 0 {
			queue.add(i, saved)
		}
	}
	for i := range at {
		consider(i)
	}
	for queue.Len() > 0 {
		c := queue.take()
		if to, saved := best(c.object); to >= 0 && saved < c.weight {
			queue.add(c.object, saved)
		} else if to >= 0 {
			s.add(at[c.object], -g.Objects[c.object].Load)
			s.add(to, g.Objects[c.object].Load)
			at[c.object] = to
			for _, t := range g.ties[c.object] {
				consider(t.object)
			}
		}
	}
	return at
}

// polish moves objects to the PEs that pull them most. One that finds no room
// changes places with one that wants to go the other way.
func (g *graph) polish(at []int, limit float64) []int {
	loads := g.Loads(at)
	move := func(i, to int) (saved float64) {
		g.pulls(i, at)
		from := at[i]
		loads[from] -= g.Objects[i].Load
		loads[to] += g.Objects[i].Load
		at[i] = to
		return g.pull[to] - g.pull[from]
	}
	for pass, changed := 0, true; changed && pass < polishPasses; pass++ {
		changed = false
		waiting := map[[2]int]int{} // by where it is and where it would go
		for i := range at {
			from, pulling := at[i], g.pulls(i, at)
			if len(pulling) == 0 {
				continue
			}
			to := slices.MaxFunc(pulling, func(a, b int) int { return cmp.Compare(g.pull[a], g.pull[b]) })
			if g.pull[to] <= g.pull[from] {
				continue
			}
			saved := move(i, to)
			if loads[to] <= limit {
				changed = true
				continue
			}
			if j, ok := waiting[[2]int{to, from}]; ok && at[j] == to {
				if saved+move(j, from) > 0 && max(loads[from], loads[to]) <= limit {
					changed = true
					continue
				}
				move(j, to)
			}
			move(i, from)
			waiting[[2]int{from, to}] = i
		}
	}
	return at
}
