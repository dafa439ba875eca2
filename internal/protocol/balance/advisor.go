package balance

import "time"

const (
	// A window lasts at least minWindow, and looksPerWindow times what a look costs. While there is
	// little to win it stretches, up to maxStretch times that.
	minWindow      = 4 * time.Millisecond
	looksPerWindow = 25
	maxStretch     = 8

	// Noise can explain an excess below plainExcess in a window that is not fully stretched, and one
	// below grossExcess in any single window.
	plainExcess = 0.08
	grossExcess = 1.0 / 3

	// maxPatience bounds how many times its cost must be lost, after steps that won nothing.
	maxPatience = 256
)

// Advisor says when a step is worth its cost, for work that can be balanced at any time. Its owner
// looks at the loads once in each window.
//
// A step is due once the imbalance has lost as much time as the step will take. Nobody knows how long
// the work will last, but so at most twice the least possible is spent. If the imbalance grows
// steadily, that is also the best period.
type Advisor struct {
	looked    bool
	stretched int              // how often the window has doubled
	lookCosts [2]time.Duration // the last two, since one may have been interrupted

	lost     float64 // seconds, since the imbalance began
	price    float64 // what must be lost for the moves that were last declined
	patience float64 // after futile steps; 0 if the last one moved something

	deciding time.Duration // the last step's time in its strategy
	moves    int           // its moves to and from the busiest PE
	perMove  float64       // seconds, on each of the two PEs
}

// Look is what was measured in a window.
type Look struct {
	Window     time.Duration
	Cost       time.Duration // of measuring
	Peak, Mean float64       // of the PEs' loads
	Lasting    float64       // the peak among the PEs that were [Over] in the window before
}

// Over reports whether a PE's load is so far above the mean that a step could gain.
func Over(load, mean float64) bool { return gains(load, mean) }

// excess returns the share of a load that is above the mean.
func excess(load, mean float64) float64 {
	if load <= mean {
		return 0
	}
	return 1 - mean/load
}

// Window returns how long to measure before the next look.
func (a *Advisor) Window() time.Duration {
	return max(minWindow, looksPerWindow*min(a.lookCosts[0], a.lookCosts[1])) << a.stretched
}

// NoteMoves takes the time that some moves took on the PEs that they left.
func (a *Advisor) NoteMoves(moves int, seconds float64) {
	if moves > 0 {
		a.perMove = seconds / float64(moves)
	}
}

// Due takes a look, and reports whether a step should follow.
func (a *Advisor) Due(l Look) bool {
	first, fullWindow := !a.looked, 1<<a.stretched == maxStretch
	a.looked = true
	a.lookCosts = [2]time.Duration{l.Cost, a.lookCosts[0]}
	now, lasting := excess(l.Peak, l.Mean), excess(l.Lasting, l.Mean)
	switch {
	case now >= plainExcess && a.patience == 0:
		a.stretched = max(a.stretched-2, 0)
	case !fullWindow:
		a.stretched++
	}
	if !Over(l.Peak, l.Mean) {
		a.lost, a.price, a.patience = 0, 0, 0
		return false
	}
	a.lost += now * min(l.Peak, l.Window.Seconds())
	certain := first && now >= grossExcess || lasting >= plainExcess || fullWindow && Over(l.Lasting, l.Mean)
	return certain && a.lost >= max(a.price, max(a.patience, 1)*(a.deciding.Seconds()+a.costOf(a.moves)))
}

func (a *Advisor) costOf(moves int) float64 {
	const packAndCarry = 2 // only the packing is timed
	return packAndCarry * a.perMove * float64(moves)
}

// Worth reports whether to make the moves that a strategy has proposed. They would win back only a part
// of what is being lost, and that part must have paid for them.
func (a *Advisor) Worth(p *Problem, to []int) bool {
	before := p.Peak(p.Current())
	share := (before - p.Peak(to)) / (before - p.mean())
	if !(share > 0) {
		return false
	}
	a.price = a.costOf(p.Busiest(to)) / share
	return a.lost >= a.price
}

// Stepped takes the time that a step spent in its strategy, and its moves to and from the busiest PE.
func (a *Advisor) Stepped(deciding time.Duration, moves int) {
	declined := moves == 0 && a.lost < a.price
	a.deciding, a.moves = deciding, moves
	switch {
	case declined:
	case moves == 0:
		a.lost, a.price, a.patience = 0, 0, min(4*max(a.patience, 1), maxPatience)
	default:
		a.lost, a.price, a.patience = 0, 0, 0
	}
}

// Busiest returns the most objects that would leave or reach one PE if each object i went to to[i].
func (p *Problem) Busiest(to []int) (most int) {
	moves := make([]int, len(p.Background))
	for i, o := range p.Objects {
		if o.PE != to[i] {
			moves[o.PE]++
			moves[to[i]]++
			most = max(most, moves[o.PE], moves[to[i]])
		}
	}
	return most
}
