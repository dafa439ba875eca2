package tasks

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
)

// A gift is a lotHeader, and then for each task a taskHeader and the input, padded to whole words.
type taskHeader struct {
	Index uint64
	Bytes int64
}

// want is a helper's request for more tasks of a call, while it still has some.
type want struct {
	Serial   uint64
	PE, Left int64
}

// give sends n of a lot's tasks to another PE.
func (s *Service) give(l *lot, n, to int) {
	stride := min(l.tasks.Len()/n, s.pe.NumPEs())
	tasks := l.tasks.deal(s.hand, n, stride)
	s.sendTasks(l, tasks, s.to(to, labelGift))
	s.keepHand(tasks)
	if m := l.own; m != nil {
		if m.exhausted {
			m.lastGifts++
		}
		m.review()
	}
}

// keepHand keeps the memory of tasks that have been copied, for the next ones.
func (s *Service) keepHand(tasks []task) {
	clear(tasks)
	s.hand = tasks[:0]
}

// overflows reports whether a lot's results have turned out larger than the window had allowed for.
func (s *Service) overflows(l *lot) bool {
	return l.produced*2*int64(s.pe.NumPEs()) > mostBytes && l.tasks.Len() > firstShare
}

// giveBack moves all but a few of a lot's tasks to their owner's reserve, until its window has room.
func (s *Service) giveBack(l *lot) {
	tasks := l.tasks.deal(nil, l.tasks.Len()-firstShare, 1)
	if l.own == nil {
		s.sendTasks(l, tasks, s.to(int(l.Call.Owner), labelReturn))
		return
	}
	l.own.reserve.merge(tasks)
	s.removed(l, len(tasks))
}

// sendTasks sends what has been dealt from a lot.
func (s *Service) sendTasks(l *lot, tasks []task, to message.Envelope) {
	size := raw.SizeOf[lotHeader]()
	for _, t := range tasks {
		size += raw.SizeOf[taskHeader]() + message.Padded(len(t.input))
	}
	s.within(l, func() {
		b := s.pe.Port().Reserve(to, size)
		raw.Store(b, l.lotHeader)
		b = b[raw.SizeOf[lotHeader]():]
		for _, t := range tasks {
			raw.Store(b, taskHeader{t.index, int64(len(t.input))})
			b = b[raw.SizeOf[taskHeader]():]
			b = b[message.Padded(copy(b, t.input)):]
		}
		s.s.Commit()
	})
	s.turn.mustFlush = true
	s.removed(l, len(tasks))
}

// takeTasks merges those of a message into q, and returns how many they are.
func (s *Service) takeTasks(q *queue, body []byte) int {
	tasks := s.hand
	for len(body) > 0 {
		h, rest := raw.Open[taskHeader](body)
		input, rest := message.CutPart(rest, int(h.Bytes))
		tasks = append(tasks, task{h.Index, s.slab.clone(input)})
		body = rest
	}
	q.merge(tasks)
	s.keepHand(tasks)
	return len(tasks)
}

func (s *Service) onGift(m message.Message) {
	h, body := raw.Open[lotHeader](m.Body)
	s.sayFed() // even if they are dropped, since the giver waits to be asked again
	l := s.lotOf(h)
	if l == nil {
		return
	}
	n := s.takeTasks(&l.tasks, body)
	l.lowMark = l.tasks.Len() * 3 / 4
	s.added(l, n)
}

// lotOf returns the lot for some tasks, or nil if their loop has been left.
func (s *Service) lotOf(h lotHeader) *lot {
	if s.owns(h.Call) {
		if m := s.calls[h.Call.Serial]; m != nil {
			return &m.lot
		}
		return nil
	}
	if l := s.stock.foreign[h.Call]; l != nil {
		return l
	}
	if s.wasDropped(h.Call) {
		return nil
	}
	return &lot{lotHeader: h}
}

func (s *Service) onReturn(msg message.Message) {
	h, body := raw.Open[lotHeader](msg.Body)
	if m := s.calls[h.Call.Serial]; m != nil {
		s.takeTasks(&m.reserve, body)
		m.review()
	}
}

// wantIfLow asks early, since the owner may be in a long task.
func (s *Service) wantIfLow(l *lot) {
	if left := l.tasks.Len(); left > 0 && left <= l.lowMark {
		l.lowMark = 0
		signal(s, s.to(int(l.Call.Owner), labelWant), want{l.Call.Serial, int64(s.pe.ID()), int64(left)})
	}
}

func (s *Service) onWant(msg message.Message) {
	w := raw.Load[want](msg.Body)
	if m := s.calls[w.Serial]; m != nil {
		s.wants = append(s.wants, w)
		m.wanting++
		m.review()
		s.planTurn()
	}
}

// feedHelpers forgets one that gets nothing: by the time that there is more, it may have turned to other work.
func (s *Service) feedHelpers() {
	for _, w := range s.wants {
		m := s.calls[w.Serial]
		if m == nil {
			continue
		}
		n := m.portion(int(w.Left))
		m.wanting--
		if n > 0 {
			s.give(&m.lot, n, int(w.PE))
		}
	}
	s.wants = s.wants[:0]
}

// portion returns how many tasks bring a helper up to its share, or to an even part of what there is.
// The last tasks are dealt only once, since to even out the counts again would spoil their interleaving.
func (m *call) portion(left int) int {
	even := (m.lot.tasks.Len() + left*m.wanting) / (1 + m.wanting + m.s.thieves.count[offered])
	switch {
	case !m.exhausted:
		return min(m.share, even) - left
	case m.lastGifts < m.pes-1:
		return even - left
	}
	return 0
}
