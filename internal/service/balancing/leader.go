package balancing

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// leader starts the steps, one at a time, and sees them through.
type leader struct {
	s     *Service
	debug bool

	due        deque.Deque[*league] // those that have seemed ready since their last poll
	polled     []readiness          // the arrays that were ready when the poll began, sorted by ID
	looking    looking
	unreported *lateReport

	busy                      bool // with a poll or a step
	pauses, timedPauses       int
	periodRunning, periodOver bool

	step                         survey
	stayed, busiest              int // see answer
	moves, lateMoves             int
	began                        time.Duration
	total, peakBefore, peakAfter float64
}

// startPeriod starts the timer of +LBPeriod, if a Balanced element has run since the last step. Without
// that option it starts that of a look, if one has ended an iteration since the last.
func (l *leader) startPeriod() {
	m, clock, last := &l.s.meter, l.s.pe.Sched(), l.step.Step
	if l.s.looks {
		last = l.looking.serial
	}
	if l.periodRunning || l.periodOver || l.busy || m.activeUpTo <= last {
		return
	}
	l.periodRunning = true
	wait := m.period
	if l.s.looks {
		wait = l.looking.wait(clock.Now())
	}
	clock.InBackground(wait, sched.Func(func() {
		l.periodRunning = false
		l.periodOver = l.s.looks || l.step.Step == last // unless a step of AtSync has read the same loads meanwhile
		l.consider()
	}))
}

// consider starts whatever is due.
func (l *leader) consider() {
	if l.busy || l.pauses > 0 {
		return
	}
	l.startPeriod()
	timed := l.periodOver && l.timedPauses == 0
	if timed && l.s.looks {
		l.begin()
		l.periodOver = false
		l.looking.serial++
		l.s.pace(l.looking.serial)
	} else if g := l.nextDue(); g != nil {
		l.begin()
		l.poll(g)
	} else if timed {
		l.begin()
		l.survey(nil)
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
	l.periodOver = l.periodOver && l.s.looks
	l.step = survey{Step: l.step.Step + 1, Rounds: rounds}
	l.s.survey(l.step)
}

// answered takes the whole tree's answer to a wave.
func (l *leader) answered(wave uint16, a answer) {
	switch {
	case wave == labelPace:
		l.paced(a)
	case wave == labelWeigh:
		l.weighed(a)
	case wave == labelSurvey || wave == labelGather:
		l.total, l.peakBefore, l.peakAfter = a.Total, a.Peak, a.Peak
		l.moves, l.lateMoves = a.Count, a.Count
		l.stayed, l.busiest = 0, 0
		l.decide(a.Measured)
	case wave == labelOrder:
		l.moves += a.Count
		l.stayed, l.busiest = a.Stayed, a.Busiest
		if a.Stayed > 0 && l.reports() && !l.step.Looked {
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
	began := pe.Sched().Now()
	p, elements, places := l.problem(all)
	to := s.strategy.assign(pe, p, elements)
	if l.step.Looked {
		l.looking.deciding = pe.Sched().Now() - began
	}
	if slices.Equal(to, p.Current()) || l.step.Looked && s.strategy.thrifty && !l.looking.advisor.Worth(p, to) {
		l.finish()
		return
	}
	l.peakAfter = p.Peak(to)
	var order []int
	for _, r := range all {
		order = append(order, slices.Repeat([]int{r.PE}, len(r.Sites))...)
	}
	for object, place := range places {
		order[place] = to[object]
	}
	s.order(order)
}

// problem puts the measurements of every PE together. It also returns the element that stands for
// each object, and its place among all sites. Those of an array that the leader has yet to hear of, or
// has forgotten, are background load.
func (l *leader) problem(all []measured) (p *balance.Problem, elements []ident.Ref, places []int) {
	pe, place := l.s.pe, 0
	p = &balance.Problem{Background: make([]float64, pe.NumPEs()), Step: l.step.Step}
	for _, r := range all {
		p.Background[r.PE] = r.Background
		for i, site := range r.Sites {
			if pe.Collection(site.ID) == nil {
				p.Background[r.PE] += r.Loads[i]
				continue
			}
			p.Objects = append(p.Objects, balance.Object{PE: r.PE, Load: r.Loads[i]})
			elements, places = append(elements, site), append(places, place+i)
		}
		place += len(r.Sites)
	}
	if l.s.strategy.traffic {
		p.Edges = l.edges(all, elements)
	}
	return p, elements, places
}

func (l *leader) edges(all []measured, elements []ident.Ref) (edges []balance.Edge) {
	objects := make(map[ident.Ref]int, len(elements))
	for i, r := range elements {
		objects[siteName(l.s.pe.Collection(r.ID), r.Key)] = i
	}
	for _, r := range all {
		for _, link := range r.Links {
			from, movable := objects[link.From]
			if to, ok := objects[link.To]; ok && movable {
				edges = append(edges, balance.Edge{From: from, To: to, Messages: link.Messages, Bytes: link.Bytes})
			}
		}
	}
	return edges
}

func (l *leader) finish() {
	l.report()
	if l.step.Looked {
		l.looking.stepped(l.busiest, l.s.strategy.thrifty)
	}
	if len(l.step.Rounds) > 0 {
		l.s.finish(l.step.Rounds)
	}
	l.end()
}
