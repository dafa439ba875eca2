package balance

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"
)

// Greedy deals the objects out afresh, the heaviest first, each to the lightest
// PE. It balances well and moves most of them.
func Greedy(p *Problem) []int { return p.ifGainful(p.deal()) }

func (p *Problem) deal() []int {
	at, s := p.Current(), newScales(slices.Clone(p.Background))
	for _, i := range p.heaviestFirst() {
		if to := s.lightest(); s.loads[to] < s.loads[at[i]] {
			at[i] = to
		}
		s.add(at[i], p.Objects[i].Load)
	}
	return at
}

// Refine takes objects off the fullest PE until it is near the mean, so it
// moves few.
func Refine(p *Problem) []int { return p.ifGainful(p.refine(p.Current())) }

// refine improves at, in place.
func (p *Problem) refine(at []int) []int {
	r := refiner{p: p, at: at, scales: newScales(p.Loads(at)), on: make([][]int, len(p.Background)), given: make([][]int, len(p.Background))}
	for _, i := range p.heaviestFirst() {
		r.on[at[i]] = append(r.on[at[i]], i)
	}
	// Nothing is won by relieving a PE that is below one that cannot be relieved.
	goal := p.mean() * tolerance
	for range 4 * len(at) {
		if from := r.heaviest(); r.loads[from] <= goal || !r.give(from, goal) && !r.trade(from) {
			break
		}
	}
	return at
}

type refiner struct {
	*scales
	p  *Problem
	at []int
	on [][]int // each PE's objects, the heaviest first
	// given has those that are not in on yet. A PE mostly gets many before it gives one, so they
	// are merged at once.
	given [][]int
}

func (r *refiner) load(pe, place int) float64 { return r.p.Objects[r.on[pe][place]].Load }

// fitting returns the place of a PE's heaviest object that is at most room.
func (r *refiner) fitting(pe int, room float64) int {
	return sort.Search(len(r.on[pe]), func(place int) bool { return r.load(pe, place) <= room })
}

// lowers reports whether shifting a load leaves both PEs below where from is,
// by more than rounding.
func (r *refiner) lowers(from, to int, load float64) bool {
	return max(r.loads[from]-load, r.loads[to]+load) < r.loads[from]*(1-1e-12)
}

// give moves the heaviest object that the lightest PE has room for, or else the
// lightest object.
func (r *refiner) give(from int, goal float64) bool {
	to := r.lightest()
	r.merge(from)
	place := min(r.fitting(from, goal-r.loads[to]), len(r.on[from])-1)
	if place < 0 || !r.lowers(from, to, r.load(from, place)) {
		return false
	}
	r.put(r.take(from, place), to)
	return true
}

// trade swaps the two objects that best level from with another PE, which is
// the lightest if that will do.
func (r *refiner) trade(from int) bool {
	if r.tradeWith(from, r.lightest()) {
		return true
	}
	for to := range r.loads {
		if gains(r.loads[from], r.loads[to]) && r.tradeWith(from, to) {
			return true
		}
	}
	return false
}

func (r *refiner) tradeWith(from, to int) bool {
	r.merge(from)
	r.merge(to)
	gap := r.loads[from] - r.loads[to]
	// A trade that saves next to nothing is not worth two moves.
	best, mine, theirs := r.loads[from]*minGain/8, -1, -1
	for a := range r.on[from] {
		near := r.fitting(to, r.load(from, a)-gap/2)
		for b := max(near-1, 0); b <= min(near, len(r.on[to])-1); b++ {
			shift := r.load(from, a) - r.load(to, b)
			if saved := min(shift, gap-shift); saved > best {
				best, mine, theirs = saved, a, b
			}
		}
	}
	if mine < 0 {
		return false
	}
	a, b := r.take(from, mine), r.take(to, theirs)
	r.put(a, to)
	r.put(b, from)
	return true
}

func (r *refiner) take(pe, place int) int {
	list := r.on[pe]
	i := list[place]
	if place < len(list)/2 { // the shorter side moves
		copy(list[1:], list[:place])
		r.on[pe] = list[1:]
	} else {
		r.on[pe] = slices.Delete(list, place, place+1)
	}
	r.add(pe, -r.p.Objects[i].Load)
	return i
}

func (r *refiner) put(i, pe int) {
	r.at[i] = pe
	r.given[pe] = append(r.given[pe], i)
	r.add(pe, r.p.Objects[i].Load)
}

// merge puts what a PE has been given among its objects.
func (r *refiner) merge(pe int) {
	if len(r.given[pe]) == 0 {
		return
	}
	r.on[pe] = append(r.on[pe], r.given[pe]...)
	r.given[pe] = r.given[pe][:0]
	slices.SortStableFunc(r.on[pe], func(a, b int) int { return cmp.Compare(r.p.Objects[b].Load, r.p.Objects[a].Load) })
}

// Rotate moves every object to the next PE. It is for tests.
func Rotate(p *Problem) []int {
	at := p.Current()
	for i := range at {
		at[i] = (at[i] + 1) % len(p.Background)
	}
	return at
}

// Random scatters the objects, the same way in every run. It is for tests.
func Random(p *Problem) []int {
	at, random := p.Current(), rand.New(rand.NewPCG(p.Step, uint64(len(p.Objects))))
	for i := range at {
		at[i] = random.IntN(len(p.Background))
	}
	return at
}
