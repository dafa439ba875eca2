package task_test

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/chare/task"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	os.Exit(m.Run())
}

var (
	square = task.Register(squareOf)
	negate = task.Register(func(_ *ctx, n int) (int, error) { return -n, nil })

	// scripted runs what a test has put in script, so it serves one job of one process at a time.
	scripted = task.Register(runScript)
	script   func(c *ctx, n int) int
)

func squareOf(_ *ctx, n int) (int, error)  { return n * n, nil }
func runScript(c *ctx, n int) (int, error) { return script(c, n), nil }

// A mapper is a Func's Map or MapUnordered.
type mapper[A, R any] func(*ctx, iter.Seq[A]) iter.Seq2[R, error]

func bothOrders[A, R any](f *task.Func[A, R]) []mapper[A, R] {
	return []mapper[A, R]{f.Map, f.MapUnordered}
}

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

// endless counts its values in *drawn.
func endless(drawn *int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for *drawn = 1; yield(*drawn - 1); *drawn++ {
		}
	}
}

// values aborts at an error.
func values[R any](c *ctx, results iter.Seq2[R, error]) iter.Seq[R] {
	return func(yield func(R) bool) {
		for r, err := range results {
			if err != nil {
				c.Abort(err)
			}
			if !yield(r) {
				return
			}
		}
	}
}

func collect[R any](c *ctx, results iter.Seq2[R, error]) []R {
	return slices.Collect(values(c, results))
}

func squares(n int) (all []int) {
	for i := range n {
		all = append(all, i*i)
	}
	return all
}

func expect(c *ctx, ok bool, format string, args ...any) {
	if !ok {
		c.Abort(fmt.Errorf(format, args...))
	}
}

func expectEqual[V comparable](c *ctx, got, want []V) {
	expect(c, slices.Equal(got, want), "got %v, want %v", got, want)
}

func sleep(c *ctx, d time.Duration) {
	done := chare.NewFuture[none](c)
	c.After(d, done.Callback())
	done.Get(c)
}

func simulate(t *testing.T, cfg charetest.Config, body func(c *ctx)) {
	t.Helper()
	charetest.Run(t, cfg, func(c *ctx) error {
		body(c)
		return nil
	})
}

func runOn(t *testing.T, pes int, body func(c *ctx)) {
	t.Helper()
	err := chare.Run(chare.Config{PEs: pes}, func(c *ctx) error {
		body(c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func expectFailure(t *testing.T, body func(c *ctx), texts ...string) {
	t.Helper()
	err := charetest.Simulate(charetest.Config{PEs: 2}, 1, func(c *ctx) error {
		body(c)
		return nil
	})
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q: %v", text, err)
		}
	}
}
