package scheduling_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

// actor is the chare of these tests. Its entries are func literals.
type actor struct {
	open bool
	log  []int
}

var (
	idle  = entry(func(*actor, *ctx, none) {})
	logOf = callable(func(a *actor, _ *ctx, _ none) []int { return a.log })
)

func entry[A any](m func(*actor, *ctx, A)) func(*actor, *ctx, A) {
	chare.Entry(m)
	return m
}

func threaded[A any](m func(*actor, *ctx, A)) func(*actor, *ctx, A) {
	chare.Entry(m).Threaded()
	return m
}

func callable[A, R any](m func(*actor, *ctx, A) R) func(*actor, *ctx, A) R {
	chare.Callable(m)
	return m
}

func at(priority int) chare.Option { return chare.Priority(int64(priority)) }

// run runs body on real PEs, and then waits for quiescence. On one PE the order of work is fixed,
// which it is not in the simulator.
func run(t *testing.T, pes int, body func(c *ctx), args ...string) {
	t.Helper()
	err := chare.Run(chare.Config{PEs: pes, Args: args}, func(c *ctx) error {
		body(c)
		chare.WaitQuiescence(c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
