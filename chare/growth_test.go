package chare_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// bench/growth times every kind of thing. These tests hold what can be counted, and that the
// structures which take over at larger numbers give the same results.

// crowded does as it is told. The simulator's PEs share one memory.
type crowded struct{ rank int }

var (
	errands         []func(*crowded, *ctx)
	crowdedArrivals []int

	runErrand = threaded(func(e *crowded, c *ctx, n int) { errands[n](e, c) })
	loaf      = errand(func(*crowded, *ctx) {})
	perish    = errand(func(_ *crowded, c *ctx) { c.Destroy() })
)

func errand(f func(*crowded, *ctx)) int {
	errands = append(errands, f)
	return len(errands) - 1
}

func (e *crowded) Arrived(*ctx) { crowdedArrivals = append(crowdedArrivals, e.rank) }

func runOn(c *ctx, p chare.Proxy[crowded], f func(*crowded, *ctx)) {
	chare.Send(c, p, runErrand, errand(f))
	chare.WaitQuiescence(c)
}

// expectFlatAllocation makes few things and then many, and compares what the same calls allocate beside them.
func expectFlatAllocation(t *testing.T, prepare func(c *ctx, n int) (call func(i int))) {
	t.Helper()
	const calls, few, many = 20, 25, 400
	var bytes []uint64
	for _, n := range []int{few, many} {
		charetest.Run(t, charetest.Config{PEs: 2, Seeds: 1}, succeeding(func(c *ctx) {
			call := prepare(c, n)
			var before, after runtime.MemStats
			for i := range 1 + calls {
				call(i)
				chare.WaitQuiescence(c)
				if i == 0 { // the first may set things up
					runtime.ReadMemStats(&before)
				}
			}
			runtime.ReadMemStats(&after)
			bytes = append(bytes, after.TotalAlloc-before.TotalAlloc)
		}))
	}
	if bytes[1] > 2*bytes[0] {
		t.Errorf("%d calls allocate %d bytes beside %d things, and %d beside %d", calls, bytes[0], few, bytes[1], many)
	}
}

func TestQuiescenceDoesNotListTheArrays(t *testing.T) {
	expectFlatAllocation(t, func(c *ctx, n int) func(int) {
		for range n {
			chare.NewArray(c, chare.Shape{2}, runErrand, loaf)
		}
		return func(int) {}
	})
}

func TestABalancingStepDoesNotListTheDeadArrays(t *testing.T) {
	resume := errand(func(_ *crowded, c *ctx) { chare.AtSync(c, resumeCrowded) })
	expectFlatAllocation(t, func(c *ctx, n int) func(int) {
		for range n {
			chare.NewArray(c, chare.Shape{2}, runErrand, perish, chare.Balanced())
		}
		a := chare.NewArray(c, chare.Shape{2}, runErrand, loaf, chare.Balanced())
		return func(int) { chare.Broadcast(c, a, runErrand, resume) } // which aborts if the last step has not ended
	})
}

var resumeCrowded = entry(func(*crowded, *ctx, none) {})

func TestFreeDoesNotRepackWhatTheDeadHaveLeft(t *testing.T) {
	expectFlatAllocation(t, func(c *ctx, n int) func(int) {
		a := chare.NewArray(c, chare.Shape{1}, runErrand, loaf)
		var sections []chare.Section[crowded]
		for range n {
			sections = append(sections, a.Section(c, []chare.Index{{0}}))
		}
		meet := func(_ *crowded, c *ctx) {
			for _, s := range sections {
				chare.Arrive(c, chare.To(a.At(0), resumeCrowded), chare.Over(s))
			}
		}
		runOn(c, a.At(0), meet)
		chare.Send(c, a.At(0), runErrand, perish)
		chare.WaitQuiescence(c)
		return func(i int) { sections[i].Free(c) }
	})
}

