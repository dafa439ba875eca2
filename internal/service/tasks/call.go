package tasks

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// call is one loop over a Map, on its owner.
type call struct {
	s      *Service
	caller *object.Context
	order  Order

	lot       lot                 // its part of this PE's stock
	reserve   queue               // tasks that were returned, and wait for room in the window
	results   deque.Deque[result] // AsDrawn, one for each task that has not been yielded
	exhausted bool                // the inputs have ended
	wanting   int                 // its helpers in Service.wants
	lastGifts int                 // those made since the inputs ended
	window

	waiting    bool          // for results, so the caller has nothing else to do
	due        bool          // it is in Service.due
	since      time.Duration // when the caller was given the PE
	drawsFirst bool          // if it could also yield
}

func (s *Service) begin(c *object.Context, f *function, order Order) *call {
	s.serial++
	id := callID{int64(s.pe.ID()), s.serial}
	root, nested := s.turn.roots[c]
	if !nested {
		root = id
		s.adoptEveryPE()
	}
	m := &call{s: s, caller: c, order: order, since: s.s.BusyTime(), window: newWindow(s.pe.NumPEs(), s.turn.slice)}
	m.lot = lot{lotHeader: lotHeader{Call: id, Root: root, Func: f.number}, own: m}
	s.calls[id.Serial] = m
	return m
}

// end drops the tasks that have not begun.
func (m *call) end() {
	s := m.s
	if s.s.Node().Ended() {
		return
	}
	delete(s.calls, m.lot.Call.Serial)
	if m.elsewhere() > 0 {
		s.dropEverywhere(m.lot.Call)
	}
	s.discard(&m.lot)
}

// elsewhere returns how many tasks are on other PEs, or have begun and not ended.
func (m *call) elsewhere() int { return m.unfinished() - m.lot.tasks.Len() - m.reserve.Len() }

// add makes a task of an input.
func (m *call) add(input []byte) {
	t := task{m.drawn, m.s.slab.clone(input)}
	m.noteDrawn(len(input))
	if m.order == AsDrawn {
		m.results.PushBack(result{})
	}
	m.lot.tasks.PushBack(t)
	m.s.added(&m.lot, 1)
}

// next waits for a result to yield. It reports false if it is time to draw an input, or if all is done.
func (m *call) next() (result, bool) {
	if m.s.s.BusyTime()-m.since > m.s.turn.slice {
		m.giveWay()
	}
	for {
		ready := m.ready()
		switch admits := (m.drawsFirst || !ready) && m.admits(); {
		case admits && m.reserve.Len() > 0:
			m.lot.tasks.merge([]task{m.reserve.PopFront()})
			m.s.added(&m.lot, 1)
		case admits, m.exhausted && m.yielded == m.drawn:
			return result{}, false
		case ready:
			r := m.results.PopFront()
			m.noteYielded(len(r.wire))
			return r, true
		default:
			m.wait()
		}
	}
}

func (m *call) ready() bool { return m.results.Len() > 0 && m.results.Ref(0).arrived }

// admits reports whether another task should join the stock: from the reserve, or else a new one.
func (m *call) admits() bool {
	if m.exhausted && m.reserve.Len() == 0 {
		return false
	}
	return m.lot.tasks.Len() < m.share*(1+m.wanting+m.s.thieves.waiting()) && m.hasRoom()
}

func (m *call) hasRoom() bool {
	admitted := m.outstanding() - m.reserve.Len()
	if m.order == AsDrawn && m.reserve.Len() > 0 { // the results after this one cannot make room
		admitted = int(m.reserve.Ref(0).index - m.yielded)
	}
	return m.window.hasRoom(admitted, m.unfinished()-m.reserve.Len(), m.ready())
}

// giveWay lets the PE hand out tasks and take in results. Drawing and yielding take turns, so that
// a slow one does not hold up the other.
func (m *call) giveWay() {
	m.drawsFirst = !m.drawsFirst
	m.makeDue()
	m.suspend(m.function().waits)
}

func (m *call) wait() {
	what := m.function().waits
	if !m.exhausted && !m.hasRoom() {
		what = m.function().waitsWhenFull
	}
	m.waiting = true
	m.drawsFirst = false
	m.suspend(what)
}

func (m *call) suspend(what string) {
	m.caller.MayWait(m.order.Name()) // the loop may have forbidden it
	m.caller.Wait(what)
	m.waiting = false
	m.since = m.s.s.BusyTime()
}

func (m *call) function() *function { return &m.s.funcs[m.lot.Func] }

// review follows a change that may let a waiting caller go on.
func (m *call) review() {
	if m.waiting && !m.due && (m.ready() || m.admits()) {
		m.makeDue()
	}
}

func (m *call) makeDue() {
	m.due = true
	m.s.due.PushBack(m)
	m.s.planTurn()
}

// wakeCallers leaves those that become due meanwhile for the next time.
func (s *Service) wakeCallers() {
	for n := s.due.Len(); n > 0 && !s.s.Node().Ended(); n-- {
		m := s.due.PopFront()
		m.due = false
		m.waiting = false
		m.caller.Wake(nil)
	}
}
