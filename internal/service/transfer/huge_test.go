package transfer_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/testnet"
	"github.com/charmgo-hpc/charmgo/machine"
)

func init() {
	chare.Callable((*borrower).length)
	chare.Callable((*borrower).expose)
}

func (*borrower) length(_ *chare.Ctx, data []byte) int { return len(data) }

func (b *borrower) expose(c *chare.Ctx, _ none) chare.Region[byte] { return chare.Expose(c, b.mem) }

func TestAHugeSliceIsRegisteredOnceHoweverItTravels(t *testing.T) {
	const size, expiry = 33 << 20, 5 * time.Second // that of a free slab
	var registered atomic.Int32
	open := testnet.Fabric(machine.CanRead | machine.CanWrite)
	net := testnet.Start(t, 2, machine.Tuning{LockedBytes: 1 << 30}, func(env machine.Env) (machine.Device, error) {
		dev, err := open(env)
		return counted{dev, func(mem []byte) {
			if len(mem) >= size {
				registered.Add(1)
			}
		}}, err
	})
	src, began := testnet.Pattern(size, 1), time.Now()
	runOn(t, net, func(c *chare.Ctx) {
		b := chare.New(c, (*borrower).init, size, chare.OnPE(1))
		r := chare.Call(c, b, (*borrower).expose, none{}).Get(c)
		for range 2 {
			expect(chare.Call(c, b, (*borrower).length, src).Get(c) == size, "the argument is cut short")
			is(await(c, func(cb done) { r.Put(c, 0, src, cb) }), nil)
			is(await(c, func(cb done) { r.Get(c, 0, src, cb) }), nil)
			at := chare.NewFuture[uint64](c)
			await(c, func(free chare.Callback[none]) {
				chare.Send(c, b, (*borrower).take, offer{1, chare.Lend(c, src, 1, free), at.Callback()})
			})
			at.Get(c)
		}
	})
	if net.Count("pool.released") > 0 && time.Since(began) > expiry {
		t.Skip("the messages were too far apart to count as repeated")
	}
	if got := registered.Load(); got != 4 {
		t.Errorf("%d registrations; want a slice and a buffer at each end", got)
	}
}
