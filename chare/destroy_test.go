package chare_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// temp is a chare of a collection that is soon destroyed.
type temp struct{ open bool }

type tempPoll struct {
	Section chare.Section[temp]
	Count   chare.Callback[int]
}

func init() {
	chare.Entry((*temp).Init)
	chare.Entry((*temp).Roam)
	chare.Entry((*temp).Count)
	chare.Entry((*temp).CountInSection)
	chare.Entry((*temp).FirstCounts)
	chare.Entry((*temp).FirstCountsInSection)
	chare.Entry((*temp).FirstAllreduces).Threaded()
	chare.Entry((*temp).FirstAllreducesLate).Threaded()
	chare.Entry((*temp).FirstWaits).Threaded()
	chare.Entry((*temp).Await).Threaded()
	chare.Entry((*temp).Open)
	chare.Entry((*temp).CountOnceOpen).When(func(t *temp, _ chare.Callback[int]) bool { return t.open })
	chare.Entry((*temp).Write)
	chare.Entry((*temp).Die)
	chare.Callable((*temp).Where)
}

func (*temp) Init(*ctx, none)          {}
func (*temp) Roam(c *ctx, _ none)      { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }
func (t *temp) Open(*ctx, none)        { t.open = true }
func (*temp) Die(c *ctx, _ none)       { c.Destroy() }
func (*temp) Where(c *ctx, _ none) int { return c.PE() }

func (*temp) Count(c *ctx, to chare.Callback[int])           { chare.Contribute(c, 1, chare.Sum[int](), to) }
func (t *temp) CountOnceOpen(c *ctx, to chare.Callback[int]) { t.Count(c, to) }

func (*temp) CountInSection(c *ctx, p tempPoll) {
	chare.Contribute(c, 1, chare.Sum[int](), p.Count, chare.Over(p.Section))
}

func (t *temp) FirstCounts(c *ctx, to chare.Callback[int]) {
	if c.Index()[0] == 0 {
		t.Count(c, to)
	}
}

func (t *temp) FirstCountsInSection(c *ctx, p tempPoll) {
	if c.Index()[0] == 0 {
		t.CountInSection(c, p)
	}
}

func (*temp) FirstAllreduces(c *ctx, _ none) {
	if c.Index()[0] == 0 {
		chare.Allreduce(c, 1, chare.Sum[int]())
	}
}

func (t *temp) FirstAllreducesLate(c *ctx, _ none) {
	if c.Index()[0] == 0 {
		chare.WaitQuiescence(c)
		t.FirstAllreduces(c, none{})
	}
}

func (*temp) FirstWaits(c *ctx, _ none) {
	if c.Index()[0] == 0 {
		chare.NewFuture[none](c).Get(c)
	}
}

// Await counts only after quiescence, which is after the Destroy has reached it.
func (t *temp) Await(c *ctx, to chare.Callback[int]) {
	chare.WaitQuiescence(c)
	t.Count(c, to)
}

func (*temp) Write(c *ctx, to chare.Proxy[temp]) { chare.NewChannel[int](c, to, 0).Send(c, 1) }

const tempSize = 5

var allTemps = []chare.Index{{0}, {1}, {2}, {3}, {4}}

func temps(c *ctx, opts ...chare.Option) chare.Array[temp] {
	return chare.NewArray(c, chare.Shape{tempSize}, (*temp).Init, none{}, opts...)
}

func noTemps(c *ctx, opts ...chare.Option) chare.Array[temp] {
	return chare.NewSparseArray[temp](c, chare.Shape{tempSize}, opts...)
}

func anyCount(c *ctx) chare.Callback[int] { return chare.NewFuture[int](c).Callback() }

// destroyAfter broadcasts m, destroys the collection at once, and checks the count that m reduces.
func destroyAfter(c *ctx, all interface {
	chare.Collection[temp]
	Destroy(*ctx)
}, m func(*temp, *ctx, chare.Callback[int]), want int,
) {
	count := chare.NewFuture[int](c)
	chare.Broadcast(c, all, m, count.Callback())
	all.Destroy(c)
	expect(c, "members", count.Get(c), want)
}

