package object

import (
	"maps"
	"slices"
)

// partials is a circle's open reductions. Mostly there is one, which needs no map.
type partials struct {
	one  *partial
	more map[round]*partial
}

func (s *partials) len() int {
	if s.one == nil {
		return len(s.more)
	}
	return len(s.more) + 1
}

func (s *partials) get(r round) *partial {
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
		put(&s.more, p.round, p)
	}
}

func (s *partials) remove(p *partial) {
	if s.one == p {
		s.one = nil
	} else {
		delete(s.more, p.round)
	}
}

// sorted returns them in a repeatable order.
func (s *partials) sorted() []*partial {
	all := slices.Collect(maps.Values(s.more))
	if s.one != nil {
		all = append(all, s.one)
	}
	slices.SortFunc(all, func(a, b *partial) int {
		if order := a.round.Stream.compare(b.round.Stream); order != 0 {
			return order
		}
		return int(int64(a.round.N-b.round.N)>>63 | 1)
	})
	return all
}
