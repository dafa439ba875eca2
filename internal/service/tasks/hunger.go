package tasks

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// This file is a PE as a thief, and thieves.go as a donor. A PE tells its donors when it runs out of
// work, and when it has tasks again, so an idle job sends nothing. At first every PE counts as hungry.

// allLifelines is the most PEs among which each may take tasks from every other.
const allLifelines = 8

// hunger is what a PE has told its donors.
type hunger struct {
	donors  []int
	offers  []int // the donors that it will answer when it is idle, or has tasks
	fed     bool
	changes uint64
}

// hungerNews may overtake older news, which Change shows.
type hungerNews struct {
	PE     int64
	Change uint64
	Hungry bool
}

// joinLifelines links a PE of a large job to those at distances of the powers of two, so the tasks
// of a nested call reach every PE in log P steps.
func (s *Service) joinLifelines() {
	id, pes := s.pe.ID(), s.pe.NumPEs()
	for distance := 1; distance < pes; {
		s.thieves.adopt((id + distance) % pes)
		s.hunger.donors = append(s.hunger.donors, (id+pes-distance)%pes)
		if pes > allLifelines {
			distance *= 2
		} else {
			distance++
		}
	}
}

func (s *Service) tell(donors []int) {
	h := &s.hunger
	h.changes++
	for _, donor := range donors {
		signal(s, s.to(donor, labelHunger), hungerNews{int64(s.pe.ID()), h.changes, !h.fed})
	}
	h.offers = h.offers[:0]
}

func (s *Service) sayFed() {
	if !s.hunger.fed {
		s.hunger.fed = true
		s.tell(s.hunger.donors)
	}
}

func (s *Service) askIfIdle() {
	switch h := &s.hunger; {
	case h.fed && s.stock.tasks == 0:
		h.fed = false
		s.tell(h.donors)
	case len(h.offers) > 0:
		s.tell(h.offers)
	}
}

func (s *Service) onOffer(m message.Message) {
	h, donor := &s.hunger, int(raw.Load[int64](m.Body))
	if !slices.Contains(h.donors, donor) {
		h.donors = append(h.donors, donor)
	}
	h.offers = append(h.offers, donor)
	if h.fed {
		s.tell(h.offers)
		s.flush()
	}
}
