package snapshot_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// note needs the graph form, which differs between a message and a checkpoint.
type note struct {
	Text  *string
	Marks map[int]bool
}

func noteOf(n int) note { return note{new(fmt.Sprint(n)), map[int]bool{n: true}} }

// A clerk makes futures and timers on its own PE, for others to use.
type clerk struct {
	open         bool
	notes        []note
	rings, ticks int
}

type clerkDesk struct {
	Early, Late, Passed, Dropped, Held, Computed chare.Future[note]
	Uncopied                                     chare.Future[func()]
	Stopped                                      chare.Timer
}

func init() {
	chare.Entry((*clerk).Init)
	chare.Callable((*clerk).Prepare)
	chare.Callable((*clerk).WhenOpen).When(func(k *clerk, _ int) bool { return k.open })
	chare.Entry((*clerk).Open)
	chare.Entry((*clerk).Keep)
	chare.Entry((*clerk).Ring)
	chare.Callable((*clerk).State)
	chare.Callable((*clerk).Read).Threaded()
	chare.Entry((*clerk).Tick)
	chare.Entry((*clerk).Chat).Threaded()
	chare.Entry((*clerk).Spin)
	chare.Entry((*clerk).SpinUntilOpen)
	chare.Entry((*clerk).Nap).Threaded()
	chare.Entry((*clerk).Reduce)
}

func (*clerk) Init(*ctx, none)                        {}
func (*clerk) WhenOpen(_ *ctx, n int) note            { return noteOf(n) }
func (k *clerk) Open(*ctx, none)                      { k.open = true }
func (k *clerk) Keep(_ *ctx, n note)                  { k.notes = append(k.notes, n) }
func (k *clerk) Ring(*ctx, none)                      { k.rings++ }
func (k *clerk) State(*ctx, none) clerk               { return *k }
func (*clerk) Read(c *ctx, f chare.Future[note]) note { return f.Get(c) }

func (*clerk) Prepare(c *ctx, _ none) clerkDesk {
	self := chare.Self[clerk](c)
	d := clerkDesk{
		Early: chare.NewFuture[note](c), Late: chare.NewFuture[note](c), Passed: chare.NewFuture[note](c), Dropped: chare.NewFuture[note](c),
		Held:     chare.Call(c, self, (*clerk).WhenOpen, 4),
		Computed: chare.Go(c, func() note { return noteOf(5) }),
		Uncopied: chare.Go(c, func() func() { return func() {} }),
		Stopped:  chare.NewTimer(c, time.Hour, chare.To(self, (*clerk).Ring)),
	}
	d.Early.Callback().Send(c, noteOf(1))
	d.Passed.Then(c, chare.To(self, (*clerk).Keep))
	return d
}

func clerks(c *ctx) chare.Array[clerk] {
	return chare.NewArray(c, chare.Shape{5}, (*clerk).Init, none{})
}

func stateOf(c *ctx, k chare.Proxy[clerk]) clerk {
	return chare.Call(c, k, (*clerk).State, none{}).Get(c)
}

