package balancing

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// leader starts the steps, one at a time, and sees them through.
type leader struct {
	s      *Service
	debug  bool
	arrays []readiness // sorted by ID
	news   bool        // of an array, since the last poll began
	polled []readiness

	busy                      bool // with a poll or a step
	pauses                    int
	periodRunning, periodOver bool

	step                         survey
	began                        time.Duration
	total, peakBefore, peakAfter float64
}

func findReadiness(sorted []readiness, id ident.ID) (int, bool) {
	return slices.BinarySearchFunc(sorted, id, func(r readiness, id ident.ID) int { return cmp.Compare(r.ID, id) })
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

// startPeriod starts the timer of +LBPeriod, if a Balanced element has run since the last step.
func (l *leader) startPeriod() {
	m, step := &l.s.meter, l.step.Step
	if l.periodRunning || l.busy || m.activeUpTo <= step {
		return
	}
	l.periodRunning = true
	l.s.pe.Sched().InBackground(m.period, sched.Func(func() {
		l.periodRunning = false
		l.periodOver = l.step.Step == step // unless a step of AtSync came meanwhile
		l.consider()
	}))
}

func (l *leader) some(state syncState) bool {
	return slices.ContainsFunc(l.arrays, func(r readiness) bool { return r.State == state })
}

// consider starts whatever is due.
func (l *leader) consider() {
	switch {
	case l.busy || l.pauses > 0:
	case l.news && l.some(syncReady) && !l.some(syncAwaited):
		l.begin()
		l.news = false
		l.polled = slices.Clone(l.arrays)
		l.s.poll(l.polled)
	case l.periodOver:
		l.begin()
		l.survey(nil)
	default:
		l.startPeriod()
	}
}

func (l *leader) begin() {
	l.busy = true
	l.began = l.s.pe.Sched().Now()
}

func (l *leader) end() {
	l.busy = false
	l.consider()
}

func (l *leader) survey(rounds []readiness) {
	l.periodOver = false
	l.step = survey{l.step.Step + 1, rounds}
	l.s.survey(l.step)
}

// answered takes the whole tree's answer to a wave.
func (l *leader) answered(wave uint16, a answer) {
	switch {
	case wave == labelSurvey:
		l.total, l.peakBefore, l.peakAfter = a.Total, a.Peak, a.Peak
		l.decide(a.Measured)
	case wave == labelOrder:
		l.finish(a.Count)
	case a.Count == 0: // nobody objects to the poll
		l.survey(slices.DeleteFunc(l.polled, func(r readiness) bool { return r.State != syncReady }))
	default:
		l.end()
	}
}

func (l *leader) decide(all []measured) {
	s, pe := l.s, l.s.pe
	if s.strategy.distributed {
		s.step.peer.Start(l.total/float64(pe.NumPEs()), l.peakBefore)
		return
	}
	if s.strategy.assign == nil {
		l.finish(0)
		return
	}
	for _, r := range all {
		if i := slices.IndexFunc(r.Sites, func(r ident.Ref) bool { return pe.Collection(r.ID) == nil }); i >= 0 {
			pe.WhenKnown(r.Sites[i].ID, func() { l.decide(all) })
			return
		}
	}
	p, elements := l.problem(all)
	to := s.strategy.assign(pe, p, elements)
	if slices.Equal(to, p.Current()) {
		l.finish(0)
		return
	}
	l.peakAfter = p.Peak(to)
	s.order(to)
}

// problem puts the measurements of every PE together. It also returns the element that stands for
// each object.
func (l *leader) problem(all []measured) (p *balance.Problem, elements []ident.Ref) {
	pe := l.s.pe
	p = &balance.Problem{Background: make([]float64, pe.NumPEs()), Step: l.step.Step}
	for _, r := range all {
		p.Background[r.PE] = r.Background
		elements = append(elements, r.Sites...)
		for _, load := range r.Loads {
			p.Objects = append(p.Objects, balance.Object{PE: r.PE, Load: load})
		}
	}
	if !l.s.strategy.traffic {
		return p, elements
	}
	objects := make(map[ident.Ref]int, len(elements))
	for i, r := range elements {
		objects[siteName(pe.Collection(r.ID), r.Key)] = i
	}
	for _, r := range all {
		for _, link := range r.Links {
			from, movable := objects[link.From]
			if to, ok := objects[link.To]; ok && movable {
				p.Edges = append(p.Edges, balance.Edge{From: from, To: to, Messages: link.Messages, Bytes: link.Bytes})
			}
		}
	}
	return p, elements
}

func (l *leader) finish(moves int) {
	pe := l.s.pe
	step := trace.Step{
		Strategy: l.s.strategy.name, Took: pe.Sched().Now() - l.began, Moved: moves,
		Before: balance.Imbalance(l.peakBefore, l.total, pe.NumPEs()), After: balance.Imbalance(l.peakAfter, l.total, pe.NumPEs()),
	}
	if l.debug {
		fmt.Fprintf(os.Stderr, "balance: step %d (%s): imbalance %.2f before, %.2f after, %d moves, %v\n",
			l.step.Step, step.Strategy, step.Before, step.After, moves, step.Took.Round(time.Microsecond))
	}
	if probe := pe.Job().Probe(pe.Sched()); probe != nil {
		probe.Balanced(step)
	}
	if len(l.step.Rounds) > 0 {
		l.s.finish(l.step.Rounds)
	}
	l.end()
}
