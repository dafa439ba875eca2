package seed

import (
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
	At       location.Version
	Priority int64
	From     int32
	Why      reason
}

// reason says why a seed is sent.
type reason int32

const (
	placed     reason = iota // it was made with OnPE, and starts where it lands
	firstGiven               // to a thief, which asks the sender again when it runs short
	alsoGiven
	dealt
)

func (s *Service) send(sd *seed, to int, why reason) {
	if sd.at.Life == 0 {
		sd.at = s.pe.ReleaseSingle(sd.Ref)
	}
	envelope := message.Envelope{To: to, Kind: s.seedKind, Label: sd.init.Label(), Priority: sd.priority}
	if sd.priority != 0 && why != placed {
		envelope.Priority = urgent
	}
	outer := s.pe.Sched().Swap(sd.token)
	message.Send(s.pe.Port(), envelope, header{sd.Ref, sd.at, sd.priority, int32(s.pe.ID()), why}, sd.arg)
	s.pe.Sched().Resume(outer)
}

func (s *Service) onSeed(m message.Message) {
	h, arg := raw.Open[header](m.Body)
	init := s.pe.Program().Entry(m.Label)
	switch h.Why {
	case placed:
		s.pe.StartSingle(h.Ref, h.At, init, arg)
		return
	case firstGiven:
		s.donors = append(s.donors, int(h.From))
	case dealt:
		s.acknowledge(int(h.From))
	}
	sd := s.newSeed(init, h.Priority)
	sd.Ref, sd.at, sd.arg = h.Ref, h.At, append(sd.arg[:0], arg...)
	s.enqueue(sd)
	s.share(1)
}

// share gives seeds to the thieves, and keeps at least keep.
func (s *Service) share(keep int) {
	for len(s.thieves) > 0 && s.untaken() > keep {
		thief, why := s.thieves[0], firstGiven
		s.thieves = slices.Delete(s.thieves, 0, 1)
		var room [mostGiven]*seed
		for _, sd := range s.takeGift(room[:0], min(max(s.untaken()/2, 1), mostGiven)) {
			s.send(sd, thief, why)
			s.recycle(sd)
			why = alsoGiven
		}
		s.pe.Sched().Flush()
	}
}

// takeGift appends up to n seeds, and at least one, of the kind that would start first.
func (s *Service) takeGift(gift []*seed, n int) []*seed {
	if s.plain.untaken == 0 || s.hasUrgent() {
		return s.takeRanked(gift, n)
	}
	for len(gift) < n && s.plain.untaken > 0 {
		sd := s.plain.PopFront()
		if sd.taken {
			s.recycle(sd)
		} else {
			s.take(sd)
			gift = append(gift, sd)
		}
	}
	return gift
}

// askDonors asks again of those who have given. Each request follows a gift, so an idle job
// sends none.
func (s *Service) askDonors() {
	for _, donor := range s.donors {
		ask := message.Envelope{To: donor, Kind: s.controlKind, Label: labelAsk, Priority: urgent}
		s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), ask, int64(s.pe.ID())) })
	}
	s.donors = s.donors[:0]
}

func (s *Service) onAsk(m message.Message) {
	s.thieves = append(s.thieves, int(raw.Load[int64](m.Body)))
	s.share(1)
}
