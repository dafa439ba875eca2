package job_test

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// Nothing in this package may refer to Main: the tests of Run need a program without it.

type (
	ctx  = chare.Ctx
	none = chare.None
)

// programs are those that tests run in other processes.
var programs = map[string]func(){}

func TestMain(m *testing.M) {
	jobtest.Dispatch(programs)
	goleak.VerifyTestMain(m)
}

// runProgram runs one of programs without a launcher.
func runProgram(t *testing.T, name string, env []string, args ...string) jobtest.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), jobtest.Self(t), args...)
	cmd.Env = append(append(os.Environ(), jobtest.Env(name)...), env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return jobtest.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// warnings collects what a job logs.
type warnings struct {
	mu  sync.Mutex
	all []string
}

func (w *warnings) Run(_ *zerolog.Event, _ zerolog.Level, message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = append(w.all, message)
}

func (w *warnings) Write(p []byte) (int, error) { return len(p), nil }

func (w *warnings) list() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.all
}

// app returns a job that logs to w, and has the given +warn-after even in the simulator.
func (w *warnings) app(warnAfter time.Duration, body func(c *ctx)) job.App {
	app := assembly.App(func(c *object.Context) error {
		body((*ctx)(c))
		return nil
	})
	start := app.Start
	app.Start = func(j *job.Job) error {
		j.Node.Config().Log = zerolog.New(w).Hook(w)
		j.Node.Config().WarnAfter = warnAfter
		return start(j)
	}
	return app
}

// cell is the chare of these tests.
type cell struct{ n int }

func init() {
	for _, m := range []func(*cell, *ctx, none){(*cell).Add, (*cell).Spin, (*cell).Tick} {
		chare.Entry(m)
	}
	for _, m := range []func(*cell, *ctx, time.Duration){(*cell).Fetch, (*cell).Block} {
		chare.Entry(m)
	}
	chare.Entry((*cell).Bounce)
	chare.Callable((*cell).Count)
	chare.Callable((*cell).Open)
}

func (x *cell) Add(*ctx, none)                { x.n++ }
func (x *cell) Count(*ctx, none) int          { return x.n }
func (x *cell) Block(_ *ctx, d time.Duration) { time.Sleep(d) }
func (x *cell) Spin(c *ctx, _ none)           { chare.Send(c, chare.Self[cell](c), (*cell).Spin, none{}) }
func (x *cell) Bounce(c *ctx, to chare.Proxy[cell]) {
	chare.Send(c, to, (*cell).Bounce, chare.Self[cell](c))
}

func (x *cell) Fetch(c *ctx, d time.Duration) {
	chare.Go(c, func() none {
		time.Sleep(d)
		return none{}
	})
}

func (x *cell) Tick(c *ctx, _ none) {
	const period = 7013 * time.Microsecond // in a bubble, a round one would meet every wave
	c.After(period, chare.To(chare.Self[cell](c), (*cell).Tick))
}

func (x *cell) Open(c *ctx, _ none) chare.Region[int] { return chare.Expose(c, make([]int, 1)) }

func lastPE(c *ctx) chare.Option { return chare.OnPE(c.NumPEs() - 1) }

func sleep(c *ctx, d time.Duration) { chare.NewFuture[none](c).GetWithin(c, d) }
