package balancing

import (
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

func (l *leader) report() {
	pe := l.s.pe
	step := trace.Step{
		Strategy: l.s.strategy.name, Took: pe.Sched().Now() - l.began, Moved: l.moves,
		Before: balance.Imbalance(l.peakBefore, l.total, pe.NumPEs()), After: balance.Imbalance(l.peakAfter, l.total, pe.NumPEs()),
	}
	if l.debug {
		late := ""
		if l.lateMoves > 0 {
			late = fmt.Sprintf("; earlier steps ordered %d of them", l.lateMoves)
		}
		fmt.Fprintf(os.Stderr, "balance: step %d (%s): imbalance %.2f before, %.2f after, %d moves, %v%s\n",
			l.step.Step, step.Strategy, step.Before, step.After, step.Moved, step.Took.Round(time.Microsecond), late)
	}
	if probe := pe.Job().Probe(pe.Sched()); probe != nil {
		probe.Balanced(step)
	}
}

// printLateMoves gives those that no step was left to count, at the end of the job.
func (s *Service) printLateMoves(stopped bool) {
	if stopped && s.delays.moves > 0 {
		fmt.Fprintf(os.Stderr, "balance: %d moves from PE %d after the last step\n", s.delays.moves, s.pe.ID())
	}
}
