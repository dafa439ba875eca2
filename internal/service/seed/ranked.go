package seed

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/minheap"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// Seeds with a priority should start in its order across the job. Stealing alone cannot see to
// that: a PE with only poor seeds is not idle. So for each such seed that a PE makes, it deals its
// second best to one of its lifelines, in turn. A PE gets the next only when it has taken in the
// last, so one that is in a long method gets no more, and short methods seldom pay for a deal.

// ranked is the seeds that have a priority.
type ranked struct {
	heap    minheap.Heap[*seed]
	untaken map[ident.Ref]*seed
	players deque.Deque[int] // the lifelines that have taken in their last deal
}

// urgent is the priority of messages that pass seeds around, so that those do not wait for poorer ones.
const urgent = math.MinInt64

// enqueueRanked has a message hold the seed's place among the others with a priority.
func (s *Service) enqueueRanked(sd *seed) {
	s.ranked.heap.Push(sd.priority, sd)
	mapx.Put(&s.ranked.untaken, sd.Ref, sd)
	turn := message.Envelope{To: s.pe.ID(), Kind: s.controlKind, Label: labelTurn, Priority: sd.priority}
	s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), turn, sd.Ref) }) // the seed may be stolen first
}

func (s *Service) onTurn(m message.Message) {
	if sd := s.ranked.untaken[raw.Load[ident.Ref](m.Body)]; sd != nil {
		sd.Start()
	}
	s.dropTakenBest()
}

func (s *Service) dropTakenBest() {
	for heap := &s.ranked.heap; heap.Len() > 0 && heap.At(0).taken; {
		_, sd := heap.Pop()
		s.recycle(sd)
	}
}

// popBest removes the most urgent seed from the heap. There must be one.
func (s *Service) popBest() *seed {
	s.dropTakenBest()
	_, sd := s.ranked.heap.Pop()
	return sd
}

// takeRanked appends the second best seed, the fourth and so on, up to n of them. So both PEs get as
// good a share. The last seed is taken whatever its place.
func (s *Service) takeRanked(taken []*seed, n int) []*seed {
	var room [mostGiven]*seed
	kept := room[:0]
	for ; n > 0 && len(s.ranked.untaken) > len(kept); n-- {
		if len(s.ranked.untaken) > len(kept)+1 {
			kept = append(kept, s.popBest())
		}
		sd := s.popBest()
		s.take(sd)
		taken = append(taken, sd)
	}
	for _, sd := range kept {
		s.ranked.heap.Push(sd.priority, sd)
	}
	return taken
}

// hasUrgent reports whether some seed comes before those without a priority.
func (s *Service) hasUrgent() bool {
	s.dropTakenBest()
	return s.ranked.heap.Len() > 0 && s.ranked.heap.Min() < 0
}

func (s *Service) deal() {
	if s.ranked.players.Len() == 0 || len(s.ranked.untaken) < 2 {
		return
	}
	var room [1]*seed
	sd := s.takeRanked(room[:0], 1)[0]
	s.send(sd, s.ranked.players.PopFront(), dealt)
	s.recycle(sd)
}

func (s *Service) acknowledge(dealer int) {
	dealt := message.Envelope{To: dealer, Kind: s.controlKind, Label: labelDealt, Priority: urgent}
	s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), dealt, int64(s.pe.ID())) })
}

func (s *Service) onDealt(m message.Message) { s.ranked.players.PushBack(int(raw.Load[int64](m.Body))) }
