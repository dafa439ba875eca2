package transfer_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

type delivery struct {
	first int64
	data  chare.Loan[int64]
	done  chare.Callback[none]
}

func init() {
	chare.Entry((*owner).take).Threaded()
	chare.Callable((*owner).lendAndLeave)
}

func (o *owner) take(c *chare.Ctx, d delivery) {
	dst := o.words[:d.data.Len()]
	is(await(c, func(cb done) { d.data.Take(c, make([]int64, len(dst)+1), cb) }), chare.ErrBounds)
	is(await(c, func(cb done) { d.data.Take(c, dst, cb) }), nil)
	expect(slices.Equal(dst, ramp(d.first, len(dst))), "wrong data from %d", d.first)
	if chare.Self[owner](c).Index() == (chare.Index{}) {
		d.done.Send(c, none{})
	}
}

func (o *owner) lendAndLeave(c *chare.Ctx, free chare.Callback[none]) chare.Loan[int64] {
	c.MigrateTo(0)
	return chare.Lend(c, o.words, 1, free)
}

func source(c *chare.Ctx, n int, allocate bool) []int64 {
	if allocate {
		_, mem := chare.Allocate[int64](c, n)
		return mem
	}
	return make([]int64, n)
}

func loan(c *chare.Ctx, allocate bool) {
	o, _ := newOwner(c, large, false)
	buffer := source(c, large+1, allocate)
	for _, n := range []int{large, 0, 1, large} {
		src, taken := buffer[1:][:n], chare.NewFuture[none](c)
		copy(src, ramp(int64(n), n))
		await(c, func(free chare.Callback[none]) {
			chare.Send(c, o, (*owner).take, delivery{int64(n), chare.Lend(c, src, 1, free), taken.Callback()})
		})
		clear(src)
		taken.Get(c)
	}

	free, back := chare.NewFuture[none](c), make([]int64, 5)
	lent := chare.Call(c, o, (*owner).lendAndLeave, free.Callback()).Get(c)
	chare.WaitQuiescence(c)
	expect(look(c, o).pe != 0, "the lender left with its loan open")
	is(await(c, func(cb done) { lent.Take(c, back, cb) }), nil)
	expect(slices.Equal(back, ramp(large, 5)), "took %v", back)
	free.Get(c)
	lookAt(c, o, 0)
}

func broadcastLoan(c *chare.Ctx, allocate bool) {
	const readers = 7
	all := chare.NewArray(c, chare.Shape{readers}, (*owner).init, spec{large, allocate})
	src := source(c, large, allocate)
	for round := range int64(2) {
		copy(src, ramp(round, large))
		await(c, func(free chare.Callback[none]) {
			chare.Broadcast(c, all, (*owner).take, delivery{round, chare.Lend(c, src, readers, free), chare.NewFuture[none](c).Callback()})
		})
		clear(src)
		chare.WaitQuiescence(c)
		for i := range readers {
			expect(slices.Equal(look(c, all.At(i)).words, ramp(round, large)), "element %d lacks round %d", i, round)
		}
	}
}

// The machine layer registers each region once, so one region means one registration.
func TestRepeatedLoansShareARegion(t *testing.T) {
	if err := chare.Run(chare.Config{PEs: 1}, func(c *chare.Ctx) error {
		lend := func(src []int64) (id uint64) {
			await(c, func(free chare.Callback[none]) {
				l := chare.Lend(c, src, 1, free)
				id = reflect.ValueOf(l).FieldByName("window").FieldByName("Region").FieldByName("ID").Uint()
				l.Take(c, nil, done{})
			})
			return id
		}
		buffer, once := make([]int64, large), make([]int64, 1)
		first, forgotten := lend(buffer), lend(once)
		for i := range 100 {
			expect(lend(make([]int64, 1)) != first && lend(buffer[i:]) == first, "loan %d has the wrong region", i)
		}
		expect(lend(once) != forgotten, "idle regions are kept without limit")
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}
