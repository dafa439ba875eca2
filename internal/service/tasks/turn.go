package tasks

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	// slice is how long tasks, or a caller, keep the PE from its messages.
	slice = 250 * time.Microsecond

	// Beside urgent messages, tasks run in one of so many turns. The scheduler gives a turn after 8
	// such messages, so they rank as chares from New do.
	turnsWhenOutranked = 32
)

// turn is a message that the PE sends itself. In one it wakes callers, gives tasks away, and runs some.
type turn struct {
	planned bool
	enqueue sched.Func
	ends    time.Duration

	outranked int  // turns in a row
	owesRun   bool // callers took all of the last one
	mustFlush bool // another PE waits for what is in an outbox

	host    *object.Chare
	running *lot                       // for the thread that is about to start
	runs    uint64                     // changes when a run's thread waits
	roots   map[*object.Context]callID // of the tasks that have begun
}

// planTurn has the PE poll first, so that the turn comes after the requests that have arrived. The
// task that it starts may be long.
func (s *Service) planTurn() {
	if !s.turn.planned {
		s.turn.planned = true
		s.s.Attend()
		s.s.Defer(s.turn.enqueue)
	}
}

func (s *Service) onTurn(message.Message) {
	s.turn.ends = s.s.BusyTime() + slice
	for again := true; again; {
		s.wakeCallers()
		s.feedHelpers()
		s.offer()
		s.flush()
		again = s.mayRun() && s.run()
	}
	s.flush()
	s.turn.planned = false
	if s.due.Len() > 0 || s.hasWork() {
		s.planTurn()
	}
}

func (s *Service) flush() {
	if s.turn.mustFlush {
		s.turn.mustFlush = false
		s.s.Flush()
	}
}

// hasWork is false while an offer is open: once in a task, the PE could not hear the answer.
func (s *Service) hasWork() bool { return s.stock.tasks > 0 && s.thieves.count[offered] == 0 }

func (s *Service) mayRun() bool {
	t := &s.turn
	if !s.hasWork() || s.s.Node().Ended() {
		return false
	}
	if s.s.Outranked(0) {
		t.outranked++
		if t.outranked < turnsWhenOutranked {
			return false
		}
	}
	if !t.owesRun && s.s.BusyTime() > t.ends {
		t.owesRun = true
		return false
	}
	t.outranked = 0
	t.owesRun = false
	return true
}

// run starts a thread on one lot, and reports whether the turn has time left when that ends or waits.
func (s *Service) run() bool {
	t, l := &s.turn, s.stock.nextToRun()
	if t.host == nil {
		t.host = s.pe.NewHost("task")
	}
	t.running = l
	s.within(l, func() { t.host.Invoke(s.funcs[l.Func].entry, nil) })
	t.running = nil
	t.runs++
	if l.produced > mostBytes/(2*s.pe.NumPEs()) && l.tasks.Len() > firstShare {
		s.giveBack(l)
	}
	if l.own != nil {
		l.own.review()
	} else {
		s.wantIfLow(l)
	}
	return s.s.BusyTime() < t.ends
}

// runTasks is the thread of a run. It ends after a task that has waited, since another has then
// taken over. A lot's first runs are short, so that their results are not held up by a long task.
func (s *Service) runTasks(c *object.Context) {
	t := &s.turn
	l, run := t.running, t.runs
	f, most := &s.funcs[l.Func], max(l.ran, 1)
	mapx.Put(&t.roots, c, l.Root)
	began := s.s.BusyTime()
	for range most {
		next := l.tasks.PopFront()
		l.ran++
		s.removed(l, 1)
		wire, failed := f.run(c, next.input)
		now := s.s.BusyTime()
		l.produced += len(wire)
		s.sendResult(l.Call, next, now-began, wire, failed)
		if t.runs != run || now > t.ends || l.tasks.Len() == 0 {
			break
		}
		began = now
	}
	delete(t.roots, c)
}
