package object

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
)

// leader starts the balancing steps, one at a time, and sees them through.
type leader struct {
	pe     *PE
	debug  bool
	arrays []readiness // sorted
	news   bool        // since the last poll began
	polled []readiness

	busy         bool
	pauses       int
	timing, ripe bool // the period is running, and has run out

	step                         survey
	began                        time.Duration
	total, peakBefore, peakAfter float64
}

func findReadiness(sorted []readiness, id ID) (int, bool) {
	return slices.BinarySearchFunc(sorted, id, func(r readiness, id ID) int { return cmp.Compare(r.ID, id) })
}

func (l *leader) hear(r readiness) {
	if i, ok := findReadiness(l.arrays, r.ID); !ok {
		l.arrays = slices.Insert(l.arrays, i, r)
	} else if r.Version > l.arrays[i].Version {
		l.arrays[i] = r
	}
	l.news = true
	l.consider()
}

// startTimer starts the period, if a Balanced element has run since the last
// step.
func (l *leader) startTimer() {
	m := &l.pe.balancer.meter
	if l.timing || l.busy || m.stirred <= l.step.Step {
		return
	}
	l.timing = true
	step := l.step.Step
	l.pe.s.InBackground(m.period, task(func() {
		l.timing, l.ripe = false, l.step.Step == step
		l.consider()
	}))
}

// pauseBalancing, on PE 0, keeps steps from starting until resume is called.
func (pe *PE) pauseBalancing() (resume func()) {
	l := pe.balancer.lead
	l.pauses++
	return func() {
		l.pauses--
		pe.s.Defer(task(l.consider))
	}
}

func (l *leader) some(state syncState) bool {
	return slices.ContainsFunc(l.arrays, func(r readiness) bool { return r.State == state })
}

// consider starts whatever is due.
func (l *leader) consider() {
	switch {
	case l.busy || l.pauses > 0:
	case l.news && l.some(syncReady) && !l.some(syncAwaited):
		l.busy, l.news, l.began, l.polled = true, false, l.pe.s.Now(), slices.Clone(l.arrays)
		l.pe.poll(l.polled)
	case l.ripe:
		l.busy, l.began = true, l.pe.s.Now()
		l.survey(nil)
	default:
		l.startTimer()
	}
}

func (l *leader) survey(rounds []readiness) {
	l.ripe, l.step = false, survey{l.step.Step + 1, rounds}
	l.pe.survey(l.step)
}

// answered takes the whole tree's answer to a wave.
func (l *leader) answered(label uint16, a answer) {
	switch {
	case label == onSurvey:
		l.total, l.peakBefore, l.peakAfter = a.Total, a.Peak, a.Peak
		l.decide(a.Measured)
	case label == onOrder:
		l.finish(a.Count)
	case a.Count == 0:
		l.survey(slices.DeleteFunc(l.polled, func(r readiness) bool { return r.State != syncReady }))
	default:
		l.busy = false
		l.consider()
	}
}

func (l *leader) decide(all []measured) {
	pe := l.pe
	s := pe.balancer.strategy
	if s.distributed {
		pe.balancer.wave.peer.Start(l.total/float64(pe.pes), l.peakBefore)
		return
	}
	if s.assign == nil {
		l.finish(0)
		return
	}
	for _, r := range all {
		if i := slices.IndexFunc(r.Sites, func(r Ref) bool { return pe.collection(r.ID) == nil }); i >= 0 {
			pe.whenKnown(r.Sites[i].ID, func() { l.decide(all) })
			return
		}
	}
	p, refs := pe.problem(l.step.Step, all)
	if to := s.assign(pe, p, refs); slices.Equal(to, p.Current()) {
		l.finish(0)
	} else {
		l.peakAfter = p.Peak(to)
		pe.order(to)
	}
}

func (l *leader) finish(moves int) {
	pe := l.pe
	before, after := balance.Imbalance(l.peakBefore, l.total, pe.pes), balance.Imbalance(l.peakAfter, l.total, pe.pes)
	took := pe.s.Now() - l.began
	if l.debug {
		fmt.Fprintf(os.Stderr, "balance: step %d (%s): imbalance %.2f before, %.2f after, %d moves, %v\n",
			l.step.Step, pe.balancer.strategy.name, before, after, moves, took.Round(time.Microsecond))
	}
	pe.observeStep(trace.Step{Strategy: pe.balancer.strategy.name, Took: took, Moved: moves, Before: before, After: after})
	if len(l.step.Rounds) > 0 {
		pe.finishStep(l.step.Rounds)
	}
	l.busy = false
	l.consider()
}
