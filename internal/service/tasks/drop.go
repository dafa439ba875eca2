package tasks

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// keptDrops is how many left loops a PE remembers, for a gift that the news has overtaken. A gift
// that is later still is run, and its results are dropped.
const keptDrops = 64

// dropEverywhere tells every PE, since the owner does not know which have taken its tasks from others.
func (s *Service) dropEverywhere(id callID) {
	to := s.to(message.EveryPE, labelDrop)
	to.Priority = sched.Ahead
	signal(s, to, id)
}

func (s *Service) onDrop(m message.Message) {
	id := raw.Load[callID](m.Body)
	if l := s.stock.foreign[id]; l != nil {
		s.discard(l)
	}
	if s.dropped.Len() == keptDrops {
		s.dropped.PopFront()
	}
	s.dropped.PushBack(id)
}

func (s *Service) wasDropped(id callID) bool {
	for i := range s.dropped.Len() {
		if s.dropped.At(i) == id {
			return true
		}
	}
	return false
}
