package balancing_test

import (
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

const messages = 2000

// timeMessages returns the virtual time of so many messages to an array that build makes.
func timeMessages(t *testing.T, build func(ctx) chare.Array[cell]) (took time.Duration) {
	t.Helper()
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	err = sim.Run(sim.Config{Nodes: 1, PPN: 1, Options: opts, Steady: true}, assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		a := build(c)
		chare.WaitQuiescence(c)
		start := now(c)
		for i := range messages {
			chare.Send(c, a.At(i%2), (*cell).Resume, chare.None{})
		}
		chare.WaitQuiescence(c)
		took = now(c) - start
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return took
}

// In a steady run a reading of the clock takes a nanosecond, and the steps cost the same each time.
// So a difference in time is a number of readings.
func TestOnlyBalancedElementsAreTimed(t *testing.T) {
	alone := timeMessages(t, func(c ctx) chare.Array[cell] { return cells(c, 2, nothing) })
	beside := timeMessages(t, func(c ctx) chare.Array[cell] {
		cells(c, 2, nothing, chare.Balanced())
		a := cells(c, 2, nothing)
		cells(c, 2, nothing, chare.Balanced())
		return a
	})
	balanced := timeMessages(t, func(c ctx) chare.Array[cell] { return cells(c, 2, nothing, chare.Balanced()) })
	if extra := int(beside - alone); extra > messages/50 {
		t.Errorf("idle Balanced arrays add %d readings of the clock to %d unrelated messages", extra, messages)
	}
	if extra := int(balanced - alone); extra < messages {
		t.Errorf("timing %d methods shows as only %d readings, so this test is blind", messages, extra)
	}
}

func TestWaitingIsNoLoad(t *testing.T) {
	const wait, work = 100 * time.Millisecond, 200 * time.Microsecond
	var loads, background []float64
	assign = func(elements []chare.Load, others []float64) (to []int) {
		background = others
		for _, e := range elements {
			loads, to = append(loads, e.Seconds), append(to, e.PE)
		}
		return to
	}
	simulate(t, 3, "+balancer custom", func(c ctx) {
		loads, background = nil, nil
		a := cells(c, 3, nothing, chare.Balanced())
		chare.WaitQuiescence(c)
		// The body waits on PE 0, a single chare on PE 1 and an element on PE 2.
		chare.New(c, (*cell).Do, do(func(_ *cell, c ctx) {
			nap(c, wait)
			spend(c, work)
		}), chare.OnPE(1))
		chare.Send(c, a.At(2), (*cell).Do, do(func(_ *cell, c ctx) { nap(c, wait) }))
		nap(c, 2*wait)
		all(c, a, sync)
		if len(loads) != 3 || background[1] < work.Seconds() {
			t.Errorf("loads %v and background %v, which lacks the %v of work on PE 1", loads, background, work)
		}
		for _, seconds := range append(loads, background...) {
			if seconds > wait.Seconds()/20 {
				t.Errorf("loads %v and background %v after waits of %v", loads, background, wait)
			}
		}
	})
}

var (
	whileReducing func()
	slowSum       = chare.NewReducer(func(a, b int) int { whileReducing(); return a + b })
)

// One member does a collective for all those on its PE.
func TestACollectiveIsNoMembersLoad(t *testing.T) {
	const work = 200 * time.Microsecond
	var loads []float64
	assign = func(elements []chare.Load, _ []float64) (to []int) {
		for _, e := range elements {
			loads, to = append(loads, e.Seconds), append(to, e.PE)
		}
		return to
	}
	simulate(t, 1, "+balancer custom", func(c ctx) {
		loads = nil
		reduced, clock := 0, (*object.Context)(c).Check().Sched()
		whileReducing = func() {
			reduced++
			for end := clock.Now() + work; clock.Now() < end; {
			}
		}
		a := cells(c, 4, nothing, chare.Balanced())
		chare.Broadcast(c, a, (*cell).Do, do(func(_ *cell, c ctx) {
			chare.Scan(c, 1, slowSum)
			spend(c, work/4)
		}))
		chare.WaitQuiescence(c)
		all(c, a, sync)
		if reduced < 3 || len(loads) != 4 || slices.Min(loads) < work.Seconds()/4 || slices.Max(loads) > work.Seconds()/2 {
			t.Errorf("loads %v after %d steps of %v in the reducer", loads, reduced, work)
		}
	})
}

// Like messages run one after another with one reading of the clock between two, whichever array they are for.
func TestEachElementOfARunGetsItsOwnLoad(t *testing.T) {
	const elements, rounds, work = 8, 20, 10 * time.Microsecond
	var loads []float64
	assign = func(elements []chare.Load, _ []float64) []int {
		for _, e := range elements {
			loads = append(loads, e.Seconds)
		}
		return make([]int, len(elements))
	}
	share := do(func(_ *cell, c ctx) { spend(c, work*time.Duration(c.Index()[0]%2)) })
	simulate(t, 1, "+balancer custom", func(c ctx) {
		a, other := cells(c, elements, nothing, chare.Balanced()), cells(c, elements, nothing)
		chare.WaitQuiescence(c)
		loads = nil
		for range rounds {
			for _, to := range []chare.Array[cell]{a, other} {
				for i := range elements {
					chare.Send(c, to.At(i), (*cell).Plainly, share)
				}
			}
			chare.Broadcast(c, a, (*cell).Plainly, share)
		}
		chare.WaitQuiescence(c)
		all(c, a, sync)
		slices.Sort(loads)
		want := (2 * rounds * work).Seconds()
		if len(loads) != elements || loads[elements/2-1] > want/10 || loads[elements/2] < want || loads[elements-1] > want*1.1 {
			t.Errorf("the loads are %v, want half near 0 and half near %v", loads, want)
		}
	})
}
