package balancing

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
	"github.com/charmgo-hpc/charmgo/internal/protocol/wave"
)

// A step is some waves down the tree of PEs and up again, one at a time:
//
//	poll    does any PE know better than the leader that all are in AtSync?
//	survey  each PE reads its meter, and the roots close their rounds
//	order   each PE sends its elements off, and hears that they arrived
//	finish  the elements resume; this one has no answer
//
// A periodic step has no poll or finish, and does not wait for its moves.

// step is a PE's part in the step that is under way.
type step struct {
	wave  uint16 // the label of the current one
	count *wave.Count[answer]

	// From the survey until the order:
	survey   survey
	movable  []*object.Chare
	portions []portion
	peer     *balance.Peer
}

// portion says how many of the surveyed sites came by way of a child.
type portion struct{ child, sites int }

type survey struct {
	Step   uint64
	Rounds []readiness // of the arrays whose elements wait; none in a periodic step
}

// answer is a subtree's answer to a wave.
type answer struct {
	From        int // the subtree's root, in a survey
	Count       int // of objections to a poll, or of moves
	Total, Peak float64
	Measured    []measured // for a central strategy; From's own first
}

func (a *answer) add(b answer) {
	a.Count += b.Count
	a.Total += b.Total
	a.Peak = max(a.Peak, b.Peak)
	a.Measured = append(a.Measured, b.Measured...)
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

// poll objects if the leader has missed an array, or a change in one. Either way, more news of
// that array is on its way to the leader.
func (s *Service) poll(known []readiness) {
	s.step.wave = labelPoll
	tellChildren(s, labelPoll, known)
	s.reviewAll()
	objections := 0
	for _, a := range s.arrays {
		if i, ok := findReadiness(known, a.ID); !ok || a.isRoot() && known[i] != a.told {
			objections++
		}
	}
	s.step.count.Add(answer{Count: objections})
}

func (s *Service) survey(v survey) {
	st := &s.step
	st.wave, st.survey, st.portions = labelSurvey, v, nil
	tellChildren(s, labelSurvey, v)
	for _, a := range s.arrays {
		if i, ok := findReadiness(v.Rounds, a.ID); ok && a.isRoot() {
			a.served = v.Rounds[i].Round + 1
			a.review()
		}
	}
	s.meter.next = v.Step + 1
	var r measured
	r, st.movable = s.meter.read(s.mayMove)
	own := answer{From: s.pe.ID(), Total: r.total(), Peak: r.total()}
	switch {
	case s.strategy.assign != nil:
		own.Measured = []measured{r}
	case s.strategy.distributed:
		st.peer = balance.NewPeer(s.pe.ID(), s.parent, s.children, r.Background, r.Loads, peerLink{s})
	}
	st.count.Add(own)
}

// mayMove reports whether the step may move ch's site. One that the program is moving goes where
// the program says. In a step of AtSync, only an element that waits in it moves, and only if it
// can at once, since what pins it may be waiting for the step to end.
func (s *Service) mayMove(ch *object.Chare) bool {
	rounds := s.step.survey.Rounds
	if ch.Leaving() {
		return false
	}
	if len(rounds) == 0 {
		return true
	}
	i, ok := findReadiness(rounds, ch.ID)
	return ok && s.syncedBefore(ch, rounds[i].Round+1) && ch.FreeToMove()
}

// order takes the PE for each site of this subtree, in the order surveyed.
func (s *Service) order(to []int) {
	rest := to[len(s.step.movable):]
	for _, p := range s.step.portions {
		tell(s, p.child, labelOrder, rest[:p.sites])
		rest = rest[p.sites:]
	}
	s.moveSites(to)
}

// moveSites is this PE's part of the order wave.
func (s *Service) moveSites(to []int) {
	st, moves := &s.step, 0
	st.wave = labelOrder
	for i, ch := range st.movable {
		if to[i] == s.pe.ID() || !s.mayMove(ch) {
			continue
		}
		moves++
		if len(st.survey.Rounds) > 0 {
			s.syncing.Of(ch).Mover = int32(s.pe.ID())
			st.count.Expect()
		}
		ch.MoveTo(to[i])
		ch.FollowUp()
	}
	st.movable, st.peer = nil, nil
	st.count.Add(answer{Count: moves})
}

// finish resumes the elements. The next step's waves may overtake it.
func (s *Service) finish(rounds []readiness) {
	tellChildren(s, labelFinish, rounds)
	for _, r := range rounds {
		mapx.Put(&s.over, r.ID, max(s.over[r.ID], r.Round+1))
		if c := s.pe.Collection(r.ID); c != nil {
			for _, ch := range c.Live() {
				s.resumeIfDue(ch)
			}
		}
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
