package collective

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mix"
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
	spec       reduction.Spec
	round      reduction.Round
	weight     reduce.Weight
	rank, size int // if the kind needs ranks

	// What the member gives and gets. The kind says which is used.
	wire   []byte // a small value to reduce, and then the result
	vector *vector
	values values
	parts  int // how many of those there are, if that must be the size
	split  splitting

	spanned bool
	served  bool  // an agent has done it
	leads   *team // whose agent it is to be
}

// begin starts the running method's call. The caller fills it in, and then calls join and end.
func (s *Service) begin(c *object.Context, scope Scope, kind reduction.CallKind, op *reducer.Op) *call {
	c.MayWait(kind.String())
	s.checkMember(c, kind.String())
	if op == nil {
		s.s.Abort(ident.ErrZero("Reducer"))
	}
	s.pe.Port().Must(op.Err())
	k := s.spareCalls.TakeOrNew()
	k.c, k.Scope, k.Call, k.spec.Op = c, scope, reduction.Call{Kind: kind}, op
	k.wire = k.wire[:0]
	k.size = 0
	k.served = false
	return k
}

func (s *Service) end(k *call) {
	k.c = nil
	if cap(k.wire) <= keptBytes {
		s.spareCalls.Keep(k, kept)
	}
}

// isReducedByPoll reports whether a poll gives the result, so that no agent is needed.
func isReducedByPoll(c reduction.Call) bool { return c.Kind <= reduction.AllreduceInto && !c.Large }

// needsPoll reports whether a standing team cannot do a call. The program's own reducers might not give every PE
// the same result, and their values have any size.
func needsPoll(c reduction.Call, op *reducer.Op) bool {
	return isReducedByPoll(c) && !op.IsBuiltin() && !op.Collects()
}

// join does a call. value is what a poll would reduce, and the result of that is valid until the next wait.
func (s *Service) join(k *call, value []byte) (result []byte) {
	if s.spans != nil && !k.spanned {
		return s.joinInSpan(k, value)
	}
	ch := k.c.Chare()
	k.spec.To = k.Callback()
	k.weight = ch.Weight
	guest := k.Over.Array == 0 && ch.IsGuest()
	switch {
	case k.Over.Array != 0:
		k.round = s.sections.TakeRound(ch, k.Over, k.Tag)
	case !guest:
		k.round = ch.TakeRound(k.Tag)
	}
	if k.Kind.NeedsRanks() {
		s.findRank(k) // this may wait, and so comes after the call has its place in line
	}
	switch t := s.standingFor(k); {
	case guest:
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

func (s *Service) findRank(k *call) {
	k.rank, k.size = s.place(k.c, k.Over, k.Kind.String())
	switch k.Kind {
	case reduction.Share:
		if k.Number < 0 || k.Number >= k.size {
			s.s.Abortf("Share was given root %d, but the ranks are 0 to %d", k.Number, k.size-1)
		}
	case reduction.Alltoall, reduction.ReduceScatter:
		if k.parts != k.size {
			s.s.Abortf("%v was given %d parts, but needs one for each of the %d members", k.Kind, k.parts, k.size)
		}
	}
}

// sign sums up what the members must agree on.
func (k *call) sign() uint32 {
	to := k.spec.To.Target
	return uint32(mix.Bits(k.spec.Op.ID() + mix.Nth(uint64(to.ID)) + to.Key<<20))
}
