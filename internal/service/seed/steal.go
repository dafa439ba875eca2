package seed

import (
	"math"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

const (
	allLifelines = 16 // up to this many PEs, each has a lifeline to every other
	mostGiven    = 64 // seeds at once
)

// lifelines returns the PEs that may steal from one. In a large job they are at distances of
// the powers of two, so work reaches every PE in log P steps.
func lifelines(pe, pes int) (thieves []int) {
	for distance := 1; distance < pes; {
		thieves = append(thieves, (pe+distance)%pes)
		if pes > allLifelines {
			distance *= 2
		} else {
			distance++
		}
	}
	return thieves
}

// header starts a seed's message. The argument follows.
type header struct {
	ident.Ref
	At    location.Version
	Donor int64 // the PE to ask again, or one of the constants below
}

const (
	placed   = -1 // it was made with OnPE, and starts where it lands
	sameGift = -2 // another seed that was given with it names the donor
)

func (s *Service) send(sd *seed, to, donor int) {
	if sd.at.Life == 0 {
		sd.at = s.pe.ReleaseSingle(sd.Ref)
	}
	envelope := message.Envelope{To: to, Kind: s.seedKind, Label: sd.init.Label(), Priority: sd.priority}
	message.Send(s.pe.Port(), envelope, header{sd.Ref, sd.at, int64(donor)}, sd.arg)
}

func (s *Service) onSeed(m message.Message) {
	h, arg := raw.Open[header](m.Body)
	init := s.pe.Program().Entry(m.Label)
	if h.Donor == placed {
		s.pe.StartSingle(h.Ref, h.At, init, arg)
		return
	}
	if h.Donor != sameGift {
		s.donors = append(s.donors, int(h.Donor))
	}
	sd := s.newSeed(init, m.Priority)
	sd.Ref, sd.at, sd.arg = h.Ref, h.At, append(sd.arg[:0], arg...)
	s.enqueue(sd)
	s.share(1)
}

// share gives seeds to the thieves, and keeps at least keep.
func (s *Service) share(keep int) {
	for len(s.thieves) > 0 && s.untaken() > keep {
		thief := s.thieves[0]
		s.thieves = slices.Delete(s.thieves, 0, 1)
		donor := s.pe.ID()
		for range min(max(s.untaken()/2, 1), mostGiven) {
			sd := s.takeOldest()
			s.send(sd, thief, donor)
			s.recycle(sd)
			donor = sameGift
		}
		s.pe.Sched().Flush()
	}
}

// takeOldest takes a seed, and one with a priority only if there is no other.
func (s *Service) takeOldest() *seed {
	q := &s.plain
	if q.untaken == 0 {
		q = &s.ranked
	}
	for {
		sd := q.PopFront()
		if !sd.taken {
			s.take(sd)
			return sd
		}
		s.recycle(sd)
	}
}

// askDonors asks again of those who have given. Each request follows a gift, so an idle job
// sends none.
func (s *Service) askDonors() {
	for _, donor := range s.donors {
		ask := message.Envelope{To: donor, Kind: s.controlKind, Label: labelAsk, Priority: math.MinInt64}
		message.Send(s.pe.Port(), ask, int64(s.pe.ID()))
	}
	s.donors = s.donors[:0]
}

func (s *Service) onAsk(m message.Message) {
	s.thieves = append(s.thieves, int(raw.Load[int64](m.Body)))
	s.share(1)
}
