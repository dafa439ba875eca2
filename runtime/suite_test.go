package runtime_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/runtime"
)

// suite holds bodies that must pass on any number of PEs, over any transport.
var suite = map[string]func(pe *runtime.PE){
	"barrier": barrier, "short and reply": shortAndReply, "medium": medium, "long": long,
	"targets": targets, "early": early, "flood": flood, "rally": rally,
	"put and get": putAndGet, "local completion": localCompletion, "large": large, "watch": watch,
	"refusals": refusals, "withdraw race": withdrawRace, "quiescence": quiescence,
	"completion ids": completionIDs, "completion flood": completionFlood, "atomics": atomics, "lock": lock,
}

var programs = map[string]func(pe *runtime.PE) error{
	"suite": func(pe *runtime.PE) error {
		for _, name := range slices.Sorted(maps.Keys(suite)) {
			suite[name](pe)
			pe.Barrier()
			if pe.ID() == 0 {
				fmt.Println("passed", name)
			}
		}
		return nil
	},
	"try":  trySendToStalledProcess,
	"idle": idleNode,
	"exit": func(pe *runtime.PE) error {
		if pe.ID() == pe.NumPEs()-1 {
			pe.Exit(7)
		}
		pe.Barrier()
		return nil
	},
	"deadlock": func(pe *runtime.PE) error {
		if pe.ID() == 1 {
			pe.Barrier()
		}
		return nil
	},
}

func TestMain(m *testing.M) {
	mains := map[string]func(){}
	for name, body := range programs {
		mains[name] = func() { runtime.Main(body) }
	}
	jobtest.Dispatch(mains)
	goleak.VerifyTestMain(m)
}

func TestSuiteInOneProcess(t *testing.T) {
	for name, body := range suite {
		for _, pes := range []int{1, 2, 3} {
			t.Run(fmt.Sprint(name, "/", pes), func(t *testing.T) { run(t, pes, body) })
		}
	}
}

func launch(t *testing.T, program, args string) jobtest.Result {
	t.Helper()
	return jobtest.Run(t, jobtest.Job{Program: program, Args: strings.Fields(args)})
}

func TestSuiteAcrossProcesses(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for _, layout := range jobtest.Layouts(transport) {
			t.Run(transport+layout, func(t *testing.T) {
				out := launch(t, "suite", layout+" +transport "+transport).OK(t)
				if got := strings.Count(out, "passed"); got != len(suite) {
					t.Errorf("%d of %d passed:\n%s", got, len(suite), out)
				}
			})
		}
	}
}

func run(t *testing.T, pes int, body func(pe *runtime.PE)) {
	t.Helper()
	if err := attempt(pes, body); err != nil {
		t.Fatal(err)
	}
}

func attempt(pes int, body func(pe *runtime.PE), args ...string) error {
	return runtime.Run(runtime.Config{PEs: pes, Args: args}, func(pe *runtime.PE) error {
		body(pe)
		return nil
	})
}

// expect panics, which ends the job with the caller's stack.
func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Errorf(format, args...))
	}
}

func is(err, want error) { expect(errors.Is(err, want), "got %v, want %v", err, want) }

func ok(err error) { is(err, nil) }

func next(pe *runtime.PE) int     { return (pe.ID() + 1) % pe.NumPEs() }
func previous(pe *runtime.PE) int { return (pe.ID() + pe.NumPEs() - 1) % pe.NumPEs() }

// pattern returns bytes that differ by seed and by place, and are never 0.
func pattern(seed, n int) []byte {
	b := make([]byte, n)
	for i := range min(n, 251) {
		b[i] = byte((seed*7+i)%251 + 1)
	}
	for filled := 251; filled < n; filled *= 2 {
		copy(b[filled:], b[:filled])
	}
	return b
}

// withRegions runs test on heap memory and then on allocated memory, with this
// PE's elements and every PE's region.
func withRegions[T any](pe *runtime.PE, n int, test func(mine []T, all []runtime.Region[T])) {
	heap := make([]T, n)
	exposed, err := runtime.Expose(pe, heap)
	ok(err)
	allocated, pooled, err := runtime.Allocate[T](pe, n)
	ok(err)
	for i, r := range []runtime.Region[T]{exposed, allocated} {
		expect(r.Len() == n && r.Owner() == pe.ID(), "region of %d on PE %d", r.Len(), r.Owner())
		test([][]T{heap, pooled}[i], runtime.Allgather(pe, r))
		pe.Barrier()
		if err := r.Withdraw(pe).Wait(); !errors.Is(err, runtime.ErrStale) { // a test may have done it
			ok(err)
		}
	}
}
