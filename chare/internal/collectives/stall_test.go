package collectives_test

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// stalling simulates jobs of six PEs, in which 2 and 4 take no step once the job is quiescent after prepare.
// It fails if work then waits for them.
func stalling(t *testing.T, prepare func(c *ctx) (work func())) {
	const patience = 100_000 // steps that they put off, so that a job which waits for them ends
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(20) {
		busy, putOff := false, 0
		isStalled := func(pe int) bool {
			if !busy || pe == 0 || isOdd(pe) {
				return false
			}
			putOff++
			return putOff < patience
		}
		err := sim.Run(sim.Config{Nodes: 6, PPN: 1, Options: opts, Seed: seed, Stalled: isStalled}, assembly.App(func(raw *object.Context) error {
			c := (*chare.Ctx)(raw)
			work := prepare(c)
			chare.WaitQuiescence(c)
			busy = true
			work()
			return nil
		}))
		if err != nil || putOff >= patience {
			t.Errorf("seed %d: error %v; the busy PEs were waited for: %v", seed, err, putOff >= patience)
		}
	}
}

func rest(c *ctx) { chare.NewFuture[none](c).GetWithin(c, 100*time.Millisecond) }

var moveToAnotherOddPE = entry(func(_ *cell, c *ctx, _ none) { c.MigrateTo(odd(c.PE()/2+1+c.Index()[0]%2, c.NumPEs())) })

func TestASectionFollowsItsMembersPastHomesThatAreBusy(t *testing.T) {
	stalling(t, func(c *ctx) func() {
		a := chare.NewArray(c, chare.Shape{12}, idle, none{})
		w := crowd{"roaming", scope{a, sectionOf(c, a, 2, 4, 5, 7, 8, 9)}, 6}
		moveToOddPEs(c, a, 0)
		return func() {
			for range 5 {
				chare.Broadcast(c, a, moveToAnotherOddPE, none{})
				rest(c)
				w.use(c, 0)
			}
		}
	})
}

func visitInTurn(c *ctx, a chare.Array[cell], pes ...int) {
	for _, pe := range pes {
		chare.Broadcast(c, a, moveTo, pe)
		chare.WaitQuiescence(c)
	}
}

func TestASectionFollowsNoOldTrailToABusyPE(t *testing.T) {
	stalling(t, func(c *ctx) func() {
		a := chare.NewArray(c, chare.Shape{1}, idle, none{}, chare.Placed(onPE0))
		w := crowd{"returning", scope{a, sectionOf(c, a, 0)}, 1}
		visitInTurn(c, a, 1, 2, 3)
		return func() {
			chare.Broadcast(c, a, moveTo, 1)
			rest(c)
			w.use(c, 0)
		}
	})
}

var answer = entry(func(_ *cell, c *ctx, to chare.Callback[none]) { to.Send(c, none{}) })

func TestASendFollowsNoTrailToABusyPE(t *testing.T) {
	stalling(t, func(c *ctx) func() {
		a := chare.NewArray(c, chare.Shape{1}, idle, none{}, chare.Placed(onOddPEs))
		visitInTurn(c, a, 0, 2, 3)
		return func() {
			answered := chare.NewFuture[none](c)
			chare.Send(c, a.At(0), answer, answered.Callback())
			answered.Get(c)
		}
	})
}
