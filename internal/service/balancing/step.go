package balancing

import (
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/protocol/wave"
)

// A step is some waves down the tree of PEs and up again, one at a time:
//
//	poll    does any PE know better than the leader that all are in AtSync?
//	survey  each PE reads its meter, and the roots close their rounds
//	order   each PE sends its elements off, and hears that they arrived
//	recount where is the load now? Only for a report, and if some element stayed
//	finish  the elements resume; this one has no answer
//
// A periodic step has no poll or finish, and does not wait for its moves.

// step is a PE's part in the step that is under way.
type step struct {
	wave  uint16 // the label of the current one
	count *wave.Count[answer]

	// From the survey until the order:
	survey   survey
	measured measured
	portions []portion
	peer     *balance.Peer

	shares    []share // of the surveyed load, from the order on
	lastTotal float64 // the PE's load at the last look
	relieved  bool    // the last step that a look called for took load from it
}

// portion says how many of the surveyed sites came by way of a child.
type portion struct{ child, sites int }

type survey struct {
	Step   uint64
	Rounds []readiness // of the arrays whose elements wait; none in a periodic step
	Looked bool        // the step is for the elements that iterate
}

// answer is a subtree's answer to a wave.
type answer struct {
	From        int // the subtree's root, in a survey
	Count       int // of objections to a poll, of late moves in a survey or a pace, or of moves
	Stayed      int // the sites that did not follow their order at once
	Busiest     int // the most sites that one PE was ordered to send
	Total, Peak float64
	Measured    []measured // for a central strategy; From's own first
	Shares      []share

	// In a look:
	Paces             map[ident.ID]pace
	Lasting, Relieved float64       // see balance.Look
	Took              time.Duration // the longest that a PE spent on the wave
	Packed            int           // the sites that have moved
	Packing           float64       // the seconds that it took to send them
}

func (a *answer) add(b answer) {
	a.Count += b.Count
	a.Stayed += b.Stayed
	a.Total += b.Total
	a.Peak = max(a.Peak, b.Peak)
	a.Measured = append(a.Measured, b.Measured...)
	a.Shares = append(a.Shares, b.Shares...)
	a.Busiest = max(a.Busiest, b.Busiest)
	for id, p := range b.Paces {
		mapx.Put(&a.Paces, id, a.Paces[id].plus(p))
	}
	a.Lasting = max(a.Lasting, b.Lasting)
	a.Relieved = max(a.Relieved, b.Relieved)
	a.Took = max(a.Took, b.Took)
	a.Packed += b.Packed
	a.Packing += b.Packing
}

func (s *Service) childAnswered(a answer) {
	if len(a.Measured) > 0 {
		p := portion{child: a.From}
		for _, r := range a.Measured {
			p.sites += len(r.Sites)
		}
		s.step.portions = append(s.step.portions, p)
	}
	s.step.count.Add(a)
}

func (s *Service) survey(v survey) {
	st := &s.step
	st.wave, st.survey, st.portions = labelSurvey, v, nil
	tellChildren(s, labelSurvey, v)
	var arrays []*array
	for _, r := range v.Rounds {
		if a := s.arrays[r.ID]; a != nil {
			a.served = r.Round + 1
			a.review()
			arrays = append(arrays, a)
		}
	}
	if s.meter.period == 0 {
		st.measured = s.meter.read(s.meter.scopeOf(arrays), s.representative, s.takeLoad)
		s.offer(answer{})
		return
	}
	// Any array may take part in the next step, so every step starts all loads afresh.
	s.meter.next = v.Step + 1
	before := s.delays
	s.delays = delays{}
	st.measured = s.meter.read(nil, func(site []*object.Chare) *object.Chare {
		if s.delays.carryOver(&before, site[0]) {
			return nil
		}
		return s.representative(site)
	}, s.takeLoad)
	s.offer(answer{Count: before.moves})
}

// offer gives the strategy what this PE has measured.
func (s *Service) offer(own answer) {
	st := &s.step
	own.From, own.Total, own.Peak = s.pe.ID(), st.measured.total(), st.measured.total()
	switch {
	case s.strategy.assign != nil:
		own.Measured = []measured{st.measured}
	case s.strategy.distributed:
		st.peer = balance.NewPeer(s.pe.ID(), s.parent, s.children, st.measured.Background, st.measured.Loads, peerLink{s})
	}
	st.count.Add(own)
}

