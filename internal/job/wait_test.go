package job_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/runtime"
)

const warnAfter = 100 * time.Millisecond

// warningsOf runs a real job on the clock of a bubble.
func warningsOf(t *testing.T, limit time.Duration, body func(c *ctx)) []string {
	t.Helper()
	var w warnings
	synctest.Test(t, func(t *testing.T) {
		if err := job.Run(3, nil, w.app(limit, body)); err != nil {
			t.Error(err)
		}
	})
	return w.list()
}

func expectWarnings(t *testing.T, got []string, patterns ...string) {
	t.Helper()
	ok := len(got) == len(patterns)
	for i := 0; ok && i < len(got); i++ {
		ok = regexp.MustCompile("(?s)" + patterns[i]).MatchString(got[i])
	}
	if !ok {
		t.Errorf("got the warnings\n%s\nwant %q", strings.Join(got, "\n"), patterns)
	}
}

func TestALongWaitNamesItsReason(t *testing.T) {
	const (
		fetch = `PE 2: work is unfinished in a Go function of cell\S*\.Fetch`
		quiet = `^WaitQuiescence or OnQuiescence has waited 100ms .*`
	)
	fetchFor := func(c *ctx, d time.Duration) { chare.New(c, (*cell).Fetch, d, lastPE(c)) }
	for name, test := range map[string]struct {
		body func(c *ctx)
		want []string
	}{
		"Checkpoint": {func(c *ctx) {
			fetchFor(c, time.Second)
			if err := chare.Checkpoint(c, t.TempDir(), 0); err != nil {
				c.Abort(err)
			}
		}, []string{`^Checkpoint has waited 100ms .*` + fetch + `$`}},

		"OnQuiescence": {func(c *ctx) {
			fetchFor(c, time.Second)
			fetchFor(c, time.Second)
			done := chare.NewFuture[none](c)
			chare.OnQuiescence(c, done.Callback())
			done.Get(c)
		}, []string{quiet + fetch + `, and in 1 more like it$`}},

		"a short wait": {func(c *ctx) {
			for range 10 {
				fetchFor(c, warnAfter/2)
				chare.WaitQuiescence(c)
			}
		}, nil},

		"the same wait again": {func(c *ctx) {
			for range 5 {
				fetchFor(c, 3*warnAfter)
				chare.WaitQuiescence(c)
			}
		}, []string{quiet + fetch}},

		"a far longer wait": {func(c *ctx) {
			fetchFor(c, 70*warnAfter)
			chare.WaitQuiescence(c)
		}, []string{quiet + fetch, `has waited 1.6s .*` + fetch}},

		"a long method": {func(c *ctx) {
			chare.New(c, (*cell).Block, 2*time.Second, lastPE(c))
			chare.WaitQuiescence(c)
		}, []string{`^cell.Block has kept its PE`, quiet + `PE 2: cell.Block has not returned$`}},

		"nothing runs": {func(c *ctx) {
			chare.Go(c, func() none {
				time.Sleep(time.Second)
				return none{}
			}).Get(c)
		}, []string{`^no method has run for 100ms.*PE 0: work is unfinished in a Go function of the body\n  PE 0: the body waits for a Future$`}},

		"a far timer": {func(c *ctx) { sleep(c, time.Second) },
			[]string{`^the body has waited 100ms, in a job that is idle between its timers.*PE 0: a timer is due within \d+ms`}},

		"a timer that is set again and again": {func(c *ctx) {
			chare.New(c, (*cell).Tick, none{}, lastPE(c))
			sleep(c, time.Second)
		}, []string{`^the body has waited 100ms.*PE 2: cell.Tick keeps running.*the body waits for a Future`}},

		"a body that wakes now and then": {func(c *ctx) {
			for range 20 {
				sleep(c, warnAfter/2)
			}
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			expectWarnings(t, warningsOf(t, warnAfter, test.body), test.want...)
			expectWarnings(t, warningsOf(t, 0, test.body))
		})
	}
}

