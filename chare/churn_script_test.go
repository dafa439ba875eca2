package chare_test

import (
	"math/rand/v2"
	"slices"
)

// A churnScript is a random program for an array, with the results that a
// sequential model gives it. The first few keys are permanent; the others are
// destroyed and inserted again.
type churnScript struct {
	Keys, Permanent int
	Sparse          bool
	Steps           []churnStep

	Sums   []churnSum // expected, in any order
	Tokens int
	Polls  int
}

type churnStep struct {
	Sync   bool         // the body first waits for every earlier reduction
	Guests []churnGuest // and then inserts these from outside
	Tags   []int        // the reductions that every member joins
	Poll   bool         // a section is asked too
	Acts   []churnAct   // by key
	Bulk   int          // more broadcasts, so that the log gets marks
}

type churnGuest struct {
	Key, PE int
	Early   bool // it acts in its init, before it is a member
}

const nobody = -1

type churnAct struct {
	Child, ChildPE int
	ChildFirst     bool // the child comes before the contributions, and so makes them too
	Move           int
	Token, TokenTo int
	NotBefore      int // the token is held until that step
	Sip            bool
	Die, DieFirst  bool
}

type churnSum struct{ Members, Keys, Steps, Tags int }

func (s churnSum) plus(key, step, tag int) churnSum {
	return churnSum{s.Members + 1, s.Keys + 1<<key, s.Steps + step, s.Tags + tag}
}

func newChurnScript(seed uint64, pes, steps int) churnScript {
	r := rand.New(rand.NewPCG(seed, 1))
	s := churnScript{Permanent: 1 + r.IntN(3), Sparse: r.IntN(2) == 0}
	s.Keys = s.Permanent + r.IntN(8)
	alive := slices.Repeat([]bool{true}, s.Keys)
	moves, deaths := r.Float64(), r.Float64()/2
	maybePE := func(chance float64) int {
		if r.Float64() < chance {
			return r.IntN(pes)
		}
		return nobody
	}
	// Two inserts of one index may arrive in either order, so an index is used
	// again only when a finished reduction proves that its last element was born.
	bornAt, proven := slices.Repeat([]int{-1}, s.Keys), 0
	for n := range steps {
		step := churnStep{Poll: r.IntN(4) == 0, Acts: make([]churnAct, s.Keys)}
		if r.IntN(3) == 0 {
			step.Bulk = 1
		}
		for tag := range 3 {
			if r.IntN(2) == 0 {
				step.Tags = append(step.Tags, tag)
			}
		}
		if step.Poll {
			s.Polls++
		}
		if step.Sync = n > 0 && len(s.Steps[n-1].Tags) > 0 && r.IntN(4) == 0; step.Sync {
			proven = n - 1
		}
		var free []int
		for key := range s.Keys {
			if alive[key] || bornAt[key] >= proven {
				continue
			}
			if step.Sync && r.IntN(2) == 0 {
				alive[key] = true
				step.Guests = append(step.Guests, churnGuest{key, maybePE(0.5), r.IntN(2) == 0})
			} else {
				free = append(free, key)
			}
		}
		var contributors []int
		for key, living := range slices.Clone(alive) {
			if !living {
				continue
			}
			a := churnAct{Child: nobody, Move: maybePE(moves), Token: s.Tokens, TokenTo: r.IntN(s.Keys), NotBefore: r.IntN(steps), Sip: r.IntN(4) == 0}
			s.Tokens++
			if len(free) > 0 && r.IntN(3) == 0 {
				a.Child, a.ChildPE, a.ChildFirst, free = free[0], maybePE(0.5), r.IntN(2) == 0, free[1:]
				if alive[a.Child], bornAt[a.Child] = true, n; a.ChildFirst {
					contributors = append(contributors, a.Child)
				}
			}
			if key >= s.Permanent && r.Float64() < deaths {
				a.Die, a.DieFirst, alive[key] = true, r.IntN(2) == 0 && (a.Child == nobody || a.ChildFirst), false
			}
			if step.Acts[key] = a; !a.DieFirst {
				contributors = append(contributors, key)
			}
		}
		for _, tag := range step.Tags {
			var sum churnSum
			for _, key := range contributors {
				sum = sum.plus(key, n, tag)
			}
			s.Sums = append(s.Sums, sum)
		}
		s.Steps = append(s.Steps, step)
	}
	// Every index is filled at the end, so that no message is left parked.
	rest := slices.Repeat([]churnAct{{Child: nobody, Move: nobody, TokenTo: nobody}}, s.Keys)
	var all churnSum
	for key, living := range alive {
		if living {
			all = all.plus(key, steps, 0)
		}
	}
	s.Steps, s.Sums = append(s.Steps, churnStep{Tags: []int{0}, Acts: rest}), append(s.Sums, all)
	last := churnStep{Sync: true, Acts: rest}
	for key, living := range alive {
		if !living {
			last.Guests = append(last.Guests, churnGuest{Key: key, PE: nobody})
		}
	}
	s.Steps = append(s.Steps, last)
	return s
}