// representative returns the element that stands for a site, or nil if the step may not move that.
func (s *Service) representative(site []*object.Chare) *object.Chare {
	i := slices.IndexFunc(site, s.takesPart)
	if i < 0 || !s.mayMove(site[i]) {
		return nil
	}
	return site[i]
}

// takesPart reports whether the step is for ch. One that the program is moving goes where the program
// says, and a step of AtSync is only for those that wait in it.
func (s *Service) takesPart(ch *object.Chare) bool {
	rounds := s.step.survey.Rounds
	if !ch.Collection().Balanced || ch.Leaving() {
		return false
	}
	if t := s.tallies.Of(ch); s.step.survey.Looked {
		return t != nil && !t.Ended
	}
	if len(rounds) == 0 {
		return true
	}
	i, ok := findReadiness(rounds, ch.ID)
	return ok && s.syncedBefore(ch, rounds[i].Round+1)
}

// mayMove reports whether the step may move ch's site. A step of AtSync may only if the site can go
// at once, since what pins it may be waiting for the step to end.
func (s *Service) mayMove(ch *object.Chare) bool {
	return s.takesPart(ch) && (len(s.step.survey.Rounds) == 0 || ch.FreeToMove())
}

// order takes the PE for each site of this subtree, in the order surveyed.
func (s *Service) order(to []int) {
	rest := to[len(s.step.measured.Sites):]
	for _, p := range s.step.portions {
		tell(s, p.child, labelOrder, rest[:p.sites])
		rest = rest[p.sites:]
	}
	s.moveSites(to)
}

// moveSites is this PE's part of the order wave.
func (s *Service) moveSites(to []int) {
	st := &s.step
	st.wave = labelOrder
	var own answer
	loads := map[int]float64{s.pe.ID(): st.measured.Background}
	if s.meter.started {
		s.meter.charge()
	}
	for i, site := range st.measured.Sites {
		at := s.pe.ID()
		switch {
		case to[i] == at:
		case s.move(s.find(site), to[i]):
			own.Count++
			at = to[i]
		default:
			own.Stayed++
		}
		loads[at] += st.measured.Loads[i]
	}
	st.shares = nil
	for pe, load := range mapx.Sorted(loads) {
		st.shares = append(st.shares, share{pe, load})
	}
	st.measured, st.peer = measured{}, nil
	own.Busiest = own.Count + own.Stayed
	if st.survey.Looked {
		st.relieved = own.Busiest > 0
	}
	st.count.Add(own)
}

// find returns an element of a Balanced array if it is still on this PE, or nil.
func (s *Service) find(r ident.Ref) *object.Chare {
	if a := s.arrays[r.ID]; a != nil {
		return a.Find(r.Key)
	}
	return nil
}

// move sends ch's site off, and reports whether it will have left when the step ends.
func (s *Service) move(ch *object.Chare, to int) bool {
	if ch == nil || !s.mayMove(ch) {
		return false
	}
	awaited := len(s.step.survey.Rounds) > 0
	if awaited {
		s.syncing.Of(ch).Mover = int32(s.pe.ID())
		s.step.count.Expect()
	}
	ch.MoveTo(to)
	if ch.FreeToMove() {
		ch.FollowUp()
	}
	if awaited || ch.Gone() {
		return true
	}
	mapx.Put(&s.delays.ordered, siteOf(ch), to)
	return false
}

// finish resumes the elements. The next step's waves may overtake it.
func (s *Service) finish(rounds []readiness) {
	tellChildren(s, labelFinish, rounds)
	for _, r := range rounds {
		s.withArray(r.ID, func(a *array) {
			a.over = max(a.over, r.Round+1)
			for _, ch := range a.Live() {
				s.resumeIfDue(ch)
			}
		})
	}
}

// peerLink joins the distributed strategy to its PE.
type peerLink struct{ s *Service }

func (l peerLink) Send(to int, m balance.Message) { tell(l.s, to, labelPeer, m) }

func (l peerLink) Decided(to []int, peak float64) {
	if l.s.leader != nil {
		l.s.leader.peakAfter = peak
	}
	l.s.moveSites(to)
}