func wantSame[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// inRuns simulates a job that restarts on each count of PEs in turn, and saves after each step but
// the last, whose error it returns.
func inRuns[S any](t *testing.T, seed uint64, pes []int, steps ...func(*ctx, *S)) (err error) {
	t.Helper()
	dir := t.TempDir()
	for run, step := range steps {
		check(t, err)
		job := charetest.Config{PEs: pes[run]}
		if run > 0 {
			job.Args = []string{"+restart", dir}
		}
		err = charetest.Simulate(job, seed, func(c *ctx) error {
			var s S
			chare.Restored(c, &s)
			step(c, &s)
			if run == len(steps)-1 {
				return nil
			}
			return chare.Checkpoint(c, dir, s)
		})
	}
	return err
}

type office struct {
	Clerks chare.Array[clerk]
	Desks  []clerkDesk
}

func (o *office) prepare(c *ctx) {
	o.Clerks = clerks(c)
	for i := range 5 {
		o.Desks = append(o.Desks, chare.Call(c, o.Clerks.At(i), (*clerk).Prepare, none{}).Get(c))
	}
}

func TestFuturesOutlastRestarts(t *testing.T) {
	for seed, pes := range [][]int{{5, 2, 7}, {1, 3, 1}, {4, 4, 4}, {3, 1, 2}} {
		check(t, inRuns(t, uint64(seed+1), pes, func(c *ctx, o *office) { o.prepare(c) }, func(c *ctx, o *office) {
			for i, d := range o.Desks {
				_, ok := d.Late.GetWithin(c, time.Second)
				wantSame(t, "an empty future has a value", ok, false)
				d.Late.Callback().Send(c, noteOf(2))
				d.Early.Callback().Send(c, noteOf(-1)) // it has had its value
				d.Dropped.Drop(c)
				d.Uncopied.Drop(c)
				d.Computed.Then(c, chare.To(o.Clerks.At(i), (*clerk).Keep))
				o.Desks[i].Computed = chare.NewFuture[note](c)
				d.Held.Then(c, o.Desks[i].Computed.Callback())
			}
		}, func(c *ctx, o *office) {
			chare.Broadcast(c, o.Clerks, (*clerk).Open, none{})
			for i, d := range o.Desks {
				wantSame(t, "filled before both", chare.Call(c, o.Clerks.At(4-i), (*clerk).Read, d.Early).Get(c), noteOf(1))
				index, late := chare.First(c, []chare.Future[note]{chare.NewFuture[note](c), d.Late})
				wantSame(t, "the first", index, 1)
				wantSame(t, "filled between them", late, noteOf(2))
				wantSame(t, "a held call", d.Computed.Get(c), noteOf(4))
				d.Passed.Callback().Send(c, noteOf(3))
				d.Dropped.Callback().Send(c, noteOf(-1))
				chare.WaitQuiescence(c)
				wantSame(t, "passed on", stateOf(c, o.Clerks.At(i)).notes, []note{noteOf(5), noteOf(3)})
			}
		}))
	}
}

func TestMisusedFuturesAbortAfterARestart(t *testing.T) {
	for cause, use := range map[string]func(*ctx, clerkDesk){
		"the result of Go cannot be copied": func(c *ctx, d clerkDesk) { d.Uncopied.Get(c) },
		"read twice":                        func(c *ctx, d clerkDesk) { d.Passed.Get(c) },
		"dropped twice":                     func(c *ctx, d clerkDesk) { d.Early.Get(c); d.Early.Drop(c); chare.WaitQuiescence(c) },
	} {
		for _, desk := range []int{0, 1} {
			wantError(t, inRuns(t, 1, []int{5, 2}, func(c *ctx, o *office) { o.prepare(c) }, func(c *ctx, o *office) { use(c, o.Desks[desk]) }), cause)
		}
	}
}

var longest = chare.NewReducer(func(a, b string) string { return max(a, b) })

type results struct {
	Done    chare.Future[none]
	Sum     chare.Future[int]
	Exact   chare.Future[[]float64]
	Notes   chare.Future[[]note]
	Longest chare.Future[string]
}

func (*clerk) Reduce(c *ctx, to results) {
	i := c.Index()[0]
	chare.Arrive(c, to.Done.Callback())
	chare.Contribute(c, i, chare.Sum[int](), to.Sum.Callback())
	chare.Contribute(c, []float64{[]float64{1e100, 1, -1e100, 2, 3}[i]}, chare.ExactSum[[]float64](), to.Exact.Callback())
	chare.Gather(c, noteOf(i), to.Notes.Callback())
	chare.Contribute(c, fmt.Sprint(9-i), longest, to.Longest.Callback())
}

func TestReductionsForFuturesGoOnAfterRestarts(t *testing.T) {
	type state struct {
		Clerks chare.Array[clerk]
		To     results
	}
	contribute := func(c *ctx, s *state, indices ...int) {
		for _, i := range indices {
			chare.Send(c, s.Clerks.At(i), (*clerk).Reduce, s.To)
		}
	}
	check(t, inRuns(t, 1, []int{3, 2, 4}, func(c *ctx, s *state) {
		s.Clerks = clerks(c)
		s.To = results{chare.NewFuture[none](c), chare.NewFuture[int](c), chare.NewFuture[[]float64](c), chare.NewFuture[[]note](c), chare.NewFuture[string](c)}
		contribute(c, s, 0, 3)
	}, func(c *ctx, s *state) { contribute(c, s, 1) }, func(c *ctx, s *state) {
		contribute(c, s, 2, 4)
		s.To.Done.Get(c)
		wantSame(t, "Sum", s.To.Sum.Get(c), 10)
		wantSame(t, "ExactSum", s.To.Exact.Get(c), []float64{6})
		wantSame(t, "Gather", s.To.Notes.Get(c), []note{noteOf(0), noteOf(1), noteOf(2), noteOf(3), noteOf(4)})
		wantSame(t, "NewReducer", s.To.Longest.Get(c), "9")
	}))
}

func sleep(c *ctx, d time.Duration) { chare.NewFuture[none](c).GetWithin(c, d) }

func TestTimersKeepTheTimeThatTheyHaveLeft(t *testing.T) {
	wantRings := func(c *ctx, o *office, want ...int) {
		for i := range want {
			wantSame(t, fmt.Sprint("the rings of clerk ", i), stateOf(c, o.Clerks.At(i)).rings, want[i])
		}
	}
	for seed, pes := range [][]int{{5, 2, 7}, {1, 3, 1}} {
		err := inRuns(t, uint64(seed+1), pes, func(c *ctx, o *office) {
			o.prepare(c)
			c.After(50*time.Minute, chare.To(o.Clerks.At(0), (*clerk).Ring))
			c.After(1<<63-1, chare.To(o.Clerks.At(1), (*clerk).Ring))
			sleep(c, 20*time.Minute)
		}, func(c *ctx, o *office) {
			o.Desks[3].Stopped.Stop(c)
			sleep(c, 20*time.Minute)
		}, func(c *ctx, o *office) {
			o.Desks[3].Stopped.Stop(c)
			o.Desks[4].Stopped.Stop(c)
			sleep(c, 9*time.Minute)
			wantRings(c, o, 0, 0, 0, 0, 0)
			sleep(c, 2*time.Minute)
			wantRings(c, o, 1, 0, 0, 0, 0)
			sleep(c, 8*time.Minute)
			wantRings(c, o, 1, 0, 0, 0, 0)
			sleep(c, 2*time.Minute)
			wantRings(c, o, 2, 1, 1, 0, 0)
		})
		check(t, err)
	}
}

// Some of these timers fire just after a standstill, and leave nothing pending but messages.
func TestATimerNeverFiresIntoACheckpoint(t *testing.T) {
	dir := t.TempDir()
	before, after := 0, 0
	for d := time.Microsecond; d < 20*time.Millisecond; d += d / 4 {
		check(t, charetest.Simulate(charetest.Config{}, 1, func(c *ctx) error {
			a := probes(c)
			c.After(d, chare.To(a.At(0), (*probe).Lap))
			c.After(d, chare.To(clerks(c).At(4), (*clerk).Chat))
			return chare.Checkpoint(c, dir, a)
		}))
		check(t, charetest.Simulate(charetest.Config{PEs: 3, Args: []string{"+restart", dir}}, 1, func(c *ctx) error {
			var a chare.Array[probe]
			chare.Restored(c, &a)
			if chare.Call(c, a.At(3), (*probe).Value, none{}).Get(c) == laps {
				before++
			} else {
				after++
			}
			sleep(c, time.Second)
			wantSame(t, fmt.Sprint("the laps, with a timer of ", d), chare.Call(c, a.At(3), (*probe).Value, none{}).Get(c), laps)
			return nil
		}))
	}
	if before == 0 || after == 0 {
		t.Errorf("%d timers fired before their checkpoints and %d after", before, after)
	}
}

// Chat waits, but only for a while.
func (*clerk) Chat(c *ctx, _ none) {
	for range 20 {
		stateOf(c, chare.ArrayOf[clerk](c).At(0))
	}
}

func (k *clerk) Tick(c *ctx, _ none) {
	k.ticks++
	next := chare.ArrayOf[clerk](c).At((c.Index()[0] + 1) % 5)
	c.After(time.Microsecond, chare.To(next, (*clerk).Tick))
}

// Spin keeps the job busy until the chare has had many ticks.
func (k *clerk) Spin(c *ctx, _ none) {
	if k.ticks < 200 {
		chare.Send(c, chare.Self[clerk](c), (*clerk).Spin, none{})
	}
}

func (k *clerk) SpinUntilOpen(c *ctx, _ none) {
	if !k.open {
		chare.Send(c, chare.Self[clerk](c), (*clerk).SpinUntilOpen, none{})
	}
}

func (*clerk) Nap(c *ctx, naps int) {
	for range naps {
		rung := chare.NewFuture[none](c)
		c.After(20*time.Microsecond, rung.Callback())
		rung.Get(c)
	}
	chare.Broadcast(c, chare.ArrayOf[clerk](c), (*clerk).Open, none{})
}

func TestTimersThatNeverRestDoNotHoldOffACheckpoint(t *testing.T) {
	tickOn := func(c *ctx, a chare.Array[clerk]) {
		for first := stateOf(c, a.At(2)).ticks; stateOf(c, a.At(2)).ticks < first+10; {
			sleep(c, 100*time.Microsecond)
		}
	}
	dir := t.TempDir()
	body := func(c *ctx) error {
		a := clerks(c)
		chare.Broadcast(c, a, (*clerk).Tick, none{})
		chare.Send(c, a.At(1), (*clerk).Spin, none{})
		err := chare.Checkpoint(c, dir, a)
		tickOn(c, a)
		return err
	}
	charetest.Run(t, charetest.Config{Seeds: 3, MaxSteps: 5_000_000}, body)
	check(t, chare.Run(chare.Config{PEs: 2}, body))
	check(t, resume(dir, 3, tickOn))
}

func TestACheckpointDoesNotKeepAMethodAsleep(t *testing.T) {
	dir := t.TempDir()
	charetest.Run(t, charetest.Config{Seeds: 3}, func(c *ctx) error {
		a := clerks(c)
		chare.Send(c, a.At(3), (*clerk).Nap, 100)
		chare.Send(c, a.At(1), (*clerk).SpinUntilOpen, none{})
		return chare.Checkpoint(c, dir, a)
	})
}
