package chare_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

type (
	ctx  = chare.Ctx
	none = chare.None
)

// actor is the chare of most tests. Its entries are func literals.
type actor struct {
	n     int
	log   []int
	Stuck func() // so it cannot move
}

var idle = entry(func(*mover, *ctx, none) {})

// mover is an actor that can move.
type mover struct {
	n, arrivals int
	log         []int
	done        chare.Callback[int]
}

func (m *mover) Arrived(*ctx) { m.arrivals++ }

func entry[T, A any](m func(*T, *ctx, A)) func(*T, *ctx, A) {
	chare.Entry(m)
	return m
}

func threaded[T, A any](m func(*T, *ctx, A)) func(*T, *ctx, A) {
	chare.Entry(m).Threaded()
	return m
}

func callable[T, A, R any](m func(*T, *ctx, A) R) func(*T, *ctx, A) R {
	chare.Callable(m)
	return m
}

var peek = callable(func(m *mover, _ *ctx, _ none) mover { return *m })

func stateOf(c *ctx, p chare.Proxy[mover]) mover { return chare.Call(c, p, peek, none{}).Get(c) }

func lastPE(c *ctx) chare.Option { return chare.OnPE(c.NumPEs() - 1) }

// expect aborts the job unless got is want.
func expect[V any](c *ctx, what string, got, want V) {
	if !reflect.DeepEqual(got, want) {
		c.Abort(fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// A scenario checks its own results, on any number of PEs. Each runs in one
// process, in the simulator, and in real processes over each transport.
var scenarios = map[string]func(c *ctx){}

// programs are those that tests run under the launcher.
var programs = map[string]func(){"scenarios": func() {
	chare.Main(func(c *ctx) error {
		for _, name := range os.Args[1:] {
			fmt.Println(name)
			scenarios[name](c)
			chare.WaitQuiescence(c)
		}
		for _, script := range newChurnScriptsForScenarios(c.NumPEs()) {
			err := churn(c, script, "")
			if err != nil {
				return err
			}
		}
		return nil
	})
}}

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func succeeding(body func(c *ctx)) func(c *ctx) error {
	return func(c *ctx) error {
		body(c)
		chare.WaitQuiescence(c)
		return nil
	}
}

func run(t testing.TB, pes int, body func(c *ctx), args ...string) {
	t.Helper()
	if err := chare.Run(chare.Config{PEs: pes, Args: args}, succeeding(body)); err != nil {
		t.Fatalf("on %d PEs: %v", pes, err)
	}
}

func TestScenarios(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) {
			run(t, 1, scenarios[name])
			run(t, 2, scenarios[name])
			run(t, 3, scenarios[name])
			charetest.Run(t, charetest.Config{PEs: 6, PEsPerNode: 2, Seeds: 3}, succeeding(scenarios[name]))
			charetest.Run(t, charetest.Config{PEs: 19, Seeds: 1, Args: []string{"+tree", "hypercube"}}, succeeding(scenarios[name]))
		})
	}
}

func TestScenariosOnProcesses(t *testing.T) {
	names := slices.Sorted(maps.Keys(scenarios))
	if testing.Short() { // on an emulated processor, which has the conformance suite for bulk
		names = slices.DeleteFunc(names, func(name string) bool { return name == "PEs flood each other" || name == "messages of every size" })
	}
	for _, transport := range jobtest.Transports() {
		for _, size := range jobtest.Layouts(transport) {
			t.Run(transport+" "+size, func(t *testing.T) {
				out := jobtest.Run(t, jobtest.Job{Program: "scenarios", Args: slices.Concat(strings.Fields(size), []string{"+transport", transport}, names)}).OK(t)
				if n := strings.Count(out, "\n"); n != len(names) {
					t.Errorf("%d of %d scenarios ran", n, len(names))
				}
			})
		}
	}
}
