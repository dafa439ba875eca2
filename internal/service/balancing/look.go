package balancing

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
)

// Without +LBPeriod, the leader looks at the arrays that iterate, once in each window that
// [balance.Advisor] sets. No element waits for a look, or for the step that may follow it.
//
//	pace    how many iterations has each array run? If less than one, the window goes on
//	weigh   each PE reads its meter, and answers with only its sum
//	gather  the loads themselves, if a step is due. Its order follows
//
// A window cuts through iterations, and the elements on a light PE may run more of them. So an
// element's load is the time of one of its iterations, times the number that its array has run.

// longestWindow is how long a look waits for all arrays to have run an iteration, if one has.
const longestWindow = time.Second

// pace is what the elements of one array have done since the last reading.
type pace struct {
	Elements, Iterations int
	Known                int     // the elements for which the time of an iteration is
	Each, Seconds        float64 // the sums of those times, and of those times their iterations
}

func (p pace) plus(q pace) pace {
	return pace{p.Elements + q.Elements, p.Iterations + q.Iterations, p.Known + q.Known, p.Each + q.Each, p.Seconds + q.Seconds}
}

// loadOf returns the load of an element. One that has yet to end an iteration is taken to be average.
func (p pace) loadOf(each float64, known bool) float64 {
	if p.Each == 0 {
		return 0
	}
	if !known {
		each = max(each, p.Each/float64(p.Known))
	}
	return each * (p.Seconds / p.Each)
}

// weighing asks for the loads of the arrays that iterate.
type weighing struct {
	Paces    map[ident.ID]pace
	LastMean float64 // of the look before, or 0 if elements have been moved since
}

// looking is the leader's part in looks.
type looking struct {
	advisor   balance.Advisor
	serial    uint64        // of the last pace
	since     time.Duration // the start of the window
	open      bool          // a pace has found the window too short
	cost      time.Duration // of the last pace
	lastMean  float64
	moved     bool // the last look led to moves
	deciding  time.Duration
	lateMoves int // that no report has counted
}

// iterations returns how many a window must have. Elements move as the first one after a step ends.
func (k *looking) iterations() int {
	if k.moved {
		return 2
	}
	return 1
}

// wait returns the time until the next pace.
func (k *looking) wait(now time.Duration) time.Duration {
	if k.open {
		return max(k.advisor.Window(), (now-k.since)/8)
	}
	k.since = now
	return k.advisor.Window()
}

func (s *Service) pace(serial uint64) {
	s.step.wave = labelPace
	tellChildren(s, labelPace, serial)
	m, began := &s.meter, s.pe.Sched().Now()
	m.next = serial + 1
	own := answer{Count: s.delays.moves, Packed: m.packed, Packing: m.packing}
	s.delays.moves, m.packed, m.packing = 0, 0, 0
	for _, c := range m.occupied.items {
		if p := s.paceOf(c); p.Elements > 0 {
			mapx.Put(&own.Paces, c.ID, p)
		}
	}
	own.Took = s.pe.Sched().Now() - began
	s.step.count.Add(own)
}

func (s *Service) paceOf(c *object.Collection) (p pace) {
	if !c.Balanced {
		return p
	}
	for _, ch := range c.Live() {
		t := s.tallies.Of(ch)
		if t == nil || t.Ended {
			continue
		}
		p.Elements++
		p.Iterations += t.Iterations
		if each, known := t.believed(ch.Load); known {
			p.Known++
			p.Each += each
			p.Seconds += each * float64(t.Iterations)
		}
	}
	return p
}

func (l *leader) paced(a answer) {
	k, measured := &l.looking, 0
	k.cost = a.Took
	k.advisor.NoteMoves(a.Packed, a.Packing)
	if l.unreported != nil {
		l.unreported.Moved += a.Count
	} else {
		k.lateMoves += a.Count
	}
	for _, p := range a.Paces {
		if p.Iterations >= p.Elements*k.iterations() {
			measured++
		}
	}
	k.open = measured < len(a.Paces) && (measured == 0 || l.began-k.since < longestWindow)
	switch {
	case len(a.Paces) == 0:
		l.reportLate(0)
		l.end()
	case k.open:
		l.end()
	default:
		l.s.weigh(weighing{a.Paces, k.lastMean})
	}
}

func (s *Service) weigh(w weighing) {
	st, began := &s.step, s.pe.Sched().Now()
	st.wave, st.survey = labelWeigh, survey{Looked: true}
	tellChildren(s, labelWeigh, w)
	var arrays []*array
	for id := range mapx.Sorted(w.Paces) {
		if a := s.arrays[id]; a != nil {
			arrays = append(arrays, a)
		}
	}
	st.measured = s.meter.read(s.meter.scopeOf(arrays), s.iteratingRepresentative, func(ch *object.Chare) float64 {
		return s.takeIterations(ch, w.Paces[ch.ID])
	})
	total := st.measured.total()
	own := answer{Total: total, Peak: total}
	if w.LastMean > 0 && balance.Over(st.lastTotal, w.LastMean) {
		own.Lasting = total
	}
	if st.relieved {
		own.Relieved = total
	}
	st.lastTotal = total
	own.Took = s.pe.Sched().Now() - began
	st.count.Add(own)
}

// iteratingRepresentative is representative for a look. A site that waits may still move, at the end
// of its iteration, unless it has ended none in the whole window.
func (s *Service) iteratingRepresentative(site []*object.Chare) *object.Chare {
	i := slices.IndexFunc(site, s.takesPart)
	if i < 0 || s.tallies.Of(site[i]).Iterations == 0 && !site[i].FreeToMove() {
		return nil
	}
	return site[i]
}

// takeIterations is takeLoad for a look. An iteration that is under way counts in the next window.
func (s *Service) takeIterations(ch *object.Chare, p pace) float64 {
	t := s.tallies.Of(ch)
	if t == nil {
		return s.takeLoad(ch)
	}
	if t.Ended {
		s.takeLoad(ch)
		s.tallies.Take(ch)
		return 0
	}
	load := p.loadOf(t.believed(ch.Load))
	each, known := t.each(ch.Load)
	if !isSet(ch.Load) {
		ch.Load = max(ch.Load-t.Settled, 0)
	}
	*t = tally{}
	if known {
		t.Each = each
	}
	return load
}

func (l *leader) weighed(a answer) {
	k, s := &l.looking, l.s
	l.reportLate(balance.Imbalance(a.Peak, a.Total, s.pe.NumPEs()))
	k.lastMean, k.moved = a.Total/float64(s.pe.NumPEs()), false
	due := k.advisor.Due(balance.Look{
		Window: l.began - k.since, Cost: k.cost + a.Took, Peak: a.Peak, Mean: k.lastMean, Lasting: a.Lasting, Relieved: a.Relieved,
	})
	if !due && !s.strategy.restless {
		l.end()
		return
	}
	l.step = survey{Step: l.step.Step + 1, Looked: true}
	s.gather(l.step.Step)
}

func (s *Service) gather(step uint64) {
	s.step.wave, s.step.portions = labelGather, nil
	tellChildren(s, labelGather, step)
	var own answer
	if s.leader != nil {
		own.Count = s.leader.looking.lateMoves
		s.leader.looking.lateMoves = 0
	}
	s.offer(own)
}

// stepped is told of the end of a step that a look has called for.
func (k *looking) stepped(busiest int, thrifty bool) {
	k.advisor.Stepped(k.deciding, busiest, thrifty)
	if busiest > 0 {
		k.lastMean, k.moved = 0, true
	}
}
