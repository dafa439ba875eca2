package balance

import "time"

const (
	// A window lasts from minWindow to maxStretch times that: one minWindow longer for each
	// looksPerStretch looks since elements last moved.
	minWindow       = 4 * time.Millisecond
	maxStretch      = 4
	looksPerStretch = 16

	// It also lasts so many times what a look costs, or fewer while a step seems near.
	costsPerWindow     = 200
	costsPerNearWindow = 50

	// The first look calls for a step by itself if this share of the peak is above the mean.
	grossExcess = 1.0 / 3

	// A stake must be noiseMargin times those that have lately vanished by themselves. Their memory
	// fades by noiseKept at each look.
	noiseMargin = 2
	noiseKept   = 0.98
	firstNoise  = 1e-3

	// maxPatience bounds how many times its cost must be at stake, after steps that won nothing.
	maxPatience = 256
)

// Advisor says when a step is worth its cost, for work that can be balanced at any time. Its owner
// looks at the loads once in each window.
//
// Nobody knows how long an imbalance will last, so it is taken to go on for twice as long as it has. If it
// keeps coming back on PEs that were relieved, the load drifts, and moves are taken to help for as long as
// that has gone on. The stake is the time that perfect balance would win in so long. A step must win more
// than it costs.
type Advisor struct {
	looked    bool
	quiet     int              // looks since elements last moved
	lookCosts [2]time.Duration // the last two, since one may have been interrupted
	noise     float64          // seconds, as all that follow
	moveCosts [2]float64       // of one move in the last two steps, since the first to need a buffer pays for it

	age, stake float64 // of the present imbalance
	drift      float64 // the age of the first of those that have come back

	// What the next step is expected to cost, by the last:
	deciding time.Duration
	price    float64 // the stake at which the moves that it declined would pay
	unasked  int     // its moves, if nobody asked whether they would
	patience float64 // a factor on those, which grows while steps find nothing to move
}

// Look is what was measured in a window.
type Look struct {
	Window     time.Duration
	Cost       time.Duration // of measuring
	Peak, Mean float64       // of the PEs' loads
	Lasting    float64       // the peak among the PEs that were [Over] in the window before
	Relieved   float64       // the peak among those that the last moves took load from
}

// Over reports whether a PE's load is so far above the mean that a step could gain.
func Over(load, mean float64) bool { return gains(load, mean) }

// Window returns how long to measure before the next look.
func (a *Advisor) Window() time.Duration {
	stretch, cost := min(1+a.quiet/looksPerStretch, maxStretch), min(a.lookCosts[0], a.lookCosts[1])
	least := minWindow * time.Duration(stretch)
	if a.stake > a.noise && a.patience == 0 {
		return max(least, costsPerNearWindow*cost)
	}
	return max(least, costsPerWindow*cost)
}

// NoteMoves takes the time that some moves took on the PEs that they left.
func (a *Advisor) NoteMoves(moves int, seconds float64) {
	if moves > 0 {
		a.moveCosts = [2]float64{seconds / float64(moves), a.moveCosts[0]}
	}
}

func (a *Advisor) costOf(moves int) float64 {
	return float64(moves) * min(a.moveCosts[0], a.moveCosts[1])
}

// Due takes a look, and reports whether a step should follow.
func (a *Advisor) Due(l Look) bool {
	first, lasts := !a.looked, Over(l.Lasting, l.Mean)
	a.looked = true
	a.quiet++
	a.lookCosts = [2]time.Duration{l.Cost, a.lookCosts[0]}
	a.noise *= noiseKept
	if first {
		a.noise = firstNoise
	}
	busy := min(l.Peak, l.Window.Seconds()) // a PE that mostly waits has less to win
	a.drift += busy
	peak := l.Lasting
	if !lasts {
		a.endImbalance()
		peak = l.Peak
	}
	if !Over(peak, l.Mean) {
		return false
	}
	excess := 1 - l.Mean/peak
	a.age += busy
	if !Over(l.Relieved, l.Mean) {
		a.drift = a.age
	}
	a.stake = excess * 2 * a.age
	if a.stake >= noiseMargin*a.noise {
		a.stake = max(a.stake, excess*a.drift)
	}
	cost := max(a.patience, 1) * (a.deciding.Seconds() + a.price + a.costOf(a.unasked))
	return (lasts || first && excess >= grossExcess) && a.stake >= max(cost, noiseMargin*a.noise)
}

// endImbalance is told that the last one has vanished with no step.
func (a *Advisor) endImbalance() {
	if a.patience == 0 && a.price == 0 { // or else it was real, and only not worth a step
		a.noise = max(a.noise, a.stake)
	}
	a.age, a.stake, a.price, a.patience = 0, 0, 0, 0
}

// Worth reports whether to make the moves that a strategy has proposed, which win only a part of the stake.
func (a *Advisor) Worth(p *Problem, to []int) bool {
	before := p.Peak(p.Current())
	part := (before - p.Peak(to)) / (before - p.mean())
	if !(part > 0) {
		return false
	}
	a.price = a.costOf(p.busiest(to)) / part
	return a.stake >= a.price
}

// Stepped takes the time that a step spent in its strategy, the most moves from one PE, and whether
// [Advisor.Worth] is asked about that strategy's moves.
func (a *Advisor) Stepped(deciding time.Duration, moves int, asked bool) {
	a.deciding, a.unasked = deciding, 0
	switch {
	case moves > 0:
		a.age, a.stake, a.price, a.patience, a.quiet = 0, 0, 0, 0, 0
	case a.stake >= a.price: // it found nothing to move
		a.age, a.stake, a.price, a.patience = 0, 0, 0, min(4*max(a.patience, 1), maxPatience)
	}
	if !asked {
		a.unasked = moves
	}
}

// busiest returns the most objects that would leave or reach one PE if each object i went to to[i].
func (p *Problem) busiest(to []int) (most int) {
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
