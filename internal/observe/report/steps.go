package report

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

// A Step is a balancing step. An imbalance is the busiest PE's time in methods
// over the mean, or 0 if there is none to measure.
type Step struct {
	Start     time.Duration `json:"start"`
	End       time.Duration `json:"end"`
	Strategy  string        `json:"strategy"`
	Moved     int           `json:"moved"`
	Before    float64       `json:"before"`    // since the step before
	After     float64       `json:"after"`     // until the next
	Predicted float64       `json:"predicted"` // by the balancer
}

func (r *Run) addStep(p *pe, e *trace.Event) error {
	switch plausible := e.Step.After >= 0 && e.Step.After <= 2*options.MaxPEs; {
	case e.Phase == trace.Begin && p.step == nil:
		if p.step = (&Step{Start: e.Time, Strategy: e.Step.Strategy, Moved: e.Step.Moved}); plausible {
			p.step.Predicted = e.Step.After
		}
	case e.Phase == trace.End && p.step != nil && e.Time >= p.step.Start:
		p.step.End = e.Time
		r.Steps, p.step = append(r.Steps, *p.step), nil
	default:
		return errors.New("a balancing step is out of order")
	}
	return nil
}

func (r *Run) measureSteps() {
	slices.SortFunc(r.Steps, func(a, b Step) int { return cmp.Compare(a.Start, b.Start) })
	var from time.Duration
	for i := range r.Steps {
		s := &r.Steps[i]
		if s.Before = r.imbalance(from, s.Start); i > 0 {
			r.Steps[i-1].After = s.Before
		}
		if from = s.End; i == len(r.Steps)-1 {
			s.After = r.imbalance(from, r.End)
		}
	}
}

func (r *Run) imbalance(from, to time.Duration) float64 {
	var most, total float64
	for _, p := range r.pes {
		busy := p.work.busy(from, to).Seconds()
		most, total = max(most, busy), total+busy
	}
	if total == 0 {
		return 0
	}
	return most * float64(r.PEs) / total
}

func (l *lane) busy(from, to time.Duration) (sum time.Duration) {
	first, _ := slices.BinarySearchFunc(l.segments, from, func(s segment, t time.Duration) int { return cmp.Compare(s.end(), t) })
	for _, s := range l.segments[first:] {
		if s.start >= to || from >= to {
			break
		}
		if s.name != idleName {
			sum += min(s.end(), to) - max(s.start, from)
		}
	}
	return sum
}