func TestAnHeirGoesOnInTheSectionsThatAreNotFreed(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 5}, succeeding(func(c *ctx) {
		a := chare.NewArray(c, chare.Shape{2}, runErrand, loaf)
		var sections []chare.Section[crowded]
		for range 6 {
			sections = append(sections, a.Section(c, []chare.Index{{0}, {1}}))
		}
		sumOverEach := func() {
			for i, s := range sections {
				sum := chare.NewFuture[int](c)
				chare.Broadcast(c, s, runErrand, errand(func(_ *crowded, c *ctx) {
					chare.Contribute(c, i, chare.Sum[int](), sum.Callback(), chare.Over(s))
				}))
				expect(c, "the sum", sum.Get(c), 2*i)
			}
		}
		for range 3 {
			sumOverEach()
			runOn(c, a.At(0), errands[perish])
			sections[0].Free(c)
			sections = sections[1:]
			chare.WaitQuiescence(c)
			chare.Insert(c, a.At(0), runErrand, loaf, lastPE(c))
			a.DoneInserting(c)
		}
		sumOverEach()
	}))
}

func TestManyBoundArraysMoveAsOneWhileTheyComeAndGo(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 3}, succeeding(func(c *ctx) {
		arrays, living := []chare.Array[crowded]{chare.NewArray(c, chare.Shape{2}, runErrand, loaf)}, []int{0}
		for rank := 1; rank < 20; rank++ {
			init := errand(func(e *crowded, _ *ctx) { e.rank = rank })
			arrays = append(arrays, chare.NewArray(c, chare.Shape{2}, runErrand, init, chare.BoundTo(arrays[rank-1])))
			living = append(living, rank)
			if rank%3 == 0 {
				runOn(c, arrays[living[0]].At(1), errands[perish])
				living = living[1:]
			}
			chare.WaitQuiescence(c)
			crowdedArrivals = nil
			runOn(c, arrays[rank].At(1), func(_ *crowded, c *ctx) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) })
			expect(c, "the elements that arrived", crowdedArrivals, living)
		}
	}))
}

func TestManyChannelsOfOneChareKeepTheirValuesAcrossAMove(t *testing.T) {
	const tags = 30
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 2}, succeeding(func(c *ctx) {
		a, received := chare.NewArray(c, chare.Shape{2}, runErrand, loaf), 0
		for round := range 2 {
			runOn(c, a.At(0), func(_ *crowded, c *ctx) {
				for tag := range tags {
					chare.NewChannel[int](c, a.At(1), -tag).Send(c, round*tags+tag)
				}
			})
			runOn(c, a.At(1), func(_ *crowded, c *ctx) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) })
		}
		runOn(c, a.At(1), func(_ *crowded, c *ctx) {
			for ; received < 2*tags; received++ {
				expect(c, "the value", chare.NewChannel[int](c, a.At(0), -(received%tags)).Recv(c), received)
			}
		})
		expect(c, "the values received", received, 2*tags)
	}))
}

var (
	gateOpen  bool
	gateAsked int
	atGate    = func(_ *crowded, c *ctx, to chare.Callback[int]) { chare.Contribute(c, 1, chare.Sum[int](), to) }
	_         = chare.Entry(atGate).When(func(*crowded, chare.Callback[int]) bool {
		gateAsked++
		return gateOpen
	})
)

func TestDoneInsertingDoesNotVisitTheMembers(t *testing.T) {
	const first, later = 100, 20
	for seed := range uint64(3) {
		err := charetest.Simulate(charetest.Config{PEs: 2}, seed, func(c *ctx) error {
			a, size := chare.NewSparseArray[crowded](c, chare.Shape{1000}), 0
			grow := func(by int) {
				for range by {
					chare.Insert(c, a.At(size), runErrand, loaf)
					size++
				}
				a.DoneInserting(c)
				chare.WaitQuiescence(c)
			}
			grow(first)
			gateOpen = false
			chare.Broadcast(c, a, atGate, chare.NewFuture[int](c).Callback()) // each visit asks its guard
			chare.WaitQuiescence(c)
			gateAsked = 0
			for range later {
				grow(1)
			}
			expect(c, "the visits", gateAsked, 0)
			gateOpen = true
			chare.Broadcast(c, a, runErrand, loaf)
			count := chare.NewFuture[int](c)
			chare.Broadcast(c, a, runErrand, errand(func(_ *crowded, c *ctx) {
				chare.Contribute(c, 1, chare.Sum[int](), count.Callback(), chare.Tag(1))
			}))
			expect(c, "the members", count.Get(c), first+later)
			grow(1)
			chare.NewFuture[int](c).Get(c)
			return nil
		})
		// The last admission is still before the members, and is nothing that they hold.
		if err == nil || !strings.HasPrefix(err.Error(), "deadlock") || strings.Contains(err.Error(), "holds") {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}
