package transfer_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A rack has many buffers, and puts into them itself.
type rack struct {
	slots    [][]int64
	channels []chare.Direct[int64]
}

// remaking says how a rack makes the channels of the slots from lo to hi-1.
type remaking struct {
	lo, hi         int
	replace, ready bool
}

func init() {
	chare.Entry((*rack).init)
	chare.Entry((*rack).landed)
	chare.Entry((*rack).remake)
	chare.Entry((*rack).put)
	chare.Entry((*rack).leave)
	chare.Callable((*rack).read)
}

func (r *rack) init(c *chare.Ctx, n int) {
	r.slots, r.channels = make([][]int64, n), make([]chare.Direct[int64], n)
	r.remake(c, remaking{hi: n, replace: true})
	r.put(c, 1)
}

func (r *rack) landed(*chare.Ctx, none)       {}
func (r *rack) read(*chare.Ctx, none) []int64 { return slices.Concat(r.slots...) }

func (r *rack) remake(c *chare.Ctx, how remaking) {
	for i := how.lo; i < how.hi; i++ {
		slot := r.slots[i]
		if how.replace {
			slot = make([]int64, 1)
			copy(slot, r.slots[i])
		}
		r.channels[i] = chare.NewDirect(c, chare.Expose(c, slot), 0, 1, chare.To(chare.Self[rack](c), (*rack).landed))
		if how.ready {
			r.channels[i].Ready(c)
		}
		r.slots[i] = slot
	}
}

func (r *rack) put(c *chare.Ctx, value int64) {
	for _, channel := range r.channels {
		channel.From(c, []int64{value}).Put(c, done{})
	}
}

// leave takes the puts in the odd slots along unread.
func (r *rack) leave(c *chare.Ctx, _ none) {
	for i := 0; i < len(r.channels); i += 2 {
		r.channels[i].Ready(c)
	}
	c.MigrateTo(1)
}

// remakingCost returns the allocations for each of n channels, which are made again step at a time.
func remakingCost(t *testing.T, n, step int, how remaking) uint64 {
	var before, after runtime.MemStats
	charetest.Run(t, charetest.Config{PEs: 2, Seeds: 1, Args: []string{"+log-level", "error"}}, func(c *chare.Ctx) error {
		r := chare.New(c, (*rack).init, n, chare.OnPE(0))
		chare.WaitQuiescence(c)
		chare.Send(c, r, (*rack).leave, none{})
		chare.WaitQuiescence(c)
		runtime.ReadMemStats(&before)
		for how.lo = 0; how.lo < n; how.lo += step {
			how.hi = how.lo + step
			chare.Send(c, r, (*rack).remake, how)
			chare.WaitQuiescence(c)
		}
		runtime.ReadMemStats(&after)
		chare.Send(c, r, (*rack).put, 2)
		chare.WaitQuiescence(c)
		for i, got := range chare.Call(c, r, (*rack).read, none{}).Get(c) {
			expect((got == 1) == (i%2 == 1 && !how.ready), "%+v: slot %d has %d", how, i, got)
		}
		return nil
	})
	return (after.Mallocs - before.Mallocs) / uint64(n)
}

func TestRemakingAChannelCostsTheSameAmongMany(t *testing.T) {
	const few, many = 40, 320
	for _, replace := range []bool{false, true} {
		each, loop := remaking{replace: replace}, remaking{replace: replace, ready: true}
		if a, b := remakingCost(t, few, 1, each), remakingCost(t, many, 1, each); b > 2*a {
			t.Errorf("%+v: %d allocations for one of few, and %d for one of many", each, a, b)
		}
		if a, b := remakingCost(t, few, few, loop), remakingCost(t, many, many, loop); b > 2*a {
			t.Errorf("%+v: %d allocations for one of few, and %d for one of many", loop, a, b)
		}
	}
}
