package balancing

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// league is the Balanced arrays with one tag. A step of AtSync is for one league.
type league struct {
	tag         int64
	arrays      int
	unconfirmed roll[*array] // those that are new, or have changed, since a poll found the leader right

	// On the leader:
	awaited, ready roll[*array]
	news           roll[*array] // those of which no poll has passed on the latest
	queued         bool         // in leader.due
}

// String follows the words "in AtSync" in a report.
func (g *league) String() string {
	if g.tag == 0 {
		return ""
	}
	return fmt.Sprintf(" with tag %d", g.tag)
}

// poll asks whether the leader is right about a league.
type poll struct {
	Tag  int64
	News []version // what it has heard since its last poll
}

type version struct {
	ID ident.ID
	N  uint64
}

func (s *Service) join(c *object.Collection) *array {
	if s.leagues[c.BalanceTag] == nil {
		mapx.Put(&s.leagues, c.BalanceTag, &league{tag: c.BalanceTag})
	}
	a := &array{Collection: c, s: s, league: s.leagues[c.BalanceTag]}
	a.league.arrays++
	mapx.Put(&s.arrays, c.ID, a)
	return a
}

// leave takes out an array that has been destroyed.
func (s *Service) leave(a *array) {
	g := a.league
	delete(s.arrays, a.ID)
	for _, r := range []*roll[*array]{&g.unconfirmed, &g.awaited, &g.ready, &g.news} {
		r.remove(a)
	}
	g.arrays--
	if g.arrays == 0 {
		delete(s.leagues, g.tag)
	}
	if s.leader != nil || a.objected { // no news of it will come to start another poll
		tell(s, leaderPE, labelReconsider, g.tag)
	}
}

// withArray calls f once the PE knows a Balanced array, and never if that has been destroyed.
func (s *Service) withArray(id ident.ID, f func(*array)) {
	if a := s.arrays[id]; a != nil {
		f(a)
		return
	}
	s.pe.WhenKnown(id, func() { s.withArray(id, f) })
}

// poll objects if the leader has missed an array, or a change in one. Either way, more news of
// that array is on its way to the leader.
func (s *Service) poll(p poll) {
	s.step.wave = labelPoll
	tellChildren(s, labelPoll, p)
	for _, v := range p.News {
		s.withArray(v.ID, func(a *array) { a.known = max(a.known, v.N) })
	}
	var own answer
	if g := s.leagues[p.Tag]; g != nil && !g.confirm() {
		own.Count = 1
	}
	s.step.count.Add(own)
}

// confirm reports whether the leader knows of every array that this PE does, and has the latest news
// that this PE has sent.
func (g *league) confirm() bool {
	for len(g.unconfirmed.items) > 0 {
		a := g.unconfirmed.items[len(g.unconfirmed.items)-1]
		a.review() // a restart may have loaded it since the last
		a.objected = a.known == 0 || a.known < a.told.Version
		if a.objected {
			return false
		}
		g.unconfirmed.remove(a)
	}
	return true
}

func (l *leader) hear(r readiness) {
	l.s.withArray(r.ID, func(a *array) {
		if g := a.league; r.Version > a.heard.Version {
			a.heard = r
			g.news.add(a)
			g.awaited.set(a, r.State == syncAwaited)
			g.ready.set(a, r.State == syncReady)
		}
		l.reconsider(a.league.tag)
	})
}

// reconsider is told that a league may have become ready for a step.
func (l *leader) reconsider(tag int64) {
	if g := l.s.leagues[tag]; g != nil && g.isReady() && !g.queued {
		g.queued = true
		l.due.PushBack(g)
	}
	l.consider()
}

func (g *league) isReady() bool { return len(g.ready.items) > 0 && len(g.awaited.items) == 0 }

// nextDue returns the league that has been ready for longest, or nil.
func (l *leader) nextDue() *league {
	for l.due.Len() > 0 {
		g := l.due.PopFront()
		g.queued = false
		if g.isReady() {
			return g
		}
	}
	return nil
}

func (l *leader) poll(g *league) {
	l.polled = nil
	for _, a := range g.ready.items {
		l.polled = append(l.polled, a.heard)
	}
	slices.SortFunc(l.polled, func(a, b readiness) int { return cmp.Compare(a.ID, b.ID) })
	p := poll{Tag: g.tag}
	for _, a := range g.news.items {
		p.News = append(p.News, version{a.ID, a.heard.Version})
	}
	g.news = roll[*array]{}
	l.s.poll(p)
}

func findReadiness(sorted []readiness, id ident.ID) (int, bool) {
	return slices.BinarySearchFunc(sorted, id, func(r readiness, id ident.ID) int { return cmp.Compare(r.ID, id) })
}
