package collective_test

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// countMembers has each member add ones to a short vector and a long one.
var countMembers = threaded(func(_ *cell, c *ctx, want int) {
	for _, length := range []int{1, 1000, 1} {
		ones := slices.Repeat([]int{1}, length)
		chare.AllreduceInto(c, &ones, chare.Sum[[]int]())
		expect(c, "the members", ones, slices.Repeat([]int{want}, length))
		chare.Barrier(c)
	}
})

// Each change comes straight after a round, which other PEs may still be in.
func TestAnAllreduceFollowsDeathsBirthsAndGuests(t *testing.T) {
	var a chare.Array[cell]
	countWithChild := threaded(func(e *cell, c *ctx, _ none) {
		countMembers(e, c, 5)
		if c.Index()[0] == 3 {
			c.Destroy()
			chare.Insert(c, a.At(3), countMembers, 5, chare.OnPE(0))
		} else {
			countMembers(e, c, 5)
		}
	})
	countThenLeave := threaded(func(e *cell, c *ctx, then done) {
		countMembers(e, c, 5)
		chare.Contribute(c, 1, chare.Sum[int](), chare.To(a.At(0), ignore)) // which may be slow to reach the root
		chare.Barrier(c)
		if c.Index()[0] == 3 {
			c.Destroy()
			then.Send(c, none{})
		}
	})
	charetest.Run(t, charetest.Config{PEs: 5, Seeds: 150}, func(c *ctx) error {
		gone := chare.NewFuture[none](c)
		a = chare.NewArray(c, chare.Shape{5}, idle, none{})
		chare.Broadcast(c, a, countThenLeave, gone.Callback())
		gone.Get(c)
		chare.Insert(c, a.At(3), idle, none{})
		a.DoneInserting(c)
		chare.Finish(c, func() { chare.Broadcast(c, a, countWithChild, none{}) })
		chare.Broadcast(c, a, countThenLeave, chare.NewFuture[none](c).Callback())
		chare.WaitQuiescence(c)
		chare.Finish(c, func() { chare.Broadcast(c, a, countMembers, 4) })
		return nil
	})
}

func TestGuestsOfASparseArrayWaitForDoneInserting(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 6, PEsPerNode: 2}, func(c *ctx) error {
		chare.Finish(c, func() {
			a := chare.NewSparseArray[cell](c, chare.Shape{1 << 30})
			for i := range 7 {
				chare.Insert(c, a.At(i*i*i), countMembers, 7)
			}
			a.DoneInserting(c)
		})
		return nil
	})
}

// The calls come at different times on each PE, so that one polls a round which another does in a standing team.
// Quiescence must not come while they wait for each other.
func TestOverlappingCallsNeedNoTimer(t *testing.T) {
	const calls = 6
	var returned int
	sum := threaded(func(e *cell, c *ctx, _ none) {
		e.Mark++
		n := e.Mark
		expect(c, "the sum", chare.Allreduce(c, n, chare.Sum[int]()), n*c.NumPEs())
		returned++
	})
	var pass func(*cell, *ctx, int)
	pass = entry(func(_ *cell, c *ctx, left int) {
		if left%c.NumPEs() == 0 {
			chare.Broadcast(c, chare.ArrayOf[cell](c), sum, none{})
		}
		if left > 0 {
			chare.Send(c, chare.ArrayOf[cell](c).At(left%c.NumPEs()), pass, left-1)
		}
	})
	for _, pes := range []int{2, 3, 5} {
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 150}, func(c *ctx) error {
			returned = 0
			chare.Send(c, chare.NewArray(c, chare.Shape{pes}, idle, none{}).At(0), pass, (calls-1)*pes)
			chare.WaitQuiescence(c)
			expect(c, "the calls that have returned", returned, calls*pes)
			return nil
		})
	}
}

// Each member's methods start in the order of the broadcasts, and one may call while another waits.
func TestAMembersMethodsMayEachWaitInTheSameStream(t *testing.T) {
	sum := threaded(func(_ *cell, c *ctx, n int) {
		if n%5 == 4 {
			chare.Contribute(c, n, chare.Sum[int](), chare.To(chare.ArrayOf[cell](c).At(0), ignore))
			return
		}
		expect(c, "the sum", chare.Allreduce(c, slices.Repeat([]int{n}, 1+n%3*300), chare.Sum[[]int]())[0], 6*n)
	})
	charetest.Run(t, charetest.Config{Seeds: 60, Migrate: 0.02}, func(c *ctx) error {
		a := chare.NewArray(c, chare.Shape{6}, idle, none{})
		for n := 0; n < 40; n += 4 {
			chare.Finish(c, func() {
				for i := range 1 + n/4%4 {
					chare.Broadcast(c, a, sum, n+i)
				}
			})
		}
		return nil
	})
}

