package snapshot_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

func TestATwinIsRefusedUntilTheOwnerEnds(t *testing.T) {
	dir := t.TempDir()
	twin := func() error {
		return chare.Run(chare.Config{PEs: 1, Args: []string{"+restart", dir}}, func(c *ctx) error {
			var step int
			chare.Restored(c, &step)
			return chare.Checkpoint(c, dir, step+10)
		})
	}
	check(t, chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
		for step := range 2 {
			if err := chare.Checkpoint(c, dir, step); err != nil {
				return err
			}
			wantError(t, chare.Checkpoint(c, dir, func() {}), "func()") // a failure does not free the folder
			wantError(t, chare.Go(c, twin).Get(c), dir, "another job is using this folder")
		}
		return nil
	}))
	check(t, twin())
	check(t, resume(dir, 1, func(_ *ctx, step int) {
		if step != 11 {
			t.Errorf("the folder has step %d, want 11", step)
		}
	}))
}
