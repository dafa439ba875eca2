// Package balance decides which objects move to even out the load of a job.
//
// A central strategy is a pure function of a [Problem]. The distributed one is
// a state machine, [Peer], of which each PE runs one.
package balance

import (
	"cmp"
	"slices"
)

const (
	// tolerance is how far above the mean a PE may be and count as even.
	tolerance = 1.02
	// minGain is the share of the fullest PE's load that a step must save.
	// Less than that is lost in the noise of the measurements.
	minGain = 0.03
)

// Object is something that may move.
type Object struct {
	PE   int
	Load float64
}

// Edge is the traffic from one object to another.
type Edge struct {
	From, To        int
	Messages, Bytes int64
}

// Problem is what was measured since the last step.
type Problem struct {
	Background []float64 // by PE: the load that cannot move
	Objects    []Object
	Edges      []Edge
	Step       uint64
}

// Current returns the PE of each object.
func (p *Problem) Current() []int {
	at := make([]int, len(p.Objects))
	for i, o := range p.Objects {
		at[i] = o.PE
	}
	return at
}

// Loads returns the load of each PE if each object i were on at[i].
func (p *Problem) Loads(at []int) []float64 {
	loads := slices.Clone(p.Background)
	for i, o := range p.Objects {
		loads[at[i]] += o.Load
	}
	return loads
}

// Peak returns the highest of [Problem.Loads].
func (p *Problem) Peak(at []int) float64 { return slices.Max(p.Loads(at)) }

func (p *Problem) mean() float64 {
	sum := 0.0
	for _, load := range p.Loads(p.Current()) {
		sum += load
	}
	return sum / float64(len(p.Background))
}

// heaviestFirst returns the numbers of the objects that have any load.
func (p *Problem) heaviestFirst() []int {
	var order []int
	for i, o := range p.Objects {
		if o.Load > 0 {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(p.Objects[b].Load, p.Objects[a].Load), a-b) })
	return order
}

// ifGainful returns at, or where the objects are now if at is no better.
func (p *Problem) ifGainful(at []int) []int {
	if now := p.Current(); !gains(p.Peak(now), p.Peak(at)) {
		return now
	}
	return at
}

func gains(peakBefore, peakAfter float64) bool { return peakAfter < peakBefore*(1-minGain) }

// Imbalance returns the load of the fullest PE over the mean, so 1 is perfect.
func Imbalance(peak, total float64, pes int) float64 {
	if total == 0 {
		return 1
	}
	return peak / total * float64(pes)
}
