package reduction

import (
	"cmp"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// partial is the contributions to one reduction that have met on this PE.
type partial struct {
	Spec
	cover
	round   Round
	value   []byte       // combined so far
	parcel  sched.Parcel // where a large value began
	aside   []byte       // the value's own memory, while it has a parcel
	weight  reduce.Weight
	members int
	roll    []Attendee     // if they wait
	overdue bool           // it has seen a tick
	account *reduce.Stream // nil except on the root

	names     []Round   // on the root: what the members that wait for the result call it
	culprits  *Culprits // nil until an inquest
	accusedAt int       // members, at that time
}

func (p *partial) count(w reduce.Weight, members int) {
	p.weight = p.weight.Plus(w)
	p.members += members
}

// partials is a node's open reductions. Mostly there is one, which needs no map.
type partials struct {
	one   *partial
	more  map[Round]*partial
	large bool // more has held over keptPartials, and a map never shrinks
}

func (s *partials) empty() bool { return s.one == nil && len(s.more) == 0 }

func (s *partials) get(r Round) *partial {
	if s.one != nil && s.one.round == r {
		return s.one
	}
	if len(s.more) == 0 {
		return nil
	}
	return s.more[r]
}

func (s *partials) add(p *partial) {
	if s.one == nil {
		s.one = p
	} else {
		mapx.Put(&s.more, p.round, p)
		s.large = s.large || len(s.more) > keptPartials
	}
}

func (s *partials) remove(p *partial) {
	if s.one == p {
		s.one = nil
	} else {
		delete(s.more, p.round)
	}
	if s.large && len(s.more) == 0 {
		s.more, s.large = nil, false
	}
}

// sorted returns them by stream, and within one oldest first.
func (s *partials) sorted() []*partial {
	if s.empty() {
		return nil
	}
	all := slices.Collect(maps.Values(s.more))
	if s.one != nil {
		all = append(all, s.one)
	}
	slices.SortFunc(all, func(a, b *partial) int {
		ahead := int64(a.round.N - b.round.N) // right even if the numbers have wrapped
		return cmp.Or(a.round.Stream.Compare(b.round.Stream), cmp.Compare(ahead, 0), cmp.Compare(a.round.Era, b.round.Era))
	})
	return all
}
