package restart

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// This is a job that is saved while it runs, with futures, timers, channels that are half closed and
// an array that iterates. testdata/v2-running is of it, so its types and entries may be added to but
// not changed.

const (
	runners = 5
	laps    = 60
)

type runningRoot struct {
	runners chare.Array[runner]
	porters chare.Array[porter]
	race    race
	desks   []desk
	total   chare.Future[int] // of a reduction that two porters have contributed to
	hasty   chare.Proxy[porter]
}

type race struct {
	Begun, Done chare.Future[none]
}

// A runner passes a number around the ring in each lap, on a channel with a fresh tag.
type runner struct {
	race   race
	number int
	laps   int
}

func nextNumber(own, neighbours, sum int) int { return (3*own + neighbours + sum) % 1_000_003 }

func (r *runner) Init(c *ctx, race race) {
	r.race, r.number = race, c.Index()[0]
	chare.Iterate(c, (*runner).Lap, race.Done.Callback())
}

func (r *runner) Lap(c *ctx, lap int) bool {
	all, me := chare.ArrayOf[runner](c), c.Index()[0]
	next, last := chare.NewChannel[int](c, all.At((me+1)%runners), lap), chare.NewChannel[int](c, all.At((me+runners-1)%runners), lap)
	next.Send(c, r.number)
	next.Close(c)
	r.number = nextNumber(r.number, last.Recv(c), chare.Allreduce(c, r.number, chare.Sum[int]()))
	last.Close(c)
	r.laps++
	if lap == 5 {
		chare.Arrive(c, r.race.Begun.Callback())
	}
	return r.laps < laps
}

func (r *runner) State(*ctx, none) runner { return *r }

// A porter has what waits. Porter 0 is destroyed before the checkpoint.
type porter struct {
	open  bool
	lines []string
}

// A desk is what one porter has made.
type desk struct {
	filled, empty, passed, held, computed chare.Future[tally]
	uncopied                              chare.Future[func()]
	timer                                 chare.Timer
}

func (p *porter) say(a ...any) { p.lines = append(p.lines, strings.TrimSpace(fmt.Sprintln(a...))) }

func (*porter) Init(*ctx, none)              {}
func (p *porter) Open(*ctx, none)            { p.open = true }
func (*porter) WhenOpen(_ *ctx, n int) tally { return tally{n: n} }
func (p *porter) Note(_ *ctx, t tally)       { p.say("passed", t.n) }
func (p *porter) Ring(*ctx, none)            { p.say("rung") }
func (p *porter) Lines(*ctx, none) []string  { return p.lines }
func (*porter) Add(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, c.Index()[0], chare.Sum[int](), to)
}

func (*porter) Prepare(c *ctx, _ none) desk {
	self := chare.Self[porter](c)
	d := desk{
		filled: chare.NewFuture[tally](c), empty: chare.NewFuture[tally](c), passed: chare.NewFuture[tally](c),
		held:     chare.Call(c, self, (*porter).WhenOpen, 4),
		computed: chare.Go(c, func() tally { return tally{n: 5} }),
		uncopied: chare.Go(c, func() func() { return func() {} }),
		timer:    chare.NewTimer(c, 2*time.Hour, chare.To(self, (*porter).Ring)),
	}
	d.filled.Callback().Send(c, tally{n: 1, mass: 0.5})
	d.passed.Then(c, chare.To(self, (*porter).Note))
	c.After(time.Hour, chare.To(self, (*porter).Ring))
	return d
}

func (*porter) Speak(c *ctx, to chare.Proxy[porter]) {
	ch := chare.NewChannel[tally](c, to, 1)
	ch.Send(c, tally{n: 6})
	ch.Send(c, tally{n: 7})
	ch.Close(c)
}

func (p *porter) SpeakAndEnd(c *ctx, to chare.Proxy[porter]) {
	p.Speak(c, to)
	c.Destroy()
}

type listening struct {
	To     chare.Proxy[porter]
	Values int
}

func (*porter) Listen(c *ctx, l listening) (heard []int) {
	ch := chare.NewChannel[tally](c, l.To, 1)
	for range l.Values {
		heard = append(heard, ch.Recv(c).n)
	}
	ch.Close(c)
	return heard
}

func init() {
	chare.Entry((*runner).Init)
	chare.Callable((*runner).Lap).Threaded()
	chare.Callable((*runner).State)
	chare.Entry((*porter).Init)
	chare.Entry((*porter).Open)
	chare.Callable((*porter).WhenOpen).When(func(p *porter, _ int) bool { return p.open })
	chare.Entry((*porter).Note)
	chare.Entry((*porter).Ring)
	chare.Callable((*porter).Lines)
	chare.Entry((*porter).Add)
	chare.Callable((*porter).Prepare)
	chare.Entry((*porter).Speak)
	chare.Entry((*porter).SpeakAndEnd)
	chare.Callable((*porter).Listen).Threaded()
}