// tempRounds each make, use and destroy some collections.
var tempRounds = map[string]func(c *ctx){
	"an array and its section": func(c *ctx) {
		a, count := temps(c), chare.NewFuture[int](c)
		chare.Broadcast(c, a, (*temp).Roam, none{})
		chare.Call(c, a.At(tempSize-1), (*temp).Where, none{}).Get(c)
		chare.Broadcast(c, a, (*temp).CountInSection, tempPoll{a.Section(c, allTemps), count.Callback()})
		a.Destroy(c)
		expect(c, "members", count.Get(c), tempSize)
	},
	"a group and a node group": func(c *ctx) {
		destroyAfter(c, chare.NewGroup(c, (*temp).Init, none{}), (*temp).Count, c.NumPEs())
		destroyAfter(c, chare.NewNodeGroup(c, (*temp).Init, none{}), (*temp).Count, c.NumNodes())
	},
	"bound arrays, with a guest": func(c *ctx) {
		a := temps(c, chare.Balanced())
		b := noTemps(c, chare.BoundTo(a))
		chare.Insert(c, b.At(1), (*temp).Roam, none{})
		b.Destroy(c)
		destroyAfter(c, a, (*temp).Count, tempSize)
	},
}

func init() {
	for name, round := range tempRounds {
		scenarios["destroying "+name] = round
	}
	scenarios["destroying straight after creation"] = func(c *ctx) {
		temps(c).Destroy(c)
		noTemps(c).Destroy(c)
		chare.NewGroup(c, (*temp).Init, none{}).Destroy(c)
		chare.NewNodeGroup(c, (*temp).Init, none{}).Destroy(c)
		a := temps(c)
		a.Section(c, allTemps).Free(c)
		a.Destroy(c)
	}
	scenarios["destroying waits for methods that wait"] = func(c *ctx) { destroyAfter(c, temps(c), (*temp).Await, tempSize) }
	scenarios["a bound array outlives its leader"] = func(c *ctx) {
		a := temps(c, chare.Placed(chare.RoundRobin()))
		b := temps(c, chare.BoundTo(a))
		chare.WaitQuiescence(c)
		chare.Broadcast(c, a, (*temp).Roam, none{})
		a.Destroy(c)
		chare.WaitQuiescence(c)
		third := temps(c, chare.BoundTo(b))
		for i := range tempSize {
			expect(c, "the PE of the bound", chare.Call(c, b.At(i), (*temp).Where, none{}).Get(c), (i+1)%c.NumPEs())
			expect(c, "the PE of the third", chare.Call(c, third.At(i), (*temp).Where, none{}).Get(c), (i+1)%c.NumPEs())
		}
		destroyAfter(c, b, (*temp).Count, tempSize)
		destroyAfter(c, third, (*temp).Count, tempSize)
	}
}

// afterEnd returns a body that uses an array once every PE has forgotten it.
func afterEnd(use func(c *ctx, a chare.Array[temp])) func(*ctx) {
	return func(c *ctx) {
		a := temps(c)
		a.Destroy(c)
		chare.WaitQuiescence(c)
		use(c, a)
	}
}

func behindDestroy(use func(c *ctx, a chare.Array[temp])) func(*ctx) {
	return func(c *ctx) {
		a := temps(c)
		a.Destroy(c)
		use(c, a)
	}
}

func aheadOfDestroy(use func(c *ctx, a chare.Array[temp])) func(*ctx) {
	return func(c *ctx) {
		a := temps(c)
		use(c, a)
		a.Destroy(c)
	}
}

var (
	sendOpen      = entry(func(_ *mover, c *ctx, to chare.Proxy[temp]) { chare.Send(c, to, (*temp).Open, none{}) })
	broadcastOpen = entry(func(_ *mover, c *ctx, to chare.Array[temp]) { chare.Broadcast(c, to, (*temp).Open, none{}) })
	destroyTemps  = entry(func(_ *mover, c *ctx, a chare.Array[temp]) { a.Destroy(c) })
)

