package finish_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A random tree of work uses every way that a Finish covers. Each piece is counted when it is caused,
// and again when it has run, in memory that the whole job shares. A Finish that returns early leaves a
// count. One that is late never returns, since other work goes on until it has.

type (
	ctx  = chare.Ctx
	none = chare.None
)

const workers = 5

// A tally counts the pieces of one Finish that have yet to run, by the way they were caused.
type tally [32]atomic.Int64

var (
	tallies    sync.Map // by number
	tallyCount atomic.Int64
)

// A piece is some work, which causes more.
type piece struct {
	Tally  int64
	Way    int
	Seed   uint64
	Depth  int
	World  world
	Filler []byte
}

type world struct {
	Workers chare.Array[worker]
	Some    chare.Section[worker]
	Group   chare.Group[member]
	Nodes   chare.Group[member]
}

func (p piece) count(n int) {
	if t, ok := tallies.Load(p.Tally); ok {
		t.(*tally)[p.Way].Add(int64(n))
	}
}

// finish runs a tree in a Finish of its own, and aborts if any of it is left.
func (p piece) finish(c *ctx) {
	t := new(tally)
	p.Tally = tallyCount.Add(1)
	tallies.Store(p.Tally, t)
	chare.Finish(c, func() { p.branch(c, true) })
	for way := range ways {
		if left := t[way].Load(); left != 0 {
			c.Abort(fmt.Errorf("Finish returned with %d pieces left of %s", left, ways[way].name))
		}
	}
	tallies.Delete(p.Tally)
}

// run is what each method does with its piece.
func (p piece) run(c *ctx, threaded bool) {
	p.branch(c, threaded)
	p.count(-1)
}

func (p piece) branch(c *ctx, threaded bool) {
	r := rand.New(rand.NewPCG(p.Seed, uint64(c.Index()[0])))
	for range min(p.Depth, 2) {
		child := piece{Tally: p.Tally, Way: r.IntN(len(ways)), Seed: r.Uint64(), Depth: p.Depth - 1, World: p.World}
		if r.IntN(8) == 0 {
			child.Filler = make([]byte, 1<<(6+r.IntN(11)))
		}
		if way := ways[child.Way]; threaded || !way.waits {
			way.cause(c, child, r)
		}
	}
}

func (p piece) anyWorker(r *rand.Rand) chare.Proxy[worker] {
	return p.World.Workers.At(r.IntN(workers))
}

func anyPriority(r *rand.Rand) []chare.Option {
	if r.IntN(2) == 0 {
		return nil
	}
	return []chare.Option{chare.Priority(int64(r.IntN(5) - 3))}
}

type way struct {
	name  string
	waits bool
	cause func(c *ctx, p piece, r *rand.Rand)
}

var ways []way

