package task_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// long is more than a PE's slice, so it looks at its messages after such a task.
const long = 300 * time.Microsecond

func now(c *ctx) time.Duration { return (*object.Context)(c).Check().Sched().Now() }

// compute keeps the PE for a time. In the simulator, time passes as the clock is read.
func compute(c *ctx, d time.Duration) {
	for until := now(c) + d; now(c) < until; {
	}
}

// simulateWith runs a job of one PE in each process, under conditions that charetest does not offer.
func simulateWith(t *testing.T, cfg sim.Config, body func(c *ctx)) {
	t.Helper()
	var err error
	cfg.PPN, cfg.MaxSteps = 1, 1_000_000
	if cfg.Options, err = job.ParseArgs(nil); err != nil {
		t.Fatal(err)
	}
	err = sim.Run(cfg, assembly.App(func(c *object.Context) error {
		body((*ctx)(c))
		return nil
	}))
	if err != nil {
		t.Fatalf("%d PEs, seed %d: %v", cfg.Nodes, cfg.Seed, err)
	}
}

func TestAsManyLongTasksAsPEsBeginAtOnce(t *testing.T) {
	for seed, pes := range []int{2, 2, 3, 4, 4, 8, 9, 40} {
		var begun []int
		script = func(c *ctx, _ int) int {
			begun = append(begun, c.PE())
			return 0
		}
		stalled := func(pe int) bool { return len(begun) < pes && slices.Contains(begun, pe) }
		simulateWith(t, sim.Config{Nodes: pes, Seed: uint64(seed), Stalled: stalled}, func(c *ctx) {
			for range 3 {
				begun = nil
				collect(c, scripted.Map(c, upTo(pes)))
				expectEqual(c, slices.Sorted(slices.Values(begun)), slices.Collect(upTo(pes)))
				chare.WaitQuiescence(c)
			}
		})
	}
}

func TestTwoLongTasksRunTogetherOnRealPEs(t *testing.T) {
	meeting := make(chan none)
	script = func(*ctx, int) int {
		select {
		case meeting <- none{}:
		case <-meeting:
		case <-time.After(time.Minute):
			return 0
		}
		return 1
	}
	runOn(t, 2, func(c *ctx) { expectEqual(c, collect(c, scripted.Map(c, upTo(2))), []int{1, 1}) })
}

func TestIdlePEsShareLongTasksThatFollowShortOnes(t *testing.T) {
	for i, load := range []struct{ pes, short, long, most int }{{2, 100, 2, 1}, {2, 1500, 2, 1}, {2, 1001, 4, 2}, {3, 1000, 12, 5}} {
		ran := make([]int, load.pes)
		script = func(c *ctx, n int) int {
			compute(c, 2*time.Microsecond)
			if n >= load.short {
				compute(c, long)
				ran[c.PE()]++
			}
			return n
		}
		apply := bothOrders(scripted)[i%2]
		simulateWith(t, sim.Config{Nodes: load.pes, Steady: true}, func(c *ctx) { collect(c, apply(c, upTo(load.short+load.long))) })
		if slices.Max(ran) > load.most {
			t.Errorf("after %d short tasks, the PEs ran %v long ones", load.short, ran)
		}
	}
}

func TestShortTasksTravelInGroups(t *testing.T) {
	const tasks = 5000
	var away, toHelper int
	script = func(c *ctx, n int) int {
		compute(c, 300*time.Nanosecond)
		away += c.PE()
		return n
	}
	count := func(_, to int, _ []byte) { toHelper += to }
	simulateWith(t, sim.Config{Nodes: 2, Steady: true, OnSend: count}, func(c *ctx) { collect(c, scripted.Map(c, upTo(tasks))) })
	if away < tasks/4 || toHelper > away/20 {
		t.Errorf("the other PE ran %d of %d tasks, and got %d messages", away, tasks, toHelper)
	}
}

func TestInputsThatWaitStillKeepAllPEsBusy(t *testing.T) {
	var ran [2]int
	script = func(c *ctx, n int) int {
		compute(c, long)
		ran[c.PE()]++
		return n
	}
	simulateWith(t, sim.Config{Nodes: 2, Steady: true}, func(c *ctx) {
		collect(c, scripted.Map(c, func(yield func(int) bool) {
			for i := 0; i < 8 && yield(i); i++ {
				sleep(c, time.Microsecond)
			}
		}))
	})
	if slices.Min(ran[:]) < 3 {
		t.Errorf("the PEs ran %v tasks", ran)
	}
}

func TestAPEThatIsBusyGetsNoTask(t *testing.T) {
	busy := -1
	simulateWith(t, sim.Config{Nodes: 3, Seed: 1, Stalled: func(pe int) bool { return pe == busy }}, func(c *ctx) {
		for _, busy = range []int{1, 2, 1} {
			expectEqual(c, collect(c, square.Map(c, upTo(500))), squares(500))
			busy = -1
			chare.WaitQuiescence(c)
		}
	})
}

