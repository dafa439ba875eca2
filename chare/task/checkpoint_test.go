package task_test

import (
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestMapsGoOnAfterARestartOnOtherPEs(t *testing.T) {
	dir := t.TempDir()
	save := func(c *ctx, desks chare.Array[desk]) {
		err := chare.Checkpoint(c, dir, desks)
		expect(c, err == nil, "%v", err)
	}
	for name, beforehand := range map[string]func(c *ctx, desks chare.Array[desk]){
		"after a Map": func(c *ctx, desks chare.Array[desk]) {
			recursion(c)
			save(c, desks)
		},
		"after one that was left": func(c *ctx, desks chare.Array[desk]) {
			for range fib.Map(c, endless(new(int))) {
				break
			}
			save(c, desks)
		},
		"inside the loop": func(c *ctx, desks chare.Array[desk]) {
			n := 0
			for got := range square.Map(c, upTo(200)) {
				expect(c, got == n*n, "result %d is %d", n, got)
				if n++; n == 50 {
					save(c, desks)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, charetest.Config{PEs: 2, Seeds: 2}, func(c *ctx) {
				beforehand(c, chare.NewArray(c, chare.Shape{3}, (*desk).Init, none{}))
			})
			for _, pes := range []int{1, 5} {
				simulate(t, charetest.Config{PEs: pes, Seeds: 2, Args: []string{"+restart", dir}}, func(c *ctx) {
					var desks chare.Array[desk]
					expect(c, chare.Restored(c, &desks), "the job was not restored")
					expectEqual(c, chare.Call(c, desks.At(2), (*desk).MapAndMove, 40).Get(c), squares(40))
					recursion(c)
				})
			}
		})
	}
}

func TestACheckpointNamesATaskThatStillWaits(t *testing.T) {
	script = func(c *ctx, n int) int {
		if n == 0 {
			chare.NewFuture[none](c).Get(c)
		}
		return n
	}
	simulate(t, charetest.Config{PEs: 1, Seeds: 1}, func(c *ctx) {
		for range scripted.MapUnordered(c, upTo(2)) {
			break
		}
		err := chare.Checkpoint(c, t.TempDir(), 0)
		expect(c, err != nil && strings.Contains(err.Error(), "task.runScript waits for "), "got %v", err)
	})
}
