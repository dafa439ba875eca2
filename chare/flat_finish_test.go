package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

func TestFinishRunsInFlatMemory(t *testing.T) {
	flat(t, flatSlack, func(c *ctx) func(int) {
		movers := chare.NewArray(c, chare.Shape{flatPEs}, idle, none{})
		return func(first int) {
			chare.Finish(c, func() {
				for n := first; n < first+flatBatch; n++ {
					chare.Finish(c, func() { chare.Broadcast(c, movers, countAndRoam, n) })
				}
			})
		}
	})
}
