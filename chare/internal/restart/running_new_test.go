//go:build !fixture

package restart

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestARunningJobOpensInARebuiltProgram(t *testing.T) { readRunning(t, "testdata/v2-running") }

// It still is not after a later checkpoint, which saves the futures of its own run.
func TestAFutureThatFormat1DidNotSaveIsNamed(t *testing.T) {
	type later struct {
		roots
		fresh chare.Future[int]
	}
	from := func(dir string) charetest.Config {
		return charetest.Config{PEs: 3, Args: []string{"+restart", dir}}
	}
	again := t.TempDir()
	check(t, charetest.Simulate(from("testdata/v1"), 1, func(c *ctx) error {
		r := later{fresh: chare.NewFuture[int](c)}
		chare.Restored(c, &r.roots)
		r.fresh.Callback().Send(c, 8)
		return chare.Checkpoint(c, again, r)
	}))
	for _, use := range []func(*ctx, chare.Future[int]){
		func(c *ctx, f chare.Future[int]) { f.Get(c) },
		func(c *ctx, f chare.Future[int]) { f.Callback().Send(c, 1) },
	} {
		first := charetest.Simulate(from("testdata/v1"), 1, func(c *ctx) error {
			var r roots
			chare.Restored(c, &r)
			use(c, r.unused)
			return nil
		})
		second := charetest.Simulate(from(again), 1, func(c *ctx) error {
			var r later
			chare.Restored(c, &r)
			if n := r.fresh.Get(c); n != 8 {
				return fmt.Errorf("the later future has %d", n)
			}
			use(c, r.unused)
			return nil
		})
		for _, err := range []error{first, second} {
			if !strings.Contains(fmt.Sprint(err), "an earlier release wrote that checkpoint, and did not save futures") {
				t.Errorf("got error %v", err)
			}
		}
	}
}
