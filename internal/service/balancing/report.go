package balancing

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
)

// A step reports the moves that took place, and the balance that those make. The strategy's own
// figure serves only if every site went where it said.

// share is some of the surveyed load, and the PE that has it after the step.
type share struct {
	PE   int
	Load float64
}

// recount answers with where this PE's surveyed load is now.
func (s *Service) recount(step uint64) {
	s.step.wave = labelRecount
	tellChildren(s, labelRecount, step)
	s.step.count.Add(answer{Shares: s.step.shares})
}

func peakOf(shares []share, pes int) float64 {
	loads := make([]float64, pes)
	for _, s := range shares {
		loads[s.PE] += s.Load
	}
	return slices.Max(loads)
}

// reports tells whether anybody hears of the steps.
func (l *leader) reports() bool { return l.debug || l.s.pe.Job().Probe(l.s.pe.Sched()) != nil }

// lateReport is that of a step whose elements move as their iterations end. It waits for the next look.
type lateReport struct {
	trace.Step
	number           uint64
	began            time.Duration
	ordered, earlier int // of its moves, those that it counts on, and those that earlier steps ordered
}

func (l *leader) report() {
	pe := l.s.pe
	step := trace.Step{
		Strategy: l.s.strategy.name, Took: pe.Sched().Now() - l.began, Moved: l.moves,
		Before: balance.Imbalance(l.peakBefore, l.total, pe.NumPEs()), After: balance.Imbalance(l.peakAfter, l.total, pe.NumPEs()),
	}
	if l.step.Looked && l.stayed > 0 {
		l.unreported = &lateReport{step, l.step.Step, l.began, l.moves + l.stayed, l.lateMoves}
		return
	}
	l.print(l.step.Step, step, l.lateMoves)
	l.trace(step)
}

// reportLate makes the report that has waited, if any. measured is the imbalance now, or 0 if there is none.
func (l *leader) reportLate(measured float64) {
	r := l.unreported
	if r == nil {
		return
	}
	l.unreported = nil
	if r.Moved < r.ordered {
		r.After = cmp.Or(measured, r.Before)
	}
	l.print(r.number, r.Step, r.earlier)
	r.Took = l.s.pe.Sched().Now() - r.began // a span ends when it is recorded
	l.trace(r.Step)
}

func (l *leader) print(number uint64, step trace.Step, lateMoves int) {
	if !l.debug {
		return
	}
	late := ""
	if lateMoves > 0 {
		late = fmt.Sprintf("; earlier steps ordered %d of them", lateMoves)
	}
	fmt.Fprintf(os.Stderr, "balance: step %d (%s): imbalance %.2f before, %.2f after, %d moves, %v%s\n",
		number, step.Strategy, step.Before, step.After, step.Moved, step.Took.Round(time.Microsecond), late)
}

func (l *leader) trace(step trace.Step) {
	if probe := l.s.pe.Job().Probe(l.s.pe.Sched()); probe != nil {
		probe.Balanced(step)
	}
}

// printLateMoves gives those that no step was left to count, at the end of the job.
func (s *Service) printLateMoves(stopped bool) {
	if !stopped {
		return
	}
	if s.leader != nil && s.leader.unreported != nil {
		r := s.leader.unreported
		r.After = r.Before // nobody knows
		s.leader.print(r.number, r.Step, r.earlier)
	}
	if s.leader != nil && s.leader.looking.lateMoves > 0 {
		fmt.Fprintf(os.Stderr, "balance: %d moves after the last step\n", s.leader.looking.lateMoves)
	}
	if s.delays.moves > 0 {
		fmt.Fprintf(os.Stderr, "balance: %d moves from PE %d after the last step\n", s.delays.moves, s.pe.ID())
	}
}
