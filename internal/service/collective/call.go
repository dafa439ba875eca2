package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// call is one member's part in one collective.
type call struct {
	c *object.Context
	Scope
	reduction.Call
	op         *reducer.Op
	round      reduction.Round
	weight     reduce.Weight
	rank, size int // if the kind needs ranks

	// What the member gives and gets. The kind says which is used.
	wire   []byte // a small value to reduce, if it has been copied; and then the result
	vector *vector
	values values
	split  splitting

	guest   bool // so it has no round yet
	spanned bool
	served  bool  // an agent has done it
	leads   *team // whose agent it is to be
}

// begin starts the running method's call, and gives it its place in line. The caller fills it in, and then calls join and end.
func (s *Service) begin(c *object.Context, scope Scope, kind reduction.CallKind, op *reducer.Op) *call {
	c.MayWait(kind.String())
	ch := c.Chare()
	if op == nil || op.Err() != nil || ch.ID.Class() < ident.ClassArray {
		s.refuse(c, kind, op)
	}
	k := s.spareCalls.TakeOrNew()
	k.c, k.Scope = c, scope
	k.Call = reduction.Call{Kind: kind}
	k.op = op
	k.wire = k.wire[:0]
	k.weight = ch.Weight
	k.size = 0
	k.served = false
	k.guest = scope.Over.Array == 0 && ch.IsGuest()
	if scope.Over.Array != 0 {
		k.round = s.sections.TakeRound(ch, scope.Over, scope.Tag)
	} else if !k.guest {
		ch.TakeRound(scope.Tag, &k.round)
	}
	if kind.NeedsRanks() {
		k.rank, k.size = s.place(c, scope.Over, kind.String()) // which may wait
	}
	return k
}

func (s *Service) refuse(c *object.Context, kind reduction.CallKind, op *reducer.Op) {
	s.checkMember(c, kind.String())
	if op == nil {
		s.s.Abort(ident.ErrZero("Reducer"))
	}
	s.s.Abort(op.Err())
}

func (s *Service) checkParts(k *call, parts int) {
	if parts != k.size {
		s.refuseParts(k, parts)
	}
}

//go:noinline
func (s *Service) refuseParts(k *call, parts int) {
	s.s.Abortf("%v was given %d parts, but needs one for each of the %d members", k.Kind, parts, k.size)
}

func (s *Service) end(k *call) {
	k.c = nil
	if cap(k.wire) > keptBytes { // a team may still point at the call
		k.wire = nil
	}
	s.spareCalls.Keep(k, kept)
}

// needsPoll reports whether a standing team cannot do a call. The program's own reducers might not give every PE
// the same result, and their values have any size.
func needsPoll(c *reduction.Call, op *reducer.Op) bool {
	return !c.ByTeam && !op.IsBuiltin() && !op.Collects()
}

// join does a call. value is what a poll would reduce, and the result of that is valid until the next wait.
func (s *Service) join(k *call, value []byte) (result []byte) {
	if s.spans != nil && !k.spanned {
		return s.joinInSpan(k, value)
	}
	switch t := s.standingFor(k); {
	case k.guest:
		s.pollAsGuest(k, value)
	case t == nil:
		s.poll(k, value)
	case t.gather(k, value):
		result = t.lead(k)
		if k.served {
			return k.wire
		}
		return s.afterWait(k, result)
	}
	return s.afterWait(k, k.c.Wait(k.Kind.String()))
}

func (s *Service) joinInSpan(k *call, value []byte) (result []byte) {
	k.spanned = true
	s.spans.Span(k.c, k.Kind.String(), func() { result = s.join(k, value) })
	k.spanned = false
	return result
}

// afterWait returns the result of a call that has been woken with wire.
func (s *Service) afterWait(k *call, wire []byte) []byte {
	if t := k.leads; t != nil {
		k.leads = nil
		t.lead(k)
	}
	if k.served {
		return k.wire
	}
	return wire
}

// spec returns that of the call's contribution to a poll.
func (k *call) spec() reduction.Spec { return reduction.Spec{Op: k.op, To: k.Callback()} }

// stamp returns that of the call's letters. Its sign sums up what the members must agree on.
func (k *call) stamp() stamp {
	sign := k.op.ID() + k.Code()*0x9e3779b97f4a7c15 + uint64(k.Number)*0xc2b2ae3d27d4eb4f
	return stamp(k.round.N<<32 | sign>>32)
}
