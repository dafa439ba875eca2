package object

import (
	"math"

	"github.com/charmgo-hpc/charmgo/internal/base/deque"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// A single chare starts as a seed on the PE that made it. A PE sprouts its
// newest seed when it has no message, so a tree of chares grows depth first.
//
// Work is stolen over lifelines: a PE that is running out tells a few others
// that it is hungry, once, and each gives it the older half of its seeds when it
// has some. An idle job sends nothing. Every PE starts hungry.
const (
	keptSeedBytes = 1 << 10 // a larger argument's memory is not reused
	allLifelines  = 16      // up to this many PEs, each has a lifeline to every other
	keptSeeds     = 1024
	seedBytes     = 128
	mostGiven     = 64
)

type seed struct {
	seedHeader
	entry *Entry
	arg   []byte
	taken bool // it has sprouted or left, and only keeps its place in the queue
}

// seedHeader starts a kindSeed.
type seedHeader struct {
	Ref
	At       location.Version // zero while it is at home
	Priority int64
	From     int32 // the lifeline that it came by, or AnyPE if it must sprout where it lands
	_        int32
}

type seeds struct {
	plain, urgent seedQueue     // without and with a priority
	ranked        map[Ref]*seed // the urgent ones that are not taken
	sprouting     *seed         // its init may be borrowing its argument
	spare         []*seed
	hungry        []int // PEs that wait for seeds from this one
	fed           []int // PEs that have given since this one asked
}

type seedQueue struct {
	deque.Deque[*seed]
	fresh int // those that are not taken
}

func (q *seeds) fresh() int { return q.plain.fresh + q.urgent.fresh }

func (q *seeds) queueOf(s *seed) *seedQueue {
	if s.Priority != 0 {
		return &q.urgent
	}
	return &q.plain
}

func init() {
	handlers[kindSeed] = (*PE).onSeed
	handlers[kindHunger] = func(pe *PE, _ uint16, body []byte) {
		pe.s.UncountReceived()
		thief, _ := open[int64](body)
		pe.seeds.hungry = append(pe.seeds.hungry, int(thief))
		pe.share(1)
	}
	handlers[kindSprout] = func(pe *PE, _ uint16, body []byte) {
		r, _ := open[Ref](body)
		if s := pe.seeds.ranked[r]; s != nil {
			pe.sprout(s)
		}
	}
}

func (q *seeds) start(pe *PE) {
	for step := 1; step < pe.pes; step++ {
		q.hungry = append(q.hungry, (pe.id+step)%pe.pes)
		if pe.pes > allLifelines {
			step += step - 1
		}
	}
}

// New makes a single chare, on a PE or at AnyPE.
func (c *Context) New(init *Entry, arg []byte, on int, priority int64) Ref {
	return c.pe.plant(c.pe.seeds.of(init, arg), on, priority)
}

// plant names a new seed, and sows it here or sends it on.
func (pe *PE) plant(s *seed, on int, priority int64) Ref {
	key, slot := pe.singles.slots.add()
	if slot == nil {
		pe.s.Abortf("a PE can be the maker of at most %d living single chares", placeMask)
	}
	r := Ref{pe.singles.id, key}
	if s.Ref, s.At, s.Priority = r, (location.Version{}), priority; on != AnyPE {
		pe.guesses.Put(r, on)
		pe.ship(s, on, AnyPE)
		pe.seeds.recycle(s)
		return r
	}
	slot.seed = s
	if pe.sow(s); len(pe.seeds.hungry) > 0 {
		pe.share(0)
	}
	return r
}

// get returns a seed with room for seedBytes.
func (q *seeds) get() (s *seed) {
	last := len(q.spare) - 1
	if last < 0 {
		return &seed{arg: make([]byte, 0, seedBytes)}
	}
	s, q.spare = q.spare[last], q.spare[:last]
	s.taken = false
	return s
}

func (q *seeds) of(init *Entry, arg []byte) *seed {
	s := q.get()
	s.entry, s.arg = init, append(s.arg[:0], arg...)
	return s
}

func (q *seeds) recycle(s *seed) {
	if len(q.spare) < keptSeeds && cap(s.arg) <= keptSeedBytes && s != q.sprouting {
		q.spare = append(q.spare, s)
	}
}

func (pe *PE) sow(s *seed) {
	q, queue := &pe.seeds, pe.seeds.queueOf(s)
	if n := queue.Len(); n > 2*queue.fresh+64 {
		for range n {
			if old := queue.PopFront(); old.taken {
				q.recycle(old)
			} else {
				queue.PushBack(old)
			}
		}
	}
	queue.PushBack(s)
	if queue.fresh++; s.Priority != 0 { // its turn comes as a message
		put(&q.ranked, s.Ref, s)
		send(pe, envelope{to: pe.id, kind: kindSprout, priority: s.Priority}, s.Ref)
	}
}

func (q *seeds) take(s *seed) {
	s.taken = true
	if q.queueOf(s).fresh--; s.Priority != 0 {
		delete(q.ranked, s.Ref)
	}
}

// sproutOne sprouts the newest seed without a priority, if there is one.
func (pe *PE) sproutOne() bool {
	for q := &pe.seeds; q.plain.Len() > 0; {
		s := q.plain.PopBack()
		fresh := !s.taken
		if fresh {
			pe.sprout(s)
		}
		if q.recycle(s); fresh {
			return true
		}
	}
	return false
}

func (pe *PE) sprout(s *seed) {
	q := &pe.seeds
	if q.take(s); q.fresh() == 0 {
		pe.askForSeeds() // ahead of need, to hide the round trip
	}
	q.sprouting = s
	pe.bearSingle(&s.seedHeader, s.entry, s.arg)
	q.sprouting = nil
}

func (pe *PE) bearSingle(h *seedHeader, init *Entry, arg []byte) {
	s := &pe.singles
	var ch *Chare
	if last := len(s.spare) - 1; last >= 0 {
		ch, s.spare = s.spare[last], s.spare[:last]
	} else {
		ch = new(Chare)
	}
	ch.Ref, ch.flags = h.Ref, unborn
	pe.placeSingle(ch, init.Type)
	switch {
	case h.At.Life == 0:
	case h.ID == s.id:
		pe.singleReturned(h.Ref)
	default:
		h.At.Moves++
		ch.more().at = h.At
		pe.reportSeen(h.Ref, h.At)
	}
	if pe.initialize(ch, init, arg); ch.flags != 0 || ch.held != nil {
		pe.settle(ch)
	}
}

// share gives seeds to hungry PEs, and keeps at least keep.
func (pe *PE) share(keep int) {
	q := &pe.seeds
	for len(q.hungry) > 0 && q.fresh() > keep {
		thief := q.hungry[0]
		q.hungry = append(q.hungry[:0], q.hungry[1:]...)
		from := pe.id
		for n := min(max(q.fresh()/2, 1), mostGiven); n > 0; {
			queue := &q.plain
			if queue.fresh == 0 {
				queue = &q.urgent
			}
			s := queue.PopFront()
			if !s.taken {
				q.take(s)
				pe.ship(s, thief, from)
				from, n = noLifeline, n-1
			}
			q.recycle(s)
		}
		pe.s.Flush()
	}
}

// noLifeline marks all but the first of the seeds given at once.
const noLifeline = -2

func (pe *PE) ship(s *seed, to, from int) {
	if s.At.Life == 0 {
		s.At = pe.newLife()
		pe.singleLeft(s.Ref, s.At)
		pe.singles.slots.get(s.Key).seed = nil
	}
	s.From = int32(from)
	send(pe, envelope{to, kindSeed, s.entry.index, s.Priority}, s.seedHeader, s.arg)
}

func (pe *PE) onSeed(label uint16, body []byte) {
	h, arg := open[seedHeader](body)
	init := pe.program.entries[label]
	if h.From == AnyPE {
		pe.bearSingle(&h, init, arg)
		return
	}
	if h.From != noLifeline {
		pe.seeds.fed = append(pe.seeds.fed, int(h.From))
	}
	s := pe.seeds.of(init, arg)
	s.seedHeader = h
	pe.sow(s)
	pe.share(1)
}

func (pe *PE) askForSeeds() {
	q := &pe.seeds
	for _, victim := range q.fed {
		send(pe, envelope{to: victim, kind: kindHunger, priority: math.MinInt64}, int64(pe.id))
		pe.s.UncountSent()
	}
	q.fed = q.fed[:0]
}
