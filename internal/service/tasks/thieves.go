package tasks

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A PE gives tasks to a thief only as it hears that it is idle. One that said so earlier may be in a
// long method by now, so it gets an offer, and answers that by asking again.

// patience is how long a PE runs no task while an offer is open.
const patience = 10 * time.Millisecond

// thieves is what a PE knows of those that may take its tasks.
type thieves struct {
	byPE   map[int]*thief
	line   deque.Deque[*thief] // the hungry ones, and some that no longer are
	offers []*thief            // those with an open offer, likewise
	count  [standings]int
	lapse  *sched.Timer
}

type thief struct {
	pe       int
	standing standing
	change   uint64 // of its latest news
	inLine   bool
}

type standing uint8

const (
	busy standing = iota // it will say when it is hungry
	hungry
	offered
	standings
)

// adopt counts a PE as hungry, unless it is a thief already.
func (all *thieves) adopt(pe int) {
	if all.byPE[pe] == nil {
		t := &thief{pe: pe}
		mapx.Put(&all.byPE, pe, t)
		all.count[busy]++
		all.set(t, hungry)
	}
}

// adoptEveryPE lets the tasks of an outermost call reach any PE in one step.
func (s *Service) adoptEveryPE() {
	id, pes := s.pe.ID(), s.pe.NumPEs()
	for distance := 1; len(s.thieves.byPE) < pes-1; distance++ {
		s.thieves.adopt((id + distance) % pes)
	}
}

func (all *thieves) set(t *thief, to standing) {
	all.count[t.standing]--
	all.count[to]++
	t.standing = to
	if to == hungry && !t.inLine {
		t.inLine = true
		all.line.PushBack(t)
	}
}

// waiting returns how many would take tasks now.
func (all *thieves) waiting() int { return all.count[hungry] + all.count[offered] }

// offer makes at most one for each task that the PE can spare.
func (s *Service) offer() {
	all := &s.thieves
	for all.count[hungry] > 0 && all.count[offered] < s.stock.surplus() {
		t := all.line.PopFront()
		t.inLine = false
		if t.standing == hungry {
			all.set(t, offered)
			all.offers = append(all.offers, t)
			signal(s, s.to(t.pe, labelOffer), int64(s.pe.ID()))
		}
	}
	if all.count[offered] > 0 && all.lapse == nil {
		all.lapse = s.s.InBackground(patience, sched.Func(s.lapseOffers))
	}
}

// lapseOffers gives up on those that have not answered. It goes on waiting for a PE of this process
// that runs nothing, which only the operating system holds up.
func (s *Service) lapseOffers() {
	all, here := &s.thieves, s.s.Node().PEs()
	for _, t := range all.offers {
		if t.standing == offered && (s.s.Remote(t.pe) || here[t.pe-here[0].ID()].Busy()) {
			all.set(t, busy)
		}
	}
	s.stopPatience()
	s.planTurn()
}

func (s *Service) stopPatience() {
	all := &s.thieves
	s.s.Stop(all.lapse)
	all.lapse = nil
	if all.count[offered] == 0 {
		all.offers = all.offers[:0]
	}
}

func (s *Service) onHunger(m message.Message) {
	all, news := &s.thieves, raw.Load[hungerNews](m.Body)
	t := all.byPE[int(news.PE)]
	if news.Change < t.change {
		return
	}
	t.change = news.Change
	all.set(t, busy)
	switch {
	case !news.Hungry:
	case s.stock.surplus() == 0:
		all.set(t, hungry)
	default:
		l := s.stock.nextToGive()
		s.give(l, max(l.tasks.Len()/(2+all.waiting()), 1), t.pe)
		s.flush()
	}
	if all.count[offered] == 0 {
		s.stopPatience()
	}
	if s.stock.tasks > 0 {
		s.planTurn()
	}
}