func TestAllMembersGetTheSameBits(t *testing.T) {
	body := onAll(5, func(_ *cell, c *ctx, key int) {
		x := []float64{1, math.NaN(), 3, math.Copysign(math.NaN(), -1), 0}[key]
		for _, op := range []chare.Reducer[float64]{chare.Max[float64](), chare.Sum[float64](), chare.Min[float64]()} {
			all := chare.Allgather(c, math.Float64bits(chare.Allreduce(c, x, op)))
			expect(c, "the different NaNs", len(slices.Compact(all)), 1)
		}
		empty := chare.Allreduce(c, [][]int{nil, {}}[key%2], chare.Sum[[]int]())
		expect(c, "the kinds of empty slice", len(slices.Compact(chare.Allgather(c, empty == nil))), 1)
	})
	for _, pes := range []int{2, 4, 5} {
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 3}, body)
	}
}

func TestAllreduceTakesACopyAndTheOthersReuseMemory(t *testing.T) {
	spoil := entry(func(e *cell, _ *ctx, _ none) { clear(e.Values) })
	charetest.Run(t, charetest.Config{PEs: 3}, onAll(4, func(e *cell, c *ctx, key int) {
		for _, n := range []int{3, 3000} {
			e.Values = slices.Repeat([]float64{1}, n)
			chare.Send(c, chare.Self[cell](c), spoil, none{}, chare.Priority(-1)) // it runs once the next call waits
			sum := chare.Allreduce(c, e.Values, chare.Sum[[]float64]())
			memory := &sum[0]
			chare.AllreduceInto(c, &sum, chare.Sum[[]float64]())
			expect(c, "the sum", sum, slices.Repeat([]float64{16}, n))
			sum = sum[:n-key%2] // so that it has the room, and on some members the length
			chare.Share(c, 0, &sum)
			expect(c, "the same memory", len(sum) == n && memory == &sum[0], true)
		}
	}))
}

// Short results are cut from one block, whatever their types.
func TestAShortResultIsTheCallersOwn(t *testing.T) {
	body := onAll(3, func(_ *cell, c *ctx, key int) {
		var bytes [][]byte
		var words [][]int64
		for i := range 40 {
			b := byte(i + key)
			bytes = append(bytes, chare.Alltoall(c, []byte{b, b, b}))
			words = append(words, chare.Allgather(c, int64(i+key)))
			expect(c, "the alignment", reflect.ValueOf(words[i]).Pointer()%8, 0)
		}
		for i := range bytes {
			bytes[i] = append(bytes[i], "a tail of some words"...)
			words[i] = append(words[i], -1)
		}
		for i := range bytes {
			expect(c, "the bytes", bytes[i][:3], []byte{byte(i), byte(i + 1), byte(i + 2)})
			expect(c, "the words", words[i], []int64{int64(i), int64(i + 1), int64(i + 2), -1})
		}
	})
	if err := chare.Run(chare.Config{PEs: 2}, body); err != nil {
		t.Error(err)
	}
}

func TestALoopOfCollectivesLetsOtherMethodsRun(t *testing.T) {
	stop := entry(func(e *cell, _ *ctx, _ none) { e.Mark = 1 })
	for pes := 1; pes <= 2; pes++ {
		body := onAll(pes, func(e *cell, c *ctx, _ int) {
			c.After(time.Millisecond, chare.To(chare.Self[cell](c), stop))
			for chare.Allreduce(c, e.Mark, chare.Min[int]()) == 0 {
			}
		})
		charetest.Run(t, charetest.Config{PEs: pes, Seeds: 4}, body)
		if err := chare.Run(chare.Config{PEs: pes}, body); err != nil {
			t.Error(err)
		}
	}
}

// Earlier reductions may still be on their way to the root when a collective returns.
func TestASectionMayBeFreedAsSoonAsACollectiveReturns(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 5, Seeds: 100}, onAll(5, func(_ *cell, c *ctx, key int) {
		section := chare.Split[cell](c, 0, 0)
		for range 3 {
			chare.Contribute(c, 1, chare.Sum[int](), chare.To(chare.ArrayOf[cell](c).At(0), ignore), chare.Over(section))
			chare.Barrier(c, chare.Over(section))
		}
		if key == 2 {
			section.Free(c)
		}
	}))
}
