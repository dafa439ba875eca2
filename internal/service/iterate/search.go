package iterate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// search picks the arrays that run one more iteration while a step waits. Nobody knows which array that step
// needs, and to run a wrong one may make its steps wait too. So they take turns, and the search remembers
// which has freed which. Those that have never waited take their turn together.
type search struct {
	waiting []ident.ID            // at the last census
	waited  map[ident.ID]bool     // at any
	freers  map[ident.ID]ident.ID // the turn that last freed each array
	turns   map[ident.ID]int      // the round of each one's last iteration
	runs    map[ident.ID]int      // and how many it has had since any last helped

	behind   int // the least that a census has had
	round    int
	current  ident.ID // whose turn it is
	streak   int      // its iterations in this turn
	failures int      // turns that have run out
}

// calm stands for the arrays that have never waited.
const calm ident.ID = 0

const (
	// maxFurther bounds an array's further iterations, since one that has nothing to do with the step
	// that waits may run for ever.
	maxFurther = 1000
	// firstTurn is the most iterations in a turn. Each turn that runs out doubles it.
	firstTurn = 8
)

// next returns the arrays to run, or none if none can.
func (s *search) next(state census) []ident.ID {
	changed := s.learn(state.which(progress.waits))
	if s.round == 0 || state.Behind < s.behind { // the last turn has helped an element to catch up
		s.behind = state.Behind
		s.streak = 0
		clear(s.runs)
	}
	var candidates []ident.ID
	free := state.which(progress.mayFreeOthers)
	for _, id := range free {
		if turn := s.turnOf(id); s.runs[turn] < maxFurther {
			candidates = append(candidates, turn)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	if ranOut := s.streak >= firstTurn<<s.failures; changed || ranOut || !slices.Contains(candidates, s.current) {
		s.changeTurn(candidates, ranOut && !changed)
	}
	s.round++
	s.streak++
	mapx.Put(&s.turns, s.current, s.round)
	mapx.Put(&s.runs, s.current, s.runs[s.current]+1)
	return slices.DeleteFunc(free, func(id ident.ID) bool { return s.turnOf(id) != s.current })
}

// note returns a line for the error of a step that still waits, if the limit may be why.
func (s *search) note() string {
	if !slices.Contains(slices.Collect(maps.Values(s.runs)), maxFurther) {
		return ""
	}
	return fmt.Sprintf("\nanother array ran %d further iterations, which is the limit, and a step still waits", maxFurther)
}

func (s *search) turnOf(array ident.ID) ident.ID {
	if s.waited[array] {
		return array
	}
	return calm
}

// learn takes the arrays that wait now, and reports whether those are others than before.
func (s *search) learn(waiting []ident.ID) (changed bool) {
	for _, id := range s.waiting {
		if !slices.Contains(waiting, id) {
			mapx.Put(&s.freers, id, s.current)
		}
	}
	for _, id := range waiting {
		mapx.Put(&s.waited, id, true)
	}
	changed = !slices.Equal(waiting, s.waiting)
	s.waiting = waiting
	return changed
}

// changeTurn gives the turn to one that has freed an array that waits, or else to the one that has rested longest.
func (s *search) changeTurn(candidates []ident.ID, failed bool) {
	s.streak = 0
	if failed {
		s.failures++
		maps.DeleteFunc(s.freers, func(_, freer ident.ID) bool { return freer == s.current })
	}
	for _, id := range s.waiting {
		if freer, ok := s.freers[id]; ok && slices.Contains(candidates, freer) {
			s.current = freer
			return
		}
	}
	s.current = slices.MinFunc(candidates, func(a, b ident.ID) int { return s.turns[a] - s.turns[b] })
}
