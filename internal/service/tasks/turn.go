package tasks

import (
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

const (
	// A slice is how long tasks, or a caller, keep the PE from its messages. Each ends with a send.
	leastSlice, mostSlice = 250 * time.Microsecond, 2 * time.Millisecond
	sendsPerSlice         = 256

	// shortestTurn is worth a poll of the network.
	shortestTurn = 20 * time.Microsecond

	// Beside urgent messages, tasks run in one of so many turns. The scheduler gives a turn after 8
	// such messages, so they rank as chares from New do.
	turnsWhenOutranked = 32
)

// turn is a message that the PE sends itself. In one it wakes callers, gives tasks away, and runs some.
type turn struct {
	planned bool
	enqueue sched.Func
	began   time.Duration
	slice   time.Duration

	outranked int  // turns in a row
	owesRun   bool // callers took all of the last one
	mustFlush bool // another PE waits for what is in an outbox

	host    *object.Chare
	running *lot                       // for the thread that is about to start
	runs    uint64                     // changes when a run's thread waits
	roots   map[*object.Context]callID // of the tasks that have begun
}

// fitSlice returns one beside which the dearest send to a donor costs little.
func (s *Service) fitSlice() time.Duration {
	cfg, slice := s.s.Node().Config(), leastSlice
	for _, donor := range s.hunger.donors {
		if s.s.Remote(donor) {
			slice = max(slice, sendsPerSlice*cfg.Network.SendCost(donor/cfg.PPN))
		}
	}
	return min(slice, mostSlice)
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
	s.turn.began = s.s.BusyTime()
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
	if !t.owesRun && s.s.BusyTime()-t.began > t.slice {
		t.owesRun = true
		return false
	}
	t.outranked = 0
	t.owesRun = false
	return true
}

// run starts a thread on one lot, and reports whether the turn goes on when that ends or waits.
func (s *Service) run() bool {
	t, l := &s.turn, s.stock.nextToRun()
	if t.host == nil {
		t.host = s.pe.NewHost("task")
	}
	t.running = l
	s.within(l, func() { t.host.Invoke(s.funcs[l.Func].entry, nil) })
	t.running = nil
	t.runs++
	if s.overflows(l) {
		s.giveBack(l)
	}
	if l.own != nil {
		l.own.review()
	} else {
		s.wantIfLow(l)
	}
	helped := l.own != nil && l.tasks.Len() == 0 && l.own.elsewhere() > 0 // its helpers should share the next draw
	return !helped && s.s.BusyTime()-t.began < shortestTurn
}

// runTasks is the thread of a run. It ends after a task that has waited, since another has then
// taken over.
func (s *Service) runTasks(c *object.Context) {
	t := &s.turn
	l, run := t.running, t.runs
	f := &s.funcs[l.Func]
	mapx.Put(&t.roots, c, l.Root)
	began := s.s.BusyTime()
	for range l.runLength() {
		next := l.tasks.PopFront()
		l.ran++
		s.removed(l, 1)
		wire, failed := f.run(c, next.input)
		now := s.s.BusyTime()
		l.produced += int64(len(wire))
		s.sendResult(l.Call, next, now-began, wire, failed)
		if t.runs != run || now-t.began > t.slice || l.tasks.Len() == 0 || s.overflows(l) {
			break
		}
		began = now
	}
	delete(t.roots, c)
}

// runLength is short at first, so that early results are not held up by a long task. It leaves most
// of the lot, so that a request for tasks is heard in time.
func (l *lot) runLength() int { return max(min(l.ran, l.tasks.Len()/4), 1) }