func init() {
	ways = []way{
		{"Send", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Send(c, p.anyWorker(r), (*worker).Run, p, anyPriority(r)...)
		}},
		{"a stream of sends", false, func(c *ctx, p piece, r *rand.Rand) {
			opts := anyPriority(r)
			for range 20 {
				p.count(1)
				chare.Send(c, p.anyWorker(r), (*worker).Count, [2]int64{p.Tally, int64(p.Way)}, opts...)
			}
		}},
		{"a method that waits", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Send(c, p.anyWorker(r), (*worker).Sleep, p, anyPriority(r)...)
		}},
		{"a held message", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Send(c, p.anyWorker(r), (*worker).Gated, p, anyPriority(r)...)
		}},
		{"a held broadcast", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(workers)
			p.Depth /= 2
			chare.Broadcast(c, p.World.Workers, (*worker).Gated, p, anyPriority(r)...)
		}},
		{"Call and Then", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Call(c, p.anyWorker(r), (*worker).Echo, p, anyPriority(r)...).Then(c, chare.To(p.anyWorker(r), (*worker).Run))
		}},
		{"Then on another PE", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Send(c, p.anyWorker(r), (*worker).Pass, chare.Call(c, p.anyWorker(r), (*worker).Echo, p))
		}},
		{"Go", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Go(c, func() none { p.count(-1); return none{} }).Drop(c)
		}},
		{"New", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.New(c, (*single).Init, p, anyPriority(r)...)
		}},
		{"New on a PE", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.New(c, (*single).Init, p, chare.OnPE(r.IntN(c.NumPEs())))
		}},
		{"Broadcast", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(workers)
			p.Depth /= 2
			chare.Broadcast(c, p.World.Workers, (*worker).Run, p, anyPriority(r)...)
		}},
		{"a broadcast to a section", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(2)
			chare.Broadcast(c, p.World.Some, (*worker).Run, p, anyPriority(r)...)
		}},
		{"a broadcast to a group", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(c.NumPEs())
			p.Depth /= 2
			chare.Broadcast(c, p.World.Group, (*member).Run, p)
		}},
		{"a node group", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(c.NumNodes() + 1)
			p.Depth /= 2
			chare.Broadcast(c, p.World.Nodes, (*member).Run, p)
			chare.Send(c, p.World.Nodes.At(r.IntN(c.NumNodes())), (*member).Run, p, anyPriority(r)...)
		}},
		{"a node group that waits", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			chare.Send(c, p.World.Nodes.At(r.IntN(c.NumNodes())), (*member).Wait, p)
		}},
		{"a nested Finish", true, func(c *ctx, p piece, _ *rand.Rand) { p.finish(c) }},
		{"a reduction", false, newCrew((*crew).Reduce)},
		{"a reduction from inner calls", false, newCrew((*crew).ReduceInside)},
		{"a reduction with births and deaths", false, newCrew((*crew).Breed)},
		{"AtSync", false, newCrew((*crew).Sync)},
		{"Iterate", false, newCrew((*crew).Loop)},
		{"a loan", false, func(c *ctx, p piece, r *rand.Rand) {
			p.count(2)
			chare.New(c, (*borrower).Lend, p)
		}},
		{"elements on demand", true, func(c *ctx, p piece, r *rand.Rand) {
			p.count(2)
			p.Depth /= 2
			made := chare.NewSparseArray[visitor](c, chare.Shape{1}, chare.OnDemand((*visitor).Init))
			chare.Finish(c, func() { chare.Send(c, made.At(0), (*visitor).Run, p) })
			chare.Send(c, made.At(0), (*visitor).Run, p, anyPriority(r)...)
		}},
		{"a reduction after DoneInserting", true, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			guests := chare.NewSparseArray[crew](c, chare.Shape{1})
			chare.Insert(c, guests.At(0), (*crew).Init, p)
			guests.DoneInserting(c)
			done := chare.NewFuture[none](c)
			chare.Finish(c, func() { chare.Send(c, guests.At(0), (*crew).Tell, done.Callback()) })
			if _, ok := done.GetWithin(c, 0); !ok {
				c.Abort(errors.New("Finish returned before the callback of a covered reduction"))
			}
			chare.Send(c, guests.At(0), (*crew).Done, none{})
		}},
		{"guests", true, func(c *ctx, p piece, r *rand.Rand) {
			p.count(1)
			guests := chare.NewSparseArray[crew](c, chare.Shape{crewSize})
			for i := range crewSize {
				chare.Insert(c, guests.At(i), (*crew).Join, p, anyPriority(r)...)
			}
			guests.DoneInserting(c)
		}},
	}
	chare.Entry((*worker).Init)
	chare.Entry((*worker).Run)
	chare.Entry((*worker).Count)
	chare.Entry((*worker).Sleep).Threaded()
	chare.Entry((*worker).Gated).When(func(w *worker, _ piece) bool { return w.ticks%3 == 0 })
	chare.Entry((*worker).Tick)
	chare.Entry((*worker).Pass)
	chare.Callable((*worker).Echo)
	chare.Entry((*single).Init).Threaded()
	chare.Entry((*member).Init)
	chare.Entry((*member).Run)
	chare.Entry((*member).Wait).Threaded()
	chare.Entry((*crew).Init)
	chare.Entry((*crew).Join)
	chare.Entry((*crew).Reduce)
	chare.Entry((*crew).ReduceInside).Threaded()
	chare.Entry((*crew).Breed)
	chare.Entry((*crew).Sync)
	chare.Entry((*crew).Loop)
	chare.Callable((*crew).Step)
	chare.Entry((*crew).Done)
	chare.Entry((*crew).Tell)
	chare.Entry((*visitor).Init)
	chare.Entry((*visitor).Run)
	chare.Entry((*borrower).Lend)
	chare.Entry((*borrower).Take)
	chare.Entry((*borrower).Taken)
	chare.Entry((*borrower).Freed)
}

