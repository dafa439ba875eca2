package collective_test

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	ctx  = chare.Ctx
	none = chare.None
	done = chare.Callback[none]
)

// cell is the chare of these tests.
type cell struct {
	Mark   int
	Values []float64
}

func (*cell) Regroup(*ctx, []cell) {}

var (
	idle   = entry(func(*cell, *ctx, none) {})
	ignore = entry(func(*cell, *ctx, int) {})
)

func entry[A any](m func(*cell, *ctx, A)) func(*cell, *ctx, A) {
	chare.Entry(m)
	return m
}

func threaded[A any](m func(*cell, *ctx, A)) func(*cell, *ctx, A) {
	chare.Entry(m).Threaded()
	return m
}

// onAll returns the body that runs work on each of an array's n elements, and waits until all have returned.
func onAll(n int, work func(e *cell, c *ctx, key int)) func(c *ctx) error {
	run := threaded(func(e *cell, c *ctx, _ none) { work(e, c, c.Index()[0]) })
	return func(c *ctx) error {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{})
		chare.Finish(c, func() { chare.Broadcast(c, a, run, none{}) })
		return nil
	}
}

// expect aborts the job unless got is want.
func expect[V any](c *ctx, what string, got, want V) {
	if !reflect.DeepEqual(got, want) {
		c.Abort(fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}

// fails runs a body under some seeds, each of which must end with an error that matches all the patterns.
func fails(t *testing.T, cfg charetest.Config, body func(c *ctx) error, patterns ...string) {
	t.Helper()
	for seed := range uint64(12) {
		err := charetest.Simulate(cfg, 1+seed, body)
		for _, pattern := range patterns {
			if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
				t.Fatalf("seed %d: want an error that matches %q, got %v", 1+seed, pattern, err)
			}
		}
	}
}

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){
		"model":       func() { chare.Main(runLargePlays) },
		"allocations": func() { chare.Main(countAllocations) },
		"flat":        func() { chare.Main(flatJobs[os.Args[1]]) },
		"sums":        func() { chare.Main(compareSums) },
	})
	os.Exit(m.Run())
}
