package chare_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// These programs ran under the first release, and lie close to what later features need.

type veteran struct {
	heard int
	made  [2]chare.Future[*int]
}

func init() {
	chare.Entry((*veteran).Init)
	chare.Entry((*veteran).Hear)
	chare.Entry((*veteran).Sum)
	chare.Entry((*veteran).Announce)
	chare.Entry((*veteran).Free)
	chare.Entry((*veteran).Load)
	chare.Callable((*veteran).IsLoaded).Threaded()
}

func (*veteran) Init(*ctx, none) {}

func (v *veteran) Hear(*ctx, none) { v.heard++ }

func (v *veteran) Sum(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, v.heard, chare.Sum[int](), to, chare.Tag(math.MinInt+1))
}

func (v *veteran) Announce(c *ctx, s chare.Section[veteran]) {
	chare.Broadcast(c, s, (*veteran).Hear, none{})
	v.heard++
	next := (*veteran).Announce
	if v.heard == 5 {
		next = (*veteran).Free
	}
	chare.Send(c, chare.Self[veteran](c), next, s)
}

func (*veteran) Free(c *ctx, s chare.Section[veteran]) { s.Free(c) }

// A node group's entries run on several PEs, and Iterate has a stream of reductions.
func TestFreeFollowsANodeGroupsBroadcastsAndTheSecondLowestTagIsFree(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 6, PEsPerNode: 3, Seeds: 100}, func(c *ctx) error {
		all := chare.NewArray(c, chare.Shape{6}, (*veteran).Init, none{})
		nodes := chare.NewNodeGroup(c, (*veteran).Init, none{})
		chare.Send(c, nodes.At(0), (*veteran).Announce, all.Section(c, []chare.Index{{4}, {5}}))
		chare.WaitQuiescence(c)
		sum := chare.NewFuture[int](c)
		chare.Broadcast(c, all, (*veteran).Sum, sum.Callback())
		if got := sum.Get(c); got != 10 {
			return fmt.Errorf("the section heard %d broadcasts, want 10", got)
		}
		return nil
	})
}

func (v *veteran) Load(c *ctx, i int) { v.made[i] = chare.Go(c, func() *int { return &v.heard }) }

func (v *veteran) IsLoaded(c *ctx, i int) bool { return v.made[i].Get(c) == &v.heard }

func TestANodeGroupGetsTheVeryResultOfGoOnAnyPE(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, PEsPerNode: 3, Seeds: 60}, func(c *ctx) error {
		member := chare.NewNodeGroup(c, (*veteran).Init, none{}).At(0)
		for i := range 2 {
			chare.Send(c, member, (*veteran).Load, i)
			chare.WaitQuiescence(c)
			if !chare.Call(c, member, (*veteran).IsLoaded, i).Get(c) {
				return fmt.Errorf("result %d is a copy", i)
			}
		}
		return nil
	})
}
