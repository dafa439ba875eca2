package chare_test

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// The churn test mixes sends, held messages, broadcasts, tagged and section
// reductions, channels, bound elements, migration, insertion, destruction and
// quiescence, and demands the exact results of a sequential model.

var churnPlan = chare.NewReadonly[churnScript]()

type churnWorld struct {
	Judge   chare.Proxy[churnJudge]
	Shadows chare.Array[churnShadow]
}

type churnCell struct {
	world      churnWorld
	next       int  // the step that it expects
	skip       bool // it has acted on that step already
	sips, took int
	sipping    bool
}

type churnBirth struct {
	World           churnWorld
	Next            int
	Contribute, Act bool
}

type churnToken struct{ N, NotBefore int }

type churnPoll struct {
	Section chare.Section[churnCell]
	Result  chare.Callback[[]int]
}

// churnShadow is bound to the permanent cell of its index.
type churnShadow struct{ steps int }

type churnJudge struct {
	Sums   []churnSum
	Tokens []int
	Polls  [][]int
}

func init() {
	chare.Entry((*churnCell).Init)
	chare.Entry((*churnCell).Bind)
	chare.Entry((*churnCell).Step)
	chare.Entry((*churnCell).Fill)
	chare.Entry((*churnCell).Poll)
	chare.Entry((*churnCell).Sip).Threaded().When(func(cell *churnCell, _ chare.None) bool { return !cell.sipping })
	chare.Entry((*churnCell).Token).When(func(cell *churnCell, t churnToken) bool { return cell.next >= t.NotBefore })
	chare.Callable((*churnCell).Took)
	chare.Entry((*churnShadow).Init)
	chare.Entry((*churnJudge).Init)
	chare.Entry((*churnJudge).Sum)
	chare.Entry((*churnJudge).Token)
	chare.Entry((*churnJudge).Poll)
	chare.Callable((*churnJudge).Verdict).When(func(j *churnJudge, sums int) bool { return len(j.Sums) >= sums })
}

func (*churnShadow) Init(c *chare.Ctx, ready chare.Callback[chare.None]) { chare.Arrive(c, ready) }

func (*churnJudge) Init(*chare.Ctx, chare.None)             {}
func (j *churnJudge) Sum(_ *chare.Ctx, s churnSum)          { j.Sums = append(j.Sums, s) }
func (j *churnJudge) Token(_ *chare.Ctx, n int)             { j.Tokens = append(j.Tokens, n) }
func (j *churnJudge) Poll(_ *chare.Ctx, keys []int)         { j.Polls = append(j.Polls, keys) }
func (j *churnJudge) Verdict(*chare.Ctx, int) churnJudge    { return *j }
func (*churnCell) Fill(*chare.Ctx, chare.None)              {}
func (cell *churnCell) Took(*chare.Ctx, chare.None) [2]int  { return [2]int{cell.sips, cell.took} }
func (cell *churnCell) Bind(_ *chare.Ctx, world churnWorld) { cell.world = world }
func (cell *churnCell) Poll(c *chare.Ctx, p churnPoll) {
	chare.Gather(c, c.Index()[0], p.Result, chare.Over(p.Section))
}

func (cell *churnCell) Token(c *chare.Ctx, t churnToken) {
	chare.Send(c, cell.world.Judge, (*churnJudge).Token, t.N)
}

func (cell *churnCell) Init(c *chare.Ctx, b churnBirth) {
	cell.world, cell.next = b.World, b.Next
	switch {
	case b.Contribute:
		cell.contribute(c, b.Next-1)
	case b.Act:
		cell.Step(c, b.Next)
		cell.skip = true
	case b.Next == 0:
		c.MigrateTo((c.Index()[0] * 3) % c.NumPEs()) // before the shadows are made
	}
}

func (cell *churnCell) contribute(c *chare.Ctx, n int) {
	for _, tag := range churnPlan.Get(c).Steps[n].Tags {
		sum := churnSum{}.plus(c.Index()[0], n, tag)
		chare.Contribute(c, sum, chare.Sum[churnSum](), chare.To(cell.world.Judge, (*churnJudge).Sum), chare.Tag(tag))
	}
}

func onPE(pe int) []chare.Option {
	if pe == nobody {
		return nil
	}
	return []chare.Option{chare.OnPE(pe)}
}

