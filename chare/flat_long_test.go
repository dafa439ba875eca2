//go:build long

package chare_test

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func init() {
	flatTotal, flatSlack = 1_000_000, 1<<20
	programs["flat values"] = func() {
		chare.Main(func(c *ctx) error {
			rounds := []func(first int){futureRounds(c), channelRounds(c), finishRounds(c)}
			return heaptest.Flat(c, flatTotal, flatBatch, flatSlack, func(first int) {
				for _, batch := range rounds {
					batch(first)
				}
			})
		})
	}
}

func TestFuturesTimersChannelsAndFinishRunInFlatMemoryInEveryProcess(t *testing.T) {
	jobtest.Run(t, jobtest.Job{Program: "flat values", Args: []string{"+p2", "++ppn", "1"}, Timeout: 10 * time.Minute}).OK(t)
}

// Each message leaves its sender a guess about an element that is then
// destroyed. Only a long run fills the bounded cache of them.
func TestGuessesAboutTheDeadStayBounded(t *testing.T) {
	const cacheBytes = 4 << 20
	flat(t, cacheBytes+flatSlack, func(c *ctx) func(int) {
		a := chare.NewSparseArray[mayfly](c, chare.Shape{flatTotal})
		return func(first int) {
			var ends [flatBatch]chare.Future[int]
			for i := range ends {
				ends[i] = chare.NewFuture[int](c)
				chare.Insert(c, a.At(first+i), (*mayfly).Roam, none{})
				chare.Send(c, a.At(first+i), (*mayfly).Die, ends[i].Callback())
			}
			for i, end := range ends {
				expect(c, "index", end.Get(c), first+i)
			}
			a.DoneInserting(c)
		}
	})
}