func TestMistakesAroundDestroyAbort(t *testing.T) {
	type use = func(c *ctx, a chare.Array[temp])
	type mistake struct {
		body func(*ctx)
		want string
	}
	const late = " came after its array was destroyed"
	mistakes := map[string]mistake{
		"a zero Array": {func(c *ctx) { chare.Array[temp]{}.Destroy(c) }, "zero Array"},
		"a zero Group": {func(c *ctx) { chare.Group[temp]{}.Destroy(c) }, "zero Group"},
		"a send": {afterEnd(func(c *ctx, a chare.Array[temp]) {
			chare.Send(c, a.At(4), (*temp).Open, none{})
		}), "a message for temp.Open" + late},
		"a send from another PE": {afterEnd(func(c *ctx, a chare.Array[temp]) {
			chare.New(c, sendOpen, a.At(1), lastPE(c))
		}), "a message for temp.Open" + late},
		"a send to a group": {func(c *ctx) {
			g := chare.NewGroup(c, (*temp).Init, none{})
			g.Destroy(c)
			chare.WaitQuiescence(c)
			chare.New(c, sendOpen, g.At(1), lastPE(c))
		}, "a message for temp.Open came after its group was destroyed"},
		"Local": {func(c *ctx) {
			g := chare.NewNodeGroup(c, (*temp).Init, none{})
			g.Destroy(c)
			chare.WaitQuiescence(c)
			g.Local(c)
		}, "Group has been destroyed"},
		"a broadcast from another PE": {afterEnd(func(c *ctx, a chare.Array[temp]) {
			chare.New(c, broadcastOpen, a, lastPE(c))
		}), "a broadcast for temp.Open" + late},
		"a Destroy from another PE": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.New(c, destroyTemps, a, lastPE(c))
		}), "a second Destroy" + late},
		"a section's broadcast": {func(c *ctx) {
			a := temps(c)
			s := a.Section(c, allTemps)
			a.Destroy(c)
			chare.WaitQuiescence(c)
			chare.Broadcast(c, s, (*temp).Open, none{})
		}, "a message for temp.Open" + late},
		"a new section": {afterEnd(func(c *ctx, a chare.Array[temp]) { a.Section(c, allTemps) }), "a new Section" + late},
		"a held message": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Send(c, a.At(3), (*temp).CountOnceOpen, anyCount(c))
			chare.WaitQuiescence(c)
		}), "a message for temp.CountOnceOpen (was left when|came after)"},
		"a parked message": {func(c *ctx) {
			a := noTemps(c)
			chare.Send(c, a.At(3), (*temp).Open, none{})
			chare.WaitQuiescence(c)
			a.Destroy(c)
		}, `a message for temp.Open was left when the array of temp\[3\] was destroyed`},
		"a message that is parked beside a bound element": {func(c *ctx) {
			a := noTemps(c, chare.BoundTo(temps(c)))
			chare.Send(c, a.At(3), (*temp).Open, none{})
			chare.WaitQuiescence(c)
			a.Destroy(c)
		}, "a message for temp.Open was left"},
		"a channel's value": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Send(c, a.At(0), (*temp).Write, a.At(4))
			chare.WaitQuiescence(c)
		}), `temp\[4\] was destroyed before it received`},
		"a channel's value that a dead element has left": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Send(c, a.At(0), (*temp).Write, a.At(4))
			chare.WaitQuiescence(c)
			chare.Broadcast(c, a, (*temp).Die, none{})
		}), `temp\[4\] was destroyed before it received`},
		"an unfinished reduction": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Broadcast(c, a, (*temp).FirstCounts, anyCount(c))
		}), "the array was destroyed during reduction 1 of the temp elements"},
		"an unfinished reduction of a section": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Broadcast(c, a, (*temp).FirstCountsInSection, tempPoll{a.Section(c, allTemps), anyCount(c)})
		}), "the array was destroyed during reduction 1 of the temp elements in a section"},
		"an unfinished Allreduce": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Broadcast(c, a, (*temp).FirstAllreduces, none{})
		}), "the array was destroyed during reduction 1 of the temp elements"},
		"an Allreduce after the others have ended": {func(c *ctx) {
			a := temps(c)
			chare.Broadcast(c, a, (*temp).FirstAllreducesLate, none{})
			a.Destroy(c)
			chare.WaitQuiescence(c)
		}, "the array was destroyed during reduction 1 of the temp elements"},
		"a method that waits for ever": {func(c *ctx) {
			a := temps(c)
			chare.Broadcast(c, a, (*temp).FirstWaits, none{})
			a.Destroy(c)
			chare.NewFuture[none](c).Get(c)
		}, `deadlock(?s:.*)Destroy of its array waits for temp\[0\]`},
		"a contribution from outside a section": {aheadOfDestroy(func(c *ctx, a chare.Array[temp]) {
			chare.Broadcast(c, a, (*temp).CountInSection, tempPoll{a.Section(c, allTemps[:1]), anyCount(c)})
		}), "over a Section that it(s element)? is not in"},
		"a guest's contribution": {func(c *ctx) {
			a := noTemps(c)
			chare.Insert(c, a.At(2), (*temp).Count, anyCount(c))
			a.Destroy(c)
		}, `temp\[2\] has contributed to a reduction, but its array was destroyed before DoneInserting`},
	}
	for what, do := range map[string]use{
		"a second Destroy":          func(c *ctx, a chare.Array[temp]) { a.Destroy(c) },
		"a broadcast for temp.Open": func(c *ctx, a chare.Array[temp]) { chare.Broadcast(c, a, (*temp).Open, none{}) },
		"an Insert for temp.Init":   func(c *ctx, a chare.Array[temp]) { chare.Insert(c, a.At(0), (*temp).Init, none{}) },
		"DoneInserting":             func(c *ctx, a chare.Array[temp]) { a.DoneInserting(c) },
		"BoundTo":                   func(c *ctx, a chare.Array[temp]) { temps(c, chare.BoundTo(a)) },
	} {
		mistakes[what+", at once"] = mistake{behindDestroy(do), what + late}
		mistakes[what+", later"] = mistake{afterEnd(do), what + late}
	}
	for name, m := range mistakes {
		t.Run(name, func(t *testing.T) { expectAbort(t, m.body, m.want) })
	}
}

