package tasks

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// runsPerFamily is how many runs in a row go to one family while another waits.
const runsPerFamily = 16

// stock is the tasks on a PE that have not begun.
type stock struct {
	tasks    int
	families []*family // the last one runs next
	byRoot   map[callID]*family
	foreign  map[callID]*lot // those of other PEs' calls
	runs     int             // since the families last rotated
}

// family is the lots of an outermost call, and of all that are nested in it. The newest runs first, so
// a recursion goes depth first. The oldest is given first, as it is likely to hold the most work.
type family struct {
	root callID
	lots []*lot
}

// lot is one call's tasks in the stock. It is in a family, and has a token, while it has any.
type lot struct {
	lotHeader
	own    *call // nil on a helper
	tasks  queue
	family *family
	token  sched.Token

	ran      int   // tasks
	lowMark  int   // a helper wants more when it is down to so many; 0 once it has said so
	produced int64 // bytes of results, since it last got tasks
}

// lotHeader says what some tasks belong to.
type lotHeader struct {
	Call, Root callID
	Func       int64
}

// added follows the addition of n tasks to a lot, in the scope of their Finish.
func (s *Service) added(l *lot, n int) {
	if l.family == nil {
		l.token = s.s.NewToken()
		s.stock.list(l)
	}
	l.produced = 0
	s.stock.tasks += n
	s.sayFed()
	s.planTurn()
}

// removed follows the removal of n tasks from a lot.
func (s *Service) removed(l *lot, n int) {
	s.stock.tasks -= n
	if l.tasks.Len() == 0 && l.family != nil {
		s.stock.unlist(l)
		s.s.Retire(l.token)
	}
}

func (s *Service) discard(l *lot) {
	n := l.tasks.Len()
	l.tasks = queue{}
	s.removed(l, n)
}

// within calls f in the scope of a lot's Finish.
func (s *Service) within(l *lot, f func()) {
	outer := s.s.Swap(l.token)
	l.token = s.s.NewToken()
	f()
	s.s.Resume(outer)
}

func (st *stock) list(l *lot) {
	f := st.byRoot[l.Root]
	if f == nil {
		f = &family{root: l.Root}
		mapx.Put(&st.byRoot, l.Root, f)
		st.families = append(st.families, f)
	}
	f.lots = append(f.lots, l)
	l.family = f
	if l.own == nil {
		mapx.Put(&st.foreign, l.Call, l)
	}
}

func (st *stock) unlist(l *lot) {
	f := l.family
	l.family = nil
	f.lots = without(f.lots, l)
	if len(f.lots) == 0 {
		delete(st.byRoot, f.root)
		st.families = without(st.families, f)
	}
	if l.own == nil {
		delete(st.foreign, l.Call)
	}
}

// without removes an item, at no cost if it is the first or the last.
func without[T any](list []*T, item *T) []*T {
	at := len(list) - 1
	switch item {
	case list[at]:
	case list[0]:
		list[0] = nil
		return list[1:]
	default:
		at = slices.Index(list, item)
	}
	return slices.Delete(list, at, at+1)
}

// nextToRun lets the families take turns, so that an endless call starves no other.
func (st *stock) nextToRun() *lot {
	st.runs++
	if st.runs > runsPerFamily {
		st.runs = 0
		first := st.families[0]
		st.families = append(without(st.families, first), first)
	}
	lots := st.families[len(st.families)-1].lots
	return lots[len(lots)-1]
}

func (st *stock) nextToGive() *lot { return st.families[0].lots[0] }

// surplus returns how many tasks the PE can spare. It keeps one, unless that task's caller has
// more to do here.
func (st *stock) surplus() int {
	if st.tasks == 0 {
		return 0
	}
	if m := st.nextToGive().own; m != nil && !m.waiting {
		return st.tasks
	}
	return st.tasks - 1
}