func TestALongWaitWithoutChares(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer stderr.Close()
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = stderr
	synctest.Test(t, func(*testing.T) {
		err = runtime.Run(runtime.Config{PEs: 2}, func(pe *runtime.PE) error {
			time.Sleep(time.Duration(pe.ID()) * time.Minute)
			pe.WaitQuiescence()
			return nil
		})
	})
	text, _ := os.ReadFile(stderr.Name())
	if err != nil || strings.Count(string(text), "WRN") != 1 || !strings.Contains(string(text), "PE 1: the body has not returned") {
		t.Errorf("got %v, and\n%s", err, text)
	}
}

// Only simulated PEs are in several processes, and only there does the inquiry meet every
// order of delivery.
func TestALongWaitNamesTheBusiestEntries(t *testing.T) {
	const limit = 5 * time.Millisecond
	named := 0
	for seed := range uint64(6) {
		var w warnings
		err := sim.Run(sim.Config{Nodes: 3, PPN: 1, Seed: seed + 1}, w.app(limit, func(c *ctx) {
			chare.New(c, (*cell).Bounce, chare.New(c, (*cell).Add, none{}, chare.OnPE(1)), lastPE(c))
			chare.OnQuiescence(c, chare.NewFuture[none](c).Callback())
			for len(w.list()) == 0 {
				sleep(c, limit)
			}
		}))
		if err != nil {
			t.Fatal(err)
		}
		// Under some seeds the watcher, which takes the samples, never runs.
		expectWarnings(t, w.list(), `has waited 5ms for quiescence.*(cell.Bounce keeps running|messages are in transit)`)
		named += strings.Count(fmt.Sprint(w.list()), "cell.Bounce")
	}
	if named == 0 {
		t.Error("no seed named the entry")
	}
}

// A simulated transfer is soon over, so this asks the PE what an inquiry would.
func TestAPEListsItsTransfersAndGoFunctions(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 1}, func(c *ctx) error {
		pe := (*object.Context)(c).Check().Sched()
		region := chare.Call(c, chare.New(c, (*cell).Add, none{}, lastPE(c)), (*cell).Open, none{}).Get(c)
		region.Put(c, 0, []int{1}, chare.NewFuture[error](c).Callback())
		for range 3 {
			chare.Go(c, func() int { return 0 })
		}
		during := pe.Holds()
		chare.WaitQuiescence(c)
		if after := pe.Holds(); after != "" || !strings.Contains(during, "transfers are unfinished, 1 in all") || !strings.Contains(during, "the body, and in 2 more") {
			return fmt.Errorf("during: %q, after: %q", during, after)
		}
		return nil
	})
}

// An inquiry that quiescence miscounted would end a wait too early, or never.
func TestInquiriesDoNotDisturbQuiescence(t *testing.T) {
	for seed := range uint64(20) {
		var w warnings
		err := sim.Run(sim.Config{Nodes: 3, PPN: 2, Seed: seed + 1, MaxSteps: 1e6}, w.app(time.Microsecond, func(c *ctx) {
			counter := chare.New(c, (*cell).Add, none{}, lastPE(c))
			for round := range 3 {
				chare.Send(c, counter, (*cell).Add, none{})
				chare.WaitQuiescence(c)
				sleep(c, 10*time.Millisecond)
				if n := chare.Call(c, counter, (*cell).Count, none{}).Get(c); n != round+2 {
					t.Errorf("seed %d: round %d counted %d", seed, round, n)
				}
			}
			chare.NewFuture[none](c).Get(c)
		}))
		if err == nil || !strings.HasPrefix(err.Error(), "deadlock") {
			t.Errorf("seed %d: got %v, want a deadlock", seed, err)
		}
	}
}

func TestACheckpointNamesAChareThatNeverStops(t *testing.T) {
	var w warnings
	app := w.app(10*time.Millisecond, func(c *ctx) {
		chare.New(c, (*cell).Spin, none{}, lastPE(c))
		_ = chare.Checkpoint(c, t.TempDir(), 0) // the job ends meanwhile
	})
	start := app.Start
	app.Start = func(j *job.Job) error {
		time.AfterFunc(50*time.Millisecond, func() { j.Node.End(sched.Result{}) })
		return start(j)
	}
	synctest.Test(t, func(t *testing.T) {
		if err := job.Run(2, nil, app); err != nil {
			t.Error(err)
		}
	})
	expectWarnings(t, w.list(), `^Checkpoint has waited 10ms .*PE 1: cell.Spin keeps running$`)
}
