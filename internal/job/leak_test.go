package job_test

import (
	"errors"
	"path/filepath"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
)

func TestRunLeavesNoGoroutine(t *testing.T) {
	dir := t.TempDir()
	for name, end := range map[string]func(c *ctx) error{
		"a return":     func(*ctx) error { return nil },
		"an error":     func(*ctx) error { return errors.New("failed") },
		"a panic":      func(*ctx) error { panic("failed") },
		"a Goexit":     func(*ctx) error { runtime.Goexit(); return nil },
		"a deadlock":   func(c *ctx) error { return chare.NewFuture[error](c).Get(c) },
		"a Go's panic": func(c *ctx) error { return chare.Go(c, func() error { panic("failed") }).Get(c) },
		"a checkpoint": func(c *ctx) error { return chare.Checkpoint(c, filepath.Join(dir, "saved"), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			args := []string{"+trace", filepath.Join(dir, "run.trace"), "+monitor", "0"}
			err := chare.Run(chare.Config{PEs: 2, Args: args}, func(c *ctx) error {
				chare.New(c, (*cell).Fetch, 0, lastPE(c))
				chare.ParallelFor(c, 100, func(int, int) {})
				chare.WaitQuiescence(c)
				return end(c)
			})
			if succeeds := name == "a return" || name == "a checkpoint"; succeeds != (err == nil) {
				t.Errorf("got %v", err)
			}
			goleak.VerifyNone(t)
		})
	}
}
