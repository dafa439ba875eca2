package balance

// scales keeps the load of each PE, and knows the lightest and the heaviest.
// Each is the winner of a tournament: match m is played between the winners of
// 2m and 2m+1, and PE p enters at len(loads)+p.
type scales struct {
	loads        []float64
	light, heavy []int
}

func newScales(loads []float64) *scales {
	n := len(loads)
	s := &scales{loads, make([]int, 2*n), make([]int, 2*n)}
	for pe := range n {
		s.light[n+pe], s.heavy[n+pe] = pe, pe
	}
	for m := n - 1; m > 0; m-- {
		s.play(m)
	}
	return s
}

func (s *scales) play(m int) {
	if s.light[m] = s.light[2*m]; s.loads[s.light[2*m+1]] < s.loads[s.light[m]] {
		s.light[m] = s.light[2*m+1]
	}
	if s.heavy[m] = s.heavy[2*m]; s.loads[s.heavy[2*m+1]] > s.loads[s.heavy[m]] {
		s.heavy[m] = s.heavy[2*m+1]
	}
}

func (s *scales) add(pe int, load float64) {
	s.loads[pe] += load
	for m := (len(s.loads) + pe) / 2; m > 0; m /= 2 {
		s.play(m)
	}
}

func (s *scales) lightest() int { return s.light[1] }
func (s *scales) heaviest() int { return s.heavy[1] }
