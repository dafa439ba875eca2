package object

import (
	"math"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/balance"
)

// A step is some waves down the tree of PEs and up again, one at a time:
//
//	poll    does any PE know better than the leader that all are in AtSync?
//	survey  each PE reads its meter, and the roots close their rounds
//	order   each PE sends its elements off, and hears that they arrived
//	finish  the elements resume; this one has no answer
//
// A periodic step has no poll or finish, and does not wait for its moves.

// The labels of kindBalance.
const (
	onReadiness uint16 = iota
	onStir
	onPoll
	onSurvey
	onOrder
	onFinish
	onAnswer
	onArrived
	onPeer
)

const leaderPE = 0

func init() { handlers[kindBalance] = (*PE).onBalance }

// wave is a PE's part in the wave that is under way.
type wave struct {
	label   uint16
	missing int // answers, this PE's included, and arrivals
	sum     answer

	// From the survey until the order:
	step     survey
	sites    []*Chare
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
	From        int
	Count       int // of objections to a poll, or of moves
	Total, Peak float64
	Measured    []measured // for a central strategy
}

// tell sends one of the balancer's messages, which go ahead of the program's.
func tell[V any](pe *PE, to int, label uint16, v *V) {
	send(pe, envelope{to, kindBalance, label, math.MinInt64}, struct{}{}, pack(pe, v))
}

func (pe *PE) onBalance(label uint16, body []byte) {
	switch b := &pe.balancer; label {
	case onReadiness:
		b.lead.hear(unpack[readiness](pe, body))
	case onStir:
		b.meter.stir(unpack[uint64](pe, body))
	case onPoll:
		pe.poll(unpack[[]readiness](pe, body))
	case onSurvey:
		pe.survey(unpack[survey](pe, body))
	case onOrder:
		pe.order(unpack[[]int](pe, body))
	case onFinish:
		pe.finishStep(unpack[[]readiness](pe, body))
	case onAnswer:
		pe.addAnswer(unpack[answer](pe, body))
	case onArrived:
		pe.addAnswer(answer{})
	case onPeer:
		b.wave.peer.Receive(unpack[balance.Message](pe, body))
	}
}

func tellChildren[V any](pe *PE, label uint16, v *V) {
	for _, child := range pe.balancer.children {
		tell(pe, child, label, v)
	}
}

func (b *balancer) startWave(label uint16) {
	b.wave.label, b.wave.missing = label, 1+len(b.children)
}

func (pe *PE) addAnswer(a answer) {
	b, w := &pe.balancer, &pe.balancer.wave
	if len(a.Measured) > 0 && a.From != pe.id {
		n := 0
		for _, r := range a.Measured {
			n += len(r.Sites)
		}
		w.portions = append(w.portions, portion{a.From, n})
	}
	w.sum = answer{pe.id, w.sum.Count + a.Count, w.sum.Total + a.Total, max(w.sum.Peak, a.Peak), append(w.sum.Measured, a.Measured...)}
	if w.missing--; w.missing > 0 {
		return
	}
	sum := w.sum
	if w.sum = (answer{}); b.lead != nil {
		b.lead.answered(w.label, sum)
	} else {
		tell(pe, b.parent, onAnswer, &sum)
	}
}

// poll objects if the leader has missed an array, or a change in one. Either
// way, more news of that array is on its way to the leader.
func (pe *PE) poll(known []readiness) {
	pe.balancer.startWave(onPoll)
	tellChildren(pe, onPoll, &known)
	objections := 0
	for _, a := range pe.balancer.arrays {
		if a.root == pe.id {
			a.reviewSync()
		}
		if i, ok := findReadiness(known, a.ID); !ok || a.root == pe.id && known[i] != a.told {
			objections++
		}
	}
	pe.addAnswer(answer{Count: objections})
}

func (pe *PE) survey(s survey) {
	b, w := &pe.balancer, &pe.balancer.wave
	b.startWave(onSurvey)
	tellChildren(pe, onSurvey, &s)
	for _, r := range s.Rounds {
		if a := b.array(r.ID); a != nil && a.root == pe.id {
			a.served = r.Round + 1
			a.reviewSync()
		}
	}
	b.meter.next = s.Step + 1
	w.step, w.portions = s, w.portions[:0]
	var r measured
	r, w.sites = b.meter.read(w.step.mayMove)
	a := answer{From: pe.id, Total: r.total(), Peak: r.total()}
	switch {
	case b.strategy.assign != nil:
		a.Measured = []measured{r}
	case b.strategy.distributed:
		w.peer = balance.NewPeer(pe.id, b.parent, b.children, r.Background, r.Loads, peerLink{pe})
	}
	pe.addAnswer(a)
}

// mayMove reports whether the step may move ch and the elements bound to it.
// One that the program is moving goes where the program says. In a step of
// AtSync, only an element that waits in it moves, and only if it can at once,
// since what pins it may be waiting for the step to end.
func (s *survey) mayMove(ch *Chare) bool {
	if ch.flags&(moving|dying|ghost|gone) != 0 {
		return false
	}
	if len(s.Rounds) == 0 {
		return true
	}
	var room [4]*Chare
	i, ok := findReadiness(s.Rounds, ch.ID)
	return ok && ch.syncedBefore(s.Rounds[i].Round+1) &&
		!slices.ContainsFunc(ch.companions(room[:0]), func(ch *Chare) bool { return ch.pinned() || ch.flags&(unborn|dying) != 0 })
}

// order takes the PE for each site of this subtree, in the order surveyed.
func (pe *PE) order(to []int) {
	w := &pe.balancer.wave
	rest := to[len(w.sites):]
	for _, s := range w.portions {
		tell(pe, s.child, onOrder, new(rest[:s.sites]))
		rest = rest[s.sites:]
	}
	pe.moveSites(to)
}

// moveSites starts this PE's part of the order wave.
func (pe *PE) moveSites(to []int) {
	w, moves := &pe.balancer.wave, 0
	pe.balancer.startWave(onOrder)
	for i, ch := range w.sites {
		if to[i] == pe.id || !w.step.mayMove(ch) {
			continue
		}
		if moves++; len(w.step.Rounds) > 0 {
			ch.extra.Sync.sender = pe.id + 1
			w.missing++
		}
		ch.aim(to[i])
		pe.settle(ch)
	}
	w.sites, w.peer = nil, nil
	pe.addAnswer(answer{Count: moves})
}

// finishStep resumes the elements. The next step's waves may overtake it.
func (pe *PE) finishStep(rounds []readiness) {
	b := &pe.balancer
	tellChildren(pe, onFinish, &rounds)
	for _, r := range rounds {
		put(&b.over, r.ID, max(b.over[r.ID], r.Round+1))
		if c := pe.collection(r.ID); c != nil {
			for _, ch := range c.live {
				pe.resumeIfDue(ch)
			}
		}
	}
}

// peerLink joins the distributed strategy to its PE.
type peerLink struct{ pe *PE }

func (l peerLink) Send(to int, m balance.Message) { tell(l.pe, to, onPeer, &m) }

func (l peerLink) Decided(to []int, peak float64) {
	if lead := l.pe.balancer.lead; lead != nil {
		lead.peakAfter = peak
	}
	l.pe.moveSites(to)
}