// writeRunning leaves a checkpoint of 4 PEs in dir.
func writeRunning(t testing.TB, dir string) {
	t.Helper()
	check(t, charetest.Simulate(charetest.Config{PEs: 4, PEsPerNode: 2}, 1, func(c *ctx) error {
		r := runningRoot{race: race{chare.NewFuture[none](c), chare.NewFuture[none](c)}, total: chare.NewFuture[int](c)}
		r.porters = chare.NewArray(c, chare.Shape{4}, (*porter).Init, none{})
		for i := 1; i < 4; i++ {
			r.desks = append(r.desks, chare.Call(c, r.porters.At(i), (*porter).Prepare, none{}).Get(c))
		}
		listener := r.porters.At(3)
		r.hasty = chare.New(c, (*porter).SpeakAndEnd, listener)
		chare.Send(c, r.porters.At(0), (*porter).SpeakAndEnd, listener)
		chare.Send(c, r.porters.At(1), (*porter).Speak, listener)
		chare.Send(c, r.porters.At(1), (*porter).Add, r.total.Callback())
		chare.Send(c, r.porters.At(2), (*porter).Add, r.total.Callback())
		r.runners = chare.NewArray(c, chare.Shape{runners}, (*runner).Init, r.race, chare.Balanced())
		r.race.Begun.Get(c)
		return chare.Checkpoint(c, dir, r)
	}))
}

func want[V comparable](c *ctx, what string, got, want V) {
	if got != want {
		c.Abort(fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}

func (r *runningRoot) finishRace(c *ctx) {
	numbers := []int{0, 1, 2, 3, 4}
	for range laps {
		before, sum := slices.Clone(numbers), 0
		for _, n := range before {
			sum += n
		}
		for i := range numbers {
			numbers[i] = nextNumber(before[i], before[(i+runners-1)%runners], sum)
		}
	}
	r.race.Done.Get(c)
	for i, number := range numbers {
		want(c, "a runner", chare.Call(c, r.runners.At(i), (*runner).State, none{}).Get(c), runner{r.race, number, laps})
	}
}

// fill gives the empty futures values of this build's type.
func (r *runningRoot) fill(c *ctx) {
	for _, d := range r.desks {
		d.empty.Callback().Send(c, tally{n: 2})
	}
}

func (r *runningRoot) finish(c *ctx) {
	r.finishRace(c)
	chare.Broadcast(c, r.porters, (*porter).Open, none{})
	for _, d := range r.desks {
		d.passed.Callback().Send(c, tally{n: 3})
		d.uncopied.Drop(c)
		got := [4]tally{d.filled.Get(c), d.empty.Get(c), d.held.Get(c), d.computed.Get(c)}
		want(c, "the futures", got, [4]tally{{n: 1, mass: 0.5}, {n: 2}, {n: 4}, {n: 5}})
	}
	chare.Send(c, r.porters.At(3), (*porter).Add, r.total.Callback())
	want(c, "the reduction", r.total.Get(c), 6)
	for _, speaker := range []chare.Proxy[porter]{r.hasty, r.porters.At(0), r.porters.At(1)} {
		want(c, "a channel", fmt.Sprint(chare.Call(c, r.porters.At(3), (*porter).Listen, listening{speaker, 2}).Get(c)), "[6 7]")
	}
	chare.WaitQuiescence(c)
}

// outwaitTimers needs the simulator's time.
func (r *runningRoot) outwaitTimers(c *ctx) {
	after := func(minutes, index int, lines string) {
		chare.NewFuture[none](c).GetWithin(c, time.Duration(minutes)*time.Minute)
		want(c, "the porter's lines", strings.Join(chare.Call(c, r.porters.At(index), (*porter).Lines, none{}).Get(c), ", "), lines)
	}
	r.desks[2].timer.Stop(c)
	after(59, 1, "passed 3")
	after(2, 1, "passed 3, rung")
	after(60, 2, "passed 3, rung, rung")
	after(0, 3, "passed 3, rung")
}

func running(steps ...func(*runningRoot, *ctx)) func(*ctx) error {
	return func(c *ctx) error {
		var r runningRoot
		chare.Restored(c, &r)
		for _, step := range steps {
			step(&r, c)
		}
		return nil
	}
}

func readRunning(t *testing.T, dir string) {
	t.Helper()
	from := func(dir string, pes int) charetest.Config {
		return charetest.Config{PEs: pes, Args: []string{"+restart", dir}}
	}
	midRace := func(r *runningRoot, c *ctx) {
		if state := chare.Call(c, r.runners.At(0), (*runner).State, none{}).Get(c); state.laps < 6 || state.laps > laps/2 {
			c.Abort(fmt.Errorf("the race was saved in lap %d", state.laps))
		}
	}
	for _, pes := range []int{1, 3, 4, 7} {
		check(t, charetest.Simulate(from(dir, pes), 1, running(midRace, (*runningRoot).fill, (*runningRoot).finish, (*runningRoot).outwaitTimers)))
	}
	again := t.TempDir()
	check(t, charetest.Simulate(from(dir, 2), 1, running((*runningRoot).fill, func(r *runningRoot, c *ctx) { check(t, chare.Checkpoint(c, again, *r)) })))
	check(t, chare.Run(chare.Config{PEs: 3, Args: []string{"+restart", again}}, running((*runningRoot).finish)))

	for cause, mistake := range map[string]func(*runningRoot, *ctx){
		"the result of Go cannot be copied": func(r *runningRoot, c *ctx) { r.desks[1].uncopied.Get(c) },
		"the other end has closed": func(r *runningRoot, c *ctx) {
			chare.Call(c, r.porters.At(3), (*porter).Listen, listening{r.porters.At(0), 3}).Get(c)
		},
	} {
		if err := charetest.Simulate(from(dir, 2), 1, running(mistake)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got error %v, want one with %q", err, cause)
		}
	}
}

func TestARunningJobSurvives(t *testing.T) {
	dir := t.TempDir()
	writeRunning(t, dir)
	readRunning(t, dir)
}
