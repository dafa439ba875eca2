package task_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

var programs = map[string]func(){
	"scenarios": func() {
		chare.Main(func(c *ctx) error {
			for _, s := range scenarios {
				s.run(c)
			}
			return nil
		})
	},
	"bad input":  func() { registerAndRun(takesAChannel) },
	"bad result": func() { registerAndRun(givesAFunc) },
	"any order":  func() { registerInEitherOrder(triple, quadruple) },
	"twins":      func() { registerInEitherOrder(adder(20), adder(30)) },
}

func takesAChannel(*ctx, chan int) (int, error) { return 0, nil }
func givesAFunc(*ctx, int) (func(), error)      { return func() {}, nil }
func triple(_ *ctx, n int) (int, error)         { return 3 * n, nil }
func quadruple(_ *ctx, n int) (int, error)      { return 4 * n, nil }

func registerAndRun[A, R any](f func(*ctx, A) (R, error)) {
	task.Register(f)
	chare.Main(func(*ctx) error { return nil })
}

// registerInEitherOrder registers b first in the one process that makes the folder in its argument.
func registerInEitherOrder(a, b func(*ctx, int) (int, error)) {
	if os.Mkdir(os.Args[1], 0o700) == nil {
		task.Register(b)
	}
	f := task.Register(a)
	task.Register(b)
	chare.Main(func(c *ctx) error {
		n := 0
		for got := range f.Map(c, upTo(20_000)) {
			want, _ := a(c, n)
			expect(c, got == want, "result %d is %d", n, got)
			n++
		}
		return nil
	})
}

func TestScenariosOnProcesses(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		jobtest.Run(t, jobtest.Job{Program: "scenarios", Args: []string{"+p4", "++ppn", "2", "+transport", transport}}).OK(t)
	}
}

func TestATypeThatCannotTravelFailsTheJob(t *testing.T) {
	jobtest.Run(t, jobtest.Job{Program: "bad input", Args: []string{"+p1"}}).Fails(t, "the input of takesAChannel cannot travel", "chan int")
	jobtest.Run(t, jobtest.Job{Program: "bad result", Args: []string{"+p1"}}).Fails(t, "the result of givesAFunc cannot travel")
}

func TestProcessesMayRegisterInAnyOrderButNotTwins(t *testing.T) {
	run := func(program string) jobtest.Result {
		return jobtest.Run(t, jobtest.Job{Program: program, Args: []string{"+p2", filepath.Join(t.TempDir(), "first")}})
	}
	run("any order").OK(t)
	if strconv.IntSize == 64 { // what a closure has captured is not read on other processors
		run("twins").Fails(t, "are different programs")
	}
}

func TestATraceNamesTheFunction(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	err := chare.Run(chare.Config{PEs: 2, Args: []string{"+trace", path}}, func(c *ctx) error {
		expectEqual(c, collect(c, square.Map(c, upTo(9))), squares(9))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	trace, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(trace, []byte("squareOf")) || bytes.Contains(trace, []byte("runScript")) {
		t.Errorf("the trace should name just the function that ran: %v\n%q", err, trace)
	}
}
