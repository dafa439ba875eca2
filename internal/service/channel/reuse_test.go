package channel_test

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// A trader swaps a value with its peer twice over one tag, and ends while notices are on their way.
type trader struct{}

type trade struct {
	Peer   chare.Proxy[trader]
	Closed chare.Callback[chare.None]
	Second bool
}

func init() {
	chare.Entry((*trader).Init)
	chare.Entry((*trader).Trade).Threaded()
}

func (*trader) Init(*chare.Ctx, chare.None) {}

func (*trader) Trade(c *chare.Ctx, t trade) {
	end := chare.NewChannel[int](c, t.Peer, 0)
	end.Send(c, 1)
	end.Recv(c)
	end.Close(c)
	t.Closed.Send(c, chare.None{})
	if t.Second {
		c.Destroy()
	}
}

func tradeTwice(c *chare.Ctx, pair [2]chare.Proxy[trader], thenEnd bool) {
	for round := range 2 {
		closed := [2]chare.Future[chare.None]{chare.NewFuture[chare.None](c), chare.NewFuture[chare.None](c)}
		for i, end := range pair {
			chare.Send(c, end, (*trader).Trade, trade{pair[1-i], closed[i].Callback(), thenEnd && round == 1})
		}
		closed[0].Get(c)
		closed[1].Get(c)
	}
}

func TestNothingIsLeftWhenAnElementWritesToASingleAndBothEnd(t *testing.T) {
	dir := t.TempDir()
	charetest.Run(t, charetest.Config{Seeds: 3}, func(c *chare.Ctx) error {
		const pairs = 60
		all := chare.NewArray(c, chare.Shape{pairs}, (*talker).Do, nothing)
		for i := range pairs {
			p := couple{A: all.At(i), B: chare.New(c, (*talker).Do, nothing)}
			chare.Finish(c, func() {
				tell(c, p.A, func(c *chare.Ctx) { sendAndClose(c, p.ofA(c), 0, 1); c.Destroy() })
				tell(c, p.B, func(c *chare.Ctx) { receive(c, p.ofB(c), 0, 1); p.ofB(c).Close(c); c.Destroy() })
			})
		}
		if n := ends(t, c, dir); n != 0 {
			return fmt.Errorf("%d ends are left", n)
		}
		return nil
	})
}

func TestEndsMayEndStraightAfterTheyReuseATag(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 150, Migrate: 0.1}, func(c *chare.Ctx) error {
		single := func() chare.Proxy[trader] { return chare.New(c, (*trader).Init, chare.None{}) }
		chare.Finish(c, func() {
			all := chare.NewArray(c, chare.Shape{3}, (*trader).Init, chare.None{})
			tradeTwice(c, [2]chare.Proxy[trader]{single(), single()}, true)
			tradeTwice(c, [2]chare.Proxy[trader]{single(), all.At(2)}, true)
			tradeTwice(c, [2]chare.Proxy[trader]{all.At(0), all.At(1)}, false)
			all.Destroy(c)
		})
		return nil
	})
}
