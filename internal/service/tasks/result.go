package tasks

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// result is what a task returned, while it waits to be yielded.
type result struct {
	wire    []byte
	failed  bool
	arrived bool
}

// resultHeader comes before a result's wire form.
type resultHeader struct {
	Serial, Index uint64
	Took          time.Duration
	InputBytes    int64
	Failed        bool
}

// sendResult sends each as a message of its own. The scheduler batches those, and its watcher sends
// the batch if the next task is long.
func (s *Service) sendResult(id callID, t task, took time.Duration, wire []byte, failed bool) {
	h := resultHeader{id.Serial, t.index, took, int64(len(t.input)), failed}
	if s.owns(id) {
		s.takeResult(h, wire)
	} else {
		message.Send(s.pe.Port(), s.to(int(id.Owner), labelResult), h, wire)
	}
}

func (s *Service) onResult(m message.Message) { s.takeResult(raw.Open[resultHeader](m.Body)) }

func (s *Service) takeResult(h resultHeader, wire []byte) {
	m := s.calls[h.Serial]
	if m == nil { // its loop has been left
		return
	}
	r := result{wire: s.slab.clone(wire), failed: h.Failed, arrived: true}
	if m.order == AsDrawn {
		*m.results.Ref(int(h.Index - m.yielded)) = r
	} else {
		m.results.PushBack(r)
	}
	m.noteFinished(h.Took, h.InputBytes, len(wire))
	if m.lot.tasks.Len() > firstShare && m.tooLarge(m.lot.tasks.Len()) {
		s.giveBack(&m.lot) // or thieves would take them
	}
	m.review()
}
