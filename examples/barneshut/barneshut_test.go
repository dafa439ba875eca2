package main

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// With no opening angle, a single lost, repeated or stale node shows.
func TestExactInAnyOrderOfDelivery(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 6, PEsPerNode: 2, Seeds: 8, Migrate: 0.05}, func(c *chare.Ctx) error {
		cl := newCluster(c, plummer(300), 7, 0)
		first := cl.accelerate(c)
		chare.Broadcast(c, cl.pieces, (*Piece).Move, chare.None{})
		cl.accelerate(c)
		if e := relativeError(cl.bodies(c)); !(e < 1e-12) {
			return fmt.Errorf("the accelerations differ from direct summation by %g", e)
		}
		// Each tree has 42 or 43 bodies, so 4 leaves and 7 nodes.
		if most := c.NumNodes() * 7 * 7; first.Fetched > most {
			return fmt.Errorf("%d fetches, but once for each node and process is %d", first.Fetched, most)
		}
		return nil
	})
}
