package balancing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// leader starts the steps, one at a time, and sees them through.
type leader struct {
	s     *Service
	debug bool

	versions map[ident.ID]uint64 // of the latest news of each array
	news     map[ident.ID]uint64 // the part of that which no poll has passed on
	awaited  map[ident.ID]bool
	ready    map[ident.ID]readiness
	polled   []readiness // those that were ready when the poll began, sorted by ID
	heard    bool        // of an array, since then

	busy                      bool // with a poll or a step
	pauses, timedPauses       int
	periodRunning, periodOver bool

	step                         survey
	moves, lateMoves             int
	began                        time.Duration
	total, peakBefore, peakAfter float64
}

func findReadiness(sorted []readiness, id ident.ID) (int, bool) {
	return slices.BinarySearchFunc(sorted, id, func(r readiness, id ident.ID) int { return cmp.Compare(r.ID, id) })
}

func (l *leader) hear(r readiness) {
	if r.Version > l.versions[r.ID] {
		mapx.Put(&l.versions, r.ID, r.Version)
		mapx.Put(&l.news, r.ID, r.Version)
		delete(l.awaited, r.ID)
		delete(l.ready, r.ID)
		switch r.State {
		case syncAwaited:
			mapx.Put(&l.awaited, r.ID, true)
		case syncReady:
			mapx.Put(&l.ready, r.ID, r)
		case syncEmpty:
		}
	}
	l.heard = true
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

// consider starts whatever is due.
func (l *leader) consider() {
	switch {
	case l.busy || l.pauses > 0:
	case l.heard && len(l.ready) > 0 && len(l.awaited) == 0:
		l.begin()
		l.poll()
	case l.timedPauses > 0:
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

func (l *leader) poll() {
	l.polled = nil
	for _, r := range mapx.Sorted(l.ready) {
		l.polled = append(l.polled, r)
	}
	l.ready = maps.Collect(maps.All(l.ready)) // a map never shrinks, and is as slow to walk as at its largest
	news := l.news
	l.news, l.heard = nil, false
	l.s.poll(news)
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
		l.moves, l.lateMoves = a.Count, a.Count
		l.decide(a.Measured)
	case wave == labelOrder:
		l.moves += a.Count
		if a.Stayed > 0 && l.reports() {
			l.s.recount(l.step.Step)
		} else {
			l.finish()
		}
	case wave == labelRecount:
		l.peakAfter = peakOf(a.Shares, l.s.pe.NumPEs())
		l.finish()
	case a.Count == 0: // nobody objects to the poll
		l.survey(l.polled)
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
		l.finish()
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
		l.finish()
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

func (l *leader) finish() {
	l.report()
	if len(l.step.Rounds) > 0 {
		l.s.finish(l.step.Rounds)
	}
	l.end()
}
