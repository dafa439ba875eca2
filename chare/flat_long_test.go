//go:build long

package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

func init() { flatTotal, flatSlack = 1_000_000, 1<<20 }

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
