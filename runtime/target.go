package runtime

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Target is where an active message goes. The zero Target is an empty team.
type Target struct {
	kind targetKind
	n    int
	team []int
}

type targetKind uint8

const (
	toTeam targetKind = iota
	toPE
	toNode
	toAll
)

// ToPE is one PE, which may be the sender.
func ToPE(pe int) Target { return Target{kind: toPE, n: pe} }

// ToNode is any one PE of a process: an idle one, if there is one when the
// message arrives.
func ToNode(node int) Target { return Target{kind: toNode, n: node} }

// ToTeam is each of the given PEs, once. The sender sends every copy itself.
func ToTeam(pes ...int) Target {
	return Target{team: slices.Compact(slices.Sorted(slices.Values(pes)))}
}

// ToAll is the team of every PE, the sender too. The message travels down a
// spanning tree.
func ToAll() Target { return Target{kind: toAll} }

func (t *Target) check(s *sched.PE) {
	what, limit, n := "PE", s.Node().NumPEs(), t.n
	if t.kind == toNode {
		what, limit = "node", s.Node().Config().Nodes
	} else if last := len(t.team) - 1; last >= 0 {
		n = t.team[0]
		if n >= 0 {
			n = t.team[last]
		}
	}
	if uint(n) >= uint(limit) {
		s.Abortf("%s %d is out of range: the job has %[1]ss 0 to %[3]d", what, n, limit-1)
	}
}

// count returns how many messages the sender has to send.
func (t *Target) count() int {
	if t.kind == toTeam {
		return len(t.team)
	}
	return 1
}

// reserve starts the ith of them.
func (t *Target) reserve(s *sched.PE, i int, h sched.Header, n int, priority int64) []byte {
	switch {
	case t.kind == toPE && priority == 0:
		return s.Reserve(t.n, h, n)
	case t.kind == toPE:
		return s.ReserveAt(t.n, h, n, priority)
	case t.kind == toNode:
		return s.ReserveAny(t.n, h, n, priority)
	case t.kind == toAll:
		return s.ReserveAll(h, n, priority)
	}
	return s.ReserveAt(t.team[i], h, n, priority)
}

func (t *Target) congested(s *sched.PE) bool {
	first, end := 0, s.Node().NumPEs()
	switch ppn := s.Node().Config().PPN; t.kind {
	case toPE:
		return s.Congested(t.n)
	case toTeam:
		return slices.ContainsFunc(t.team, s.Congested)
	case toNode:
		first, end = t.n*ppn, (t.n+1)*ppn
	}
	for pe := first; pe < end; pe++ {
		if s.Congested(pe) {
			return true
		}
	}
	return false
}
