package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// These cases aim at windows too narrow for the churn test to hit often.

// A token dodges among the PEs and drops a note at each stop. A note that is sent
// behind a wave and received ahead of it cancels the token in that wave's counts.
func dodgeTheWaves(c *ctx) {
	g := chare.NewGroup(c, idle, none{})
	for round := 1; round <= 20; round++ {
		chare.Send(c, g.At(0), dodge, [2]int{40, round})
		chare.WaitQuiescence(c)
		expect(c, "tokens home at quiescence", g.Local(c).n, round)
	}
}

var dodge func(*mover, *ctx, [2]int)

func init() {
	dodge = entry(func(m *mover, c *ctx, token [2]int) {
		left, dice, to := token[0], token[1]*75%65537, 0
		if left == 0 {
			m.n++
			return
		}
		if left > 1 {
			to = dice % c.NumPEs()
		}
		if left > 5 {
			chare.Send(c, chare.GroupOf[mover](c).At(dice/7%c.NumPEs()), idle, none{})
		}
		chare.Send(c, chare.GroupOf[mover](c).At(to), dodge, [2]int{left - 1, dice})
	})
	scenarios["quiescence waits for a token that dodges its waves"] = dodgeTheWaves
	scenarios["inserts race with DoneInserting"] = insertDuringDoneInserting
}

const insertsPerPE = 12

var (
	keepInserting func(*mover, *ctx, chare.Array[mover])
	answerRoll    = entry(func(m *mover, c *ctx, to chare.Callback[int]) {
		m.n++
		chare.Contribute(c, 1, chare.Sum[int](), to)
	})
)

func init() {
	keepInserting = entry(func(m *mover, c *ctx, a chare.Array[mover]) {
		chare.Insert(c, a.At(1+c.PE()*insertsPerPE+m.n), idle, none{})
		if m.n++; m.n < insertsPerPE {
			chare.Send(c, chare.GroupOf[mover](c).At((c.PE()+1)%c.NumPEs()), keepInserting, a)
		}
	})
}

// An insert that races with DoneInserting may or may not make a member, but the
// broadcasts and the reductions must agree on which.
func insertDuringDoneInserting(c *ctx) {
	n := 1 + insertsPerPE*c.NumPEs()
	a := chare.NewSparseArray[mover](c, chare.Shape{n})
	roll := func() (counted int) {
		chare.WaitQuiescence(c)
		sum := chare.NewFuture[int](c)
		chare.Broadcast(c, a, answerRoll, sum.Callback())
		return sum.Get(c)
	}
	chare.Insert(c, a.At(0), idle, none{})
	chare.NewGroup(c, keepInserting, a)
	a.DoneInserting(c)
	counted, answered := roll(), 0
	for i := range n {
		answered += stateOf(c, a.At(i)).n
	}
	expect(c, "elements that ran the broadcast", answered, counted)
	a.DoneInserting(c)
	expect(c, "members in the end", roll(), n)
}

func TestNarrowWindows(t *testing.T) {
	for _, pes := range []int{3, 5} {
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 30}, succeeding(dodgeTheWaves))
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 10, Migrate: 0.1}, succeeding(insertDuringDoneInserting))
	}
}