func (cell *churnCell) Step(c *chare.Ctx, n int) {
	// A guest that acted early, and its child, still get that step's broadcast.
	if cell.skip && n == cell.next-1 {
		cell.skip = false
		return
	}
	if n != cell.next {
		c.Abort(fmt.Errorf("got step %d, want %d", n, cell.next))
	}
	cell.next++
	script, key, cells := churnPlan.Get(c), c.Index()[0], chare.ArrayOf[churnCell](c)
	a := script.Steps[n].Acts[key]
	early := slices.ContainsFunc(script.Steps[n].Guests, func(g churnGuest) bool { return g.Key == key && g.Early })
	bear := func(first bool) {
		if a.Child != nobody && a.ChildFirst == first {
			init := (*churnCell).Init
			if early {
				init = (*churnCell).InitOfGuest
			}
			chare.Insert(c, cells.At(a.Child), init, churnBirth{World: cell.world, Next: n + 1, Contribute: first}, onPE(a.ChildPE)...)
		}
	}
	if bear(true); !a.DieFirst {
		cell.contribute(c, n)
	}
	if bear(false); a.TokenTo != nobody {
		chare.Send(c, cells.At(a.TokenTo), (*churnCell).Token, churnToken{a.Token, a.NotBefore})
	}
	if key < script.Permanent {
		cell.stepPermanent(c, n, a.Sip)
	}
	if a.Move != nobody {
		c.MigrateTo(a.Move)
	}
	if a.Die {
		c.Destroy()
	}
}

func init() { chare.Entry((*churnCell).InitOfGuest) }

func (cell *churnCell) InitOfGuest(c *chare.Ctx, b churnBirth) {
	cell.Init(c, b)
	cell.skip = true
}

func (cell *churnCell) channel(c *chare.Ctx, offset int) chare.Channel[int] {
	n, key := churnPlan.Get(c).Permanent, c.Index()[0]
	return chare.NewChannel[int](c, chare.ArrayOf[churnCell](c).At((key+n+offset)%n), 7)
}

func (cell *churnCell) stepPermanent(c *chare.Ctx, n int, sip bool) {
	shadow := cell.world.Shadows.AtIndex(c.Index()).Local(c)
	if shadow == nil || shadow.steps != n {
		c.Abort(fmt.Errorf("at step %d the bound element is %v", n, shadow))
	}
	shadow.steps++
	if cell.channel(c, 1).Send(c, n); sip {
		cell.sips++
		chare.Send(c, chare.Self[churnCell](c), (*churnCell).Sip, chare.None{})
	}
}

func (cell *churnCell) Sip(c *chare.Ctx, _ chare.None) {
	cell.sipping = true
	if got := cell.channel(c, -1).Recv(c); got != cell.took {
		c.Abort(fmt.Errorf("the channel gave %d, want %d", got, cell.took))
	}
	cell.took, cell.sipping = cell.took+1, false
}

// churn runs a script, and checks its results.
func churn(c *chare.Ctx, script churnScript) error {
	churnPlan.Set(c, script)
	world := churnWorld{Judge: chare.New(c, (*churnJudge).Init, chare.None{})}
	cells := newChurnCells(c, script, &world)
	members, order := make([]chare.Index, script.Keys), make([]int, script.Keys)
	for i := range members {
		order[i] = script.Keys - 1 - i
		members[i][0] = order[i]
	}
	poll := churnPoll{cells.Section(c, members), chare.To(world.Judge, (*churnJudge).Poll)}
	sums := 0
	for n, step := range script.Steps {
		if step.Sync {
			// Guests join the oldest unfinished reduction, so the model needs to know which that is.
			chare.Call(c, world.Judge, (*churnJudge).Verdict, sums).Get(c)
			for _, g := range step.Guests {
				chare.Insert(c, cells.At(g.Key), (*churnCell).Init, churnBirth{World: world, Next: n, Act: g.Early}, onPE(g.PE)...)
			}
			cells.DoneInserting(c)
		}
		chare.Broadcast(c, cells, (*churnCell).Step, n)
		for range step.Bulk * 5 {
			chare.Broadcast(c, cells, (*churnCell).Fill, chare.None{})
		}
		if sums += len(step.Tags); step.Poll {
			chare.Broadcast(c, poll.Section, (*churnCell).Poll, poll)
		}
	}
	chare.WaitQuiescence(c)
	poll.Section.Free(c)
	for key := range script.Permanent {
		if n := chare.Call(c, cells.At(key), (*churnCell).Took, chare.None{}).Get(c); n[0] != n[1] {
			return fmt.Errorf("cell %d asked its channel %d times, and got %d values", key, n[0], n[1])
		}
	}
	chare.WaitQuiescence(c)
	return script.check(chare.Call(c, world.Judge, (*churnJudge).Verdict, 0).Get(c), order)
}