type worker struct{ ticks int }

func (w *worker) Init(c *ctx, _ none) { w.Tick(c, none{}) }

// Tick goes on for ever outside any Finish, and now and then lets the held messages run.
func (w *worker) Tick(c *ctx, _ none) {
	w.ticks++
	c.After(200*time.Microsecond, chare.To(chare.Self[worker](c), (*worker).Tick))
}

func (w *worker) Run(c *ctx, p piece) {
	if p.Seed%4 == 0 {
		c.MigrateTo(int(p.Seed >> 8 % uint64(c.NumPEs())))
	}
	p.run(c, false)
}

func (w *worker) Gated(c *ctx, p piece) { w.Run(c, p) }

func (w *worker) Count(_ *ctx, of [2]int64) { piece{Tally: of[0], Way: int(of[1])}.count(-1) }

func (w *worker) Sleep(c *ctx, p piece) {
	alarm := chare.NewFuture[none](c)
	c.After(time.Duration(p.Seed%300)*time.Microsecond, alarm.Callback())
	alarm.Get(c)
	p.run(c, true)
}

func (w *worker) Echo(_ *ctx, p piece) piece { return p }

func (w *worker) Pass(c *ctx, f chare.Future[piece]) {
	f.Then(c, chare.To(chare.Self[worker](c), (*worker).Run))
}

type single struct{}

func (*single) Init(c *ctx, p piece) {
	c.Destroy()
	p.run(c, true)
}

// A visitor is made by a message, and leaves before that has run.
type visitor struct{}

func (*visitor) Init(c *ctx, _ none) { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }

func (*visitor) Run(c *ctx, p piece) { p.run(c, false) }

type member struct{}

func (*member) Init(*ctx, none) {}

func (*member) Run(c *ctx, p piece) { p.run(c, false) }

func (*member) Wait(c *ctx, p piece) { p.run(c, true) }

// A crew is an array for one piece, which runs when all of it has contributed.
type crew struct {
	piece piece
}

const crewSize = 4

func newCrew(begin func(*crew, *ctx, none)) func(*ctx, piece, *rand.Rand) {
	return func(c *ctx, p piece, r *rand.Rand) {
		p.count(1)
		all := chare.NewArray(c, chare.Shape{crewSize}, (*crew).Init, p, chare.Balanced(), chare.Tag(int(p.Seed>>34)))
		chare.Broadcast(c, all, begin, none{}, anyPriority(r)...)
	}
}

func (e *crew) Init(_ *ctx, p piece) { e.piece = p }

func (e *crew) Join(c *ctx, p piece) {
	e.piece = p
	e.Reduce(c, none{})
}

func (e *crew) done(c *ctx) chare.Callback[none] {
	return chare.To(chare.ArrayOf[crew](c).At(0), (*crew).Done)
}

func (e *crew) Reduce(c *ctx, _ none) { chare.Arrive(c, e.done(c)) }

func (e *crew) Tell(c *ctx, to chare.Callback[none]) { chare.Arrive(c, to) }

func (e *crew) ReduceInside(c *ctx, _ none) {
	var nest func(depth int)
	nest = func(depth int) {
		if depth == 0 {
			e.Reduce(c, none{})
		} else {
			chare.Finish(c, func() { nest(depth - 1) })
		}
	}
	nest((int(e.piece.Seed>>40) + c.Index()[0]) % 3)
}