// expectAbort fails unless body aborts with a matching error, on real PEs and under several seeds.
func expectAbort(t *testing.T, body func(*ctx), want string) {
	t.Helper()
	errs := []error{chare.Run(chare.Config{PEs: 2}, succeeding(body))}
	for seed := range uint64(8) {
		errs = append(errs, charetest.Simulate(charetest.Config{PEs: 1 + int(seed)%4}, 1+seed, succeeding(body)))
	}
	for i, err := range errs {
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("run %d: got %v\nwant %s", i, err, want)
		}
	}
}

func TestADeadlockNamesWhatDestroyWaitsFor(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *ctx) error {
		a := temps(c)
		for i := range tempSize - 1 {
			chare.Call(c, a.At(i), (*temp).Where, none{}).Get(c)
			chare.Send(c, a.At(i), (*temp).Open, none{})
		}
		chare.WaitQuiescence(c)
		destroyAfter(c, a, (*temp).CountOnceOpen, tempSize)
		return nil
	})
	for _, want := range []string{"deadlock", "Destroy of its array waits for temp[4]", "temp[4] holds a broadcast of temp.CountOnceOpen"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

type savedTemps struct{ Dead, Ending, Bound chare.Array[temp] }

var makeTemps = callable(func(_ *mover, c *ctx, to chare.Callback[int]) (s savedTemps) {
	s.Dead, s.Ending = temps(c), temps(c)
	s.Bound = temps(c, chare.BoundTo(s.Dead))
	s.Dead.Destroy(c)
	chare.Broadcast(c, s.Ending, (*temp).CountOnceOpen, to)
	s.Ending.Destroy(c)
	return s
})

var keepCount = entry(func(m *mover, _ *ctx, n int) { m.n = n })

// The arrays' creator is gone after the first restart, and back after the second.
func TestDestructionSurvivesRestarts(t *testing.T) {
	type state struct {
		savedTemps
		Tally chare.Proxy[mover]
	}
	for seed := range uint64(4) {
		dir := t.TempDir()
		again := func(pes int, body func(c *ctx, s state)) error {
			return charetest.Simulate(charetest.Config{PEs: pes, Args: []string{"+restart", dir}}, 1+seed, succeeding(func(c *ctx) {
				var s state
				chare.Restored(c, &s)
				body(c, s)
			}))
		}
		err := charetest.Simulate(charetest.Config{PEs: 4}, 1+seed, func(c *ctx) error {
			s := state{Tally: chare.New(c, idle, none{}, lastPE(c))}
			s.savedTemps = chare.Call(c, s.Tally, makeTemps, chare.To(s.Tally, keepCount)).Get(c)
			chare.Send(c, s.Ending.At(0), (*temp).Open, none{})
			return chare.Checkpoint(c, dir, s)
		})
		if err != nil {
			t.Fatal(err)
		}
		err = again(2, func(c *ctx, s state) {
			for i := 1; i < tempSize; i++ {
				chare.Send(c, s.Ending.At(i), (*temp).Open, none{})
			}
			chare.WaitQuiescence(c)
			expect(c, "members", stateOf(c, s.Tally).n, tempSize)
			destroyAfter(c, s.Bound, (*temp).Count, tempSize)
			expect(c, "the checkpoint's error", chare.Checkpoint(c, dir, s), nil)
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, pick := range []func(state) chare.Array[temp]{
			func(s state) chare.Array[temp] { return s.Dead },
			func(s state) chare.Array[temp] { return s.Ending },
			func(s state) chare.Array[temp] { return s.Bound },
		} {
			err = again(4, func(c *ctx, s state) {
				chare.Call(c, chare.New(c, idle, none{}, lastPE(c)), makeTemps, anyCount(c)).Get(c) // they must get other IDs
				chare.Send(c, pick(s).At(0), (*temp).Roam, none{})
			})
			if want := "a message for temp.Roam came after its array was destroyed"; !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func BenchmarkDestroy(b *testing.B) {
	for _, pes := range []int{1, 2} {
		b.Run(fmt.Sprint(pes, " PEs"), func(b *testing.B) {
			run(b, pes, func(c *ctx) {
				for range b.N {
					destroyAfter(c, temps(c), (*temp).Count, tempSize)
				}
			})
		})
	}
}

func TestCollectionsComeAndGoInFlatMemory(t *testing.T) {
	for name, round := range tempRounds {
		t.Run(name, func(t *testing.T) {
			flat(t, flatSlack, func(c *ctx) func(int) {
				return func(int) {
					for range flatBatch / tempRoundCost {
						round(c)
					}
				}
			})
		})
	}
}

// tempRoundCost is for how many of flatTotal's operations a round counts. So only the tag long has enough rounds
// to show a leak as small as a map entry.
const tempRoundCost = 40

// roundsOnProcesses is how often each of tempRounds runs. The build tag long raises it to a million.
var roundsOnProcesses = 1000

func init() {
	programs["rounds of collections"] = func() {
		chare.Main(func(c *ctx) error {
			return heaptest.Flat(c, roundsOnProcesses, 1, flatSlack, func(int) {
				for _, round := range tempRounds {
					round(c)
				}
			})
		})
	}
}

func TestCollectionsComeAndGoInFlatMemoryInEveryProcess(t *testing.T) {
	job := jobtest.Job{Program: "rounds of collections", Args: []string{"+p2", "++ppn", "1"}, Timeout: time.Minute + time.Duration(roundsOnProcesses)*3*time.Millisecond}
	jobtest.Run(t, job).OK(t)
}

func TestDestroyDuringAnAllreduceOfANodeGroupAborts(t *testing.T) {
	for seed := range uint64(8) {
		err := charetest.Simulate(charetest.Config{PEs: 6, PEsPerNode: 1 + int(seed)%3}, 1+seed, succeeding(func(c *ctx) {
			g := chare.NewNodeGroup(c, (*temp).Init, none{})
			chare.Broadcast(c, g, (*temp).FirstAllreduces, none{})
			g.Destroy(c)
		}))
		if want := "the node group was destroyed during reduction 1"; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("seed %d: got %v, want %s", 1+seed, err, want)
		}
	}
}

var (
	// Element 0 has a child while it waits, which so owes that Allreduce nothing, and ends before it.
	allreduceBesideAChild = threaded(func(_ *mover, c *ctx, to chare.Callback[int]) {
		if c.Index()[0] == 1 {
			chare.NewFuture[none](c).GetWithin(c, time.Second)
		}
		to.Send(c, chare.Allreduce(c, 1, chare.Sum[int]()))
	})
	firstHasAChild = entry(func(_ *mover, c *ctx, _ none) {
		if c.Index()[0] == 0 {
			chare.Insert(c, chare.ArrayOf[mover](c).At(2), idle, none{})
		}
	})
)

func TestDestroyLetsAnAllreduceFinishThatAllWillJoin(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *ctx) error {
		a, sum := chare.NewSparseArray[mover](c, chare.Shape{3}), chare.NewFuture[int](c)
		chare.Insert(c, a.At(0), idle, none{})
		chare.Insert(c, a.At(1), idle, none{})
		a.DoneInserting(c)
		chare.Broadcast(c, a, allreduceBesideAChild, sum.Callback())
		chare.Broadcast(c, a, firstHasAChild, none{})
		a.Destroy(c)
		expect(c, "the sum", sum.Get(c), 2)
		return nil
	})
}
