//go:build long

package chare_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

var weighProcess = entry(func(_ *mover, c *ctx, to chare.Callback[[]int]) { chare.Gather(c, liveHeap(), to) })

func init() {
	programs["flat values"] = func() {
		chare.Main(func(c *ctx) error {
			futures, channels, scales := futureRounds(c), channelRounds(c), chare.NewNodeGroup(c, idle, none{})
			weigh := func() []int {
				chare.WaitQuiescence(c)
				heaps := chare.NewFuture[[]int](c)
				chare.Broadcast(c, scales, weighProcess, heaps.Callback())
				return heaps.Get(c)
			}
			var early []int
			for first := 0; first < flatTotal; first += flatBatch {
				futures(first)
				if channels(first); first == flatTotal/10 {
					early = weigh()
				}
			}
			for process, late := range weigh() {
				if fmt.Printf("process %d grew by %d KiB\n", process, (late-early[process])>>10); late-early[process] > flatSlack {
					return fmt.Errorf("process %d grew from %d to %d bytes", process, early[process], late)
				}
			}
			return nil
		})
	}
}

func TestFuturesTimersAndChannelsRunInFlatMemoryInEveryProcess(t *testing.T) {
	t.Log(jobtest.Run(t, jobtest.Job{Program: "flat values", Args: []string{"+p2"}, Timeout: 10 * time.Minute}).OK(t))
}