type hog struct{}

var hogBegun, hogEnds = make(chan none), make(chan none)

func init() {
	chare.Entry((*hog).Block)
	chare.Entry((*hog).Stream)
}

func (*hog) Block(*ctx, none) {
	hogBegun <- none{}
	<-hogEnds
}

func TestAMapDoesNotWaitForALongMethodOnRealPEs(t *testing.T) {
	runOn(t, 2, func(c *ctx) {
		chare.New(c, (*hog).Block, none{}, chare.OnPE(1))
		chare.Go(c, func() none { return <-hogBegun }).Get(c)
		defer func() { hogEnds <- none{} }()
		expectEqual(c, collect(c, square.Map(c, upTo(500))), squares(500))
	})
}

var streamed int

func (*hog) Stream(c *ctx, priority int64) {
	streamed++
	chare.Send(c, chare.Self[hog](c), (*hog).Stream, priority, chare.Priority(priority))
}

func TestNoStreamOfMessagesStarvesAMap(t *testing.T) {
	for _, priority := range []int64{-1, 0, 1} {
		simulate(t, charetest.Config{PEs: 2, Seeds: 3, MaxSteps: 10_000_000}, func(c *ctx) {
			for pe := range 2 {
				chare.New(c, (*hog).Stream, priority, chare.OnPE(pe))
			}
			expectEqual(c, collect(c, square.Map(c, upTo(20))), squares(20))
		})
	}
}

func TestUrgentMessagesOutrankTasks(t *testing.T) {
	script = func(c *ctx, _ int) int {
		compute(c, long)
		return streamed
	}
	simulateWith(t, sim.Config{Nodes: 1, Steady: true}, func(c *ctx) {
		chare.New(c, (*hog).Stream, -1, chare.OnPE(0), chare.Priority(-1))
		seen := collect(c, scripted.Map(c, upTo(3)))
		expect(c, seen[2]-seen[1] >= 256, "only %d urgent messages ran between two tasks", seen[2]-seen[1])
	})
}

type looper struct{}

var stopLooping atomic.Bool

func init() { chare.Entry((*looper).Init).Threaded() }

func (*looper) Init(c *ctx, _ none) {
	for range negate.Map(c, endless(new(int))) {
		if stopLooping.Load() {
			return
		}
	}
}

func TestAnEndlessMapStarvesNoOther(t *testing.T) {
	simulate(t, charetest.Config{PEs: 1, Seeds: 1, MaxSteps: 100_000}, func(c *ctx) {
		stopLooping.Store(false)
		chare.New(c, (*looper).Init, none{}, chare.OnPE(0))
		expectEqual(c, collect(c, square.Map(c, upTo(50))), squares(50))
		stopLooping.Store(true)
		chare.WaitQuiescence(c)
	})
}

func TestLeavingDropsTheRestOfAGroupAndDoesNotWait(t *testing.T) {
	const pes, shortTasks = 3, 2000
	simulateWith(t, sim.Config{Nodes: pes, Steady: true}, func(c *ctx) {
		var leftAt time.Duration
		var drawn, begun, late int
		script = func(c *ctx, n int) int {
			begun++
			if leftAt > 0 && now(c) > leftAt+10*time.Microsecond {
				late++
			}
			if n >= shortTasks {
				compute(c, long)
			}
			return n
		}
		for n := range scripted.Map(c, endless(&drawn)) {
			if n == shortTasks {
				break
			}
		}
		leftAt = now(c)
		chare.WaitQuiescence(c)
		expect(c, late == 0 && drawn > begun+20, "of %d tasks %d began, %d of them after the news", drawn, begun, late)
	})
	simulate(t, charetest.Config{Seeds: 5}, func(c *ctx) {
		release, waiting := chare.NewFuture[none](c), false
		script = func(c *ctx, n int) int {
			if n == 0 {
				waiting = true
				release.Get(c)
				waiting = false
			}
			return n
		}
		for range scripted.MapUnordered(c, endless(new(int))) {
			if waiting {
				break
			}
		}
		release.Callback().Send(c, none{})
		chare.WaitQuiescence(c)
		expect(c, !waiting, "the task that had begun did not end")
	})
}

func TestASeedReplaysTheSchedule(t *testing.T) {
	script = func(c *ctx, n int) int { return 10*n + c.PE() }
	var runs [2][]int
	for i := range runs {
		err := charetest.Simulate(charetest.Config{PEs: 9}, 7, func(c *ctx) error {
			runs[i] = collect(c, scripted.MapUnordered(c, upTo(3000)))
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(runs[0], runs[1]) {
		t.Error("two runs of one seed differ")
	}
}
