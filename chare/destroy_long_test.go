//go:build long

package chare_test

import "testing"

func init() { roundsOnProcesses = 1_000_000 }

func TestAPEMakesMoreCollectionsThanItHasSerialNumbers(t *testing.T) {
	const serials = 1 << 21
	run(t, 2, func(c *ctx) {
		old := temps(c)
		for n := range serials + serials/8 {
			if n%100 == 0 {
				destroyAfter(c, temps(c), (*temp).Count, tempSize)
			} else {
				noTemps(c).Destroy(c)
			}
		}
		destroyAfter(c, old, (*temp).Count, tempSize)
	})
}