func newChurnCells(c *chare.Ctx, script churnScript, world *churnWorld) (cells chare.Array[churnCell]) {
	shape, birth := chare.Shape{script.Keys}, churnBirth{World: *world}
	if script.Sparse {
		cells = chare.NewSparseArray[churnCell](c, shape)
		for key := range script.Keys {
			chare.Insert(c, cells.At(key), (*churnCell).Init, birth)
		}
		cells.DoneInserting(c)
	} else {
		cells = chare.NewArray(c, shape, (*churnCell).Init, birth)
	}
	ready := chare.NewFuture[chare.None](c)
	world.Shadows = chare.NewArray(c, shape, (*churnShadow).Init, ready.Callback(), chare.BoundTo(cells))
	ready.Get(c)
	chare.Broadcast(c, cells, (*churnCell).Bind, *world)
	return cells
}

func (s churnScript) check(got churnJudge, order []int) error {
	sorted := func(sums []churnSum) []churnSum {
		return slices.SortedFunc(slices.Values(sums), func(a, b churnSum) int {
			return cmp.Or(a.Steps-b.Steps, a.Keys-b.Keys, a.Tags-b.Tags)
		})
	}
	if got, want := sorted(got.Sums), sorted(s.Sums); !slices.Equal(got, want) {
		return fmt.Errorf("reductions gave\n%v, want\n%v", got, want)
	}
	slices.Sort(got.Tokens)
	for i := range max(s.Tokens, len(got.Tokens)) {
		if len(got.Tokens) != s.Tokens || got.Tokens[i] != i {
			return fmt.Errorf("of %d tokens, these came: %v", s.Tokens, got.Tokens)
		}
	}
	if len(got.Polls) != s.Polls || slices.ContainsFunc(got.Polls, func(keys []int) bool { return !slices.Equal(keys, order) }) {
		return fmt.Errorf("%d polls of the section gave %v", s.Polls, got.Polls)
	}
	return nil
}

// TestChurn takes CHARETEST_SEEDS for a longer run, and CHARETEST_SEED to replay one.
func TestChurn(t *testing.T) {
	first, seeds := uint64(1), uint64(300)
	if n, err := strconv.ParseUint(os.Getenv("CHARETEST_SEED"), 10, 64); err == nil {
		first, seeds = n, 1
	} else if n, err := strconv.ParseUint(os.Getenv("CHARETEST_SEEDS"), 10, 64); err == nil {
		seeds = n
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is tiny, and nearly all garbage
	var taken atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1) - 1; n < seeds && !t.Failed(); n = taken.Add(1) - 1 {
				if err := simulateChurn(first + n); err != nil {
					t.Errorf("seed %d failed; replay it with CHARETEST_SEED=%[1]d\n%v", first+n, err)
				}
			}
		})
	}
	workers.Wait()
}

func simulateChurn(seed uint64) error {
	ppn := 1 + int(seed%2)
	cfg := charetest.Config{PEs: ppn * (1 + int(seed/2%5)), PEsPerNode: ppn, Migrate: float64(seed%3) / 10}
	cfg.Args = [][]string{nil, {"+fanout", "1"}, {"+fanout", "2"}, {"+tree", "hypercube"}}[seed/10%4]
	steps := 12
	if seed%61 == 0 {
		steps = 250 // long enough for the log to be trimmed
	}
	script := newChurnScript(seed, cfg.PEs, steps)
	return charetest.Simulate(cfg, seed, func(c *chare.Ctx) error { return churn(c, script) })
}

func TestChurnOnRealPEs(t *testing.T) {
	for seed := range uint64(12) {
		pes := 1 + int(seed%4)
		if err := chare.Run(chare.Config{PEs: pes}, func(c *chare.Ctx) error { return churn(c, newChurnScript(seed, pes, 250)) }); err != nil {
			t.Fatalf("script %d: %v", seed, err)
		}
	}
}