// Breed has element 1 give way to a child, and element 2 die.
func (e *crew) Breed(c *ctx, _ none) {
	switch c.Index()[0] {
	case 1:
		chare.Insert(c, chare.Self[crew](c), (*crew).Join, e.piece)
		c.Destroy()
	case 2:
		c.Destroy()
	default:
		e.Reduce(c, none{})
	}
}

func (e *crew) Sync(c *ctx, _ none) { chare.AtSync(c, (*crew).Reduce) }

func (e *crew) Loop(c *ctx, _ none) { chare.Iterate(c, (*crew).Step, e.done(c)) }

func (e *crew) Step(c *ctx, i int) bool { return i < c.Index()[0] }

func (e *crew) Done(c *ctx, _ none) {
	e.piece.run(c, false)
	chare.ArrayOf[crew](c).Destroy(c)
}

type borrower struct{ piece piece }

type offer struct {
	Loan  chare.Loan[byte]
	Piece piece
}

func (b *borrower) Lend(c *ctx, p piece) {
	b.piece = p
	loan := chare.Lend(c, make([]byte, 100), 1, chare.To(chare.Self[borrower](c), (*borrower).Freed))
	chare.New(c, (*borrower).Take, offer{loan, p}, chare.OnPE(int(p.Seed%uint64(c.NumPEs()))))
}

func (b *borrower) Take(c *ctx, o offer) {
	b.piece = o.Piece
	o.Loan.Take(c, make([]byte, 100), chare.To(chare.Self[borrower](c), (*borrower).Taken))
}

func (b *borrower) Taken(c *ctx, _ error) { b.Freed(c, none{}) }

func (b *borrower) Freed(c *ctx, _ none) {
	b.piece.run(c, false)
	c.Destroy()
}

// randomTrees runs some trees, two at a time.
func randomTrees(c *ctx, seed uint64, trees int) error {
	var w world
	w.Workers = chare.NewArray(c, chare.Shape{workers}, (*worker).Init, none{})
	w.Some = w.Workers.Section(c, []chare.Index{{3}, {0}})
	w.Group = chare.NewGroup(c, (*member).Init, none{})
	w.Nodes = chare.NewNodeGroup(c, (*member).Init, none{})
	for i := range uint64(trees) {
		tree := piece{Seed: seed<<16 + 2*i, Depth: 5, World: w}
		other := tree
		other.Seed++
		done := chare.Call(c, chare.New(c, (*caller).Init, none{}), (*caller).Finish, other)
		tree.finish(c)
		done.Get(c)
	}
	return nil
}

type caller struct{}

func (*caller) Init(*ctx, none) {}

func (*caller) Finish(c *ctx, p piece) none {
	p.finish(c)
	c.Destroy()
	return none{}
}

func TestMain(m *testing.M) {
	chare.Entry((*caller).Init)
	chare.Callable((*caller).Finish).Threaded()
	jobtest.Dispatch(map[string]func(){"relay": func() { chare.Main(relayJob) }})
	os.Exit(m.Run())
}

func TestRandomTrees(t *testing.T) {
	for _, cfg := range []charetest.Config{
		{PEs: 1},
		{PEs: 3},
		{PEs: 6, PEsPerNode: 2, Migrate: 0.2, Args: []string{"+fanout", "1", "+balancer", "rotate"}},
		{PEs: 4, PEsPerNode: 4, Args: []string{"+balancer", "random"}},
	} {
		t.Run(fmt.Sprint(cfg.PEs), func(t *testing.T) {
			var seed uint64
			cfg.MaxSteps = 2_000_000
			charetest.Run(t, cfg, func(c *ctx) error {
				seed++
				return randomTrees(c, seed, 2)
			})
		})
	}
}

func TestRandomTreesOnRealPEs(t *testing.T) {
	for _, args := range []string{"+p3", "+p2 +trace " + t.TempDir() + "/trace"} {
		err := chare.Run(chare.Config{Args: strings.Fields(args)}, func(c *ctx) error { return randomTrees(c, 1, 20) })
		if err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
}
