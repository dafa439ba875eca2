package main

import (
	"iter"
	"slices"
	"sort"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/fileio"
)

type Cell struct {
	f       chare.Future[int]
	ch      chare.Channel[int]
	all     chare.Array[Cell]
	group   chare.Group[Cell]
	section chare.Section[Cell]
	only    func(*chare.Ctx) int `chare:"-"`
	either  func(*chare.Ctx) int `chare:"-"`
}

var (
	size  = chare.NewReadonly[int]()
	later = chare.Entry((*Cell).Later)
	never = chare.Entry((*Cell).Never)
	stray *chare.Ctx
)

func threaded[T, A any](m func(*T, *chare.Ctx, A)) { chare.Entry(m).Threaded() }

func init() {
	chare.Entry((*Cell).Every)
	chare.Entry((*Cell).Indirect)
	chare.Entry((*Cell).Fine)
	chare.Entry((*Cell).Chained).When(func(*Cell, int) bool { return true }).Threaded()
	chare.Entry((*Cell).Twice)
	chare.Entry((*Cell).Twice).Threaded()
	threaded((*Cell).Helped)
	local := chare.Callable((*Cell).Local)
	local.Threaded()
	chare.Callable((*Cell).Asked).Borrowed()
	never.When(func(cell *Cell, _ int) bool {
		return cell.f.Get(stray) > 0 // want wait `the guard at wait/main.go:\d+ cannot wait`
	})
	chare.Entry(func(_ *Cell, c *chare.Ctx, _ int) {
		chare.Barrier(c) // want wait `the entry at wait/main.go:\d+ is not threaded`
	})
	for _, m := range []func(*Cell, *chare.Ctx, string){(*Cell).ListedThreaded} {
		chare.Entry(m).Threaded()
	}
	for _, m := range []func(*Cell, *chare.Ctx, float64){(*Cell).Listed} {
		chare.Entry(m)
	}
}

func (cell *Cell) Every(c *chare.Ctx, n int) {
	sum := chare.Sum[int]()
	cell.f.Get(c)                                         // want wait `^the entry Cell.Every is not threaded, but waits in chare.Future.Get; register it with chare.Entry\(\(\*Cell\).Every\).Threaded\(\)$`
	cell.f.GetWithin(c, 1)                                // want wait `GetWithin`
	chare.First[int](c, nil)                              // want wait `First`
	cell.ch.Recv(c)                                       // want wait `Recv`
	cell.ch.RecvInto(c, &n)                               // want wait `RecvInto`
	cell.all.DoneInserting(c)                             // want wait `DoneInserting`
	size.Set(c, n)                                        // want wait `Readonly.Set`
	chare.WaitQuiescence(c)                               // want wait `WaitQuiescence`
	chare.Finish(c, func() {})                            // want wait `Finish`
	chare.Allreduce(c, n, sum)                            // want wait `Allreduce`
	chare.Split[Cell](c, 0, 0)                            // want wait `Split`
	chare.Rank(c, chare.Tag(1), chare.Over(cell.section)) // want wait `Rank with Over`
	_ = chare.Checkpoint(c, "", n)                        // want wait `only the body may call that`
	_ = fileio.WriteOrdered(c, "", nil)                   // want wait `fileio.WriteOrdered`
}

func (cell *Cell) get(c *chare.Ctx) int { return cell.f.Get(c) }

func (cell *Cell) deep(c *chare.Ctx, n int) int {
	if n > 0 {
		return cell.deep(c, n-1)
	}
	return cell.get(c)
}

func receive[V any](c *chare.Ctx, ch chare.Channel[V]) V { return ch.Recv(c) }

func twice(f func()) {
	f()
	f()
}

func (cell *Cell) values(c *chare.Ctx) iter.Seq[int] {
	return func(yield func(int) bool) { yield(cell.ch.Recv(c)) }
}

func (cell *Cell) maybe(c *chare.Ctx, wait bool) {
	if !wait {
		return
	}
	chare.Barrier(c)
}

func (cell *Cell) perhaps(c *chare.Ctx, wait bool) { cell.maybe(c, wait) }

type syncer interface{ sync(c *chare.Ctx) }

type barrier struct{}

func (barrier) sync(c *chare.Ctx) { chare.Barrier(c) }

type solver interface{ solve(c *chare.Ctx) }

type exact struct{}

func (exact) solve(c *chare.Ctx) { chare.Barrier(c) }

type quiet struct{}

func (quiet) sync(*chare.Ctx) {}

var (
	onlySolver solver = exact{}
	someSyncer syncer = quiet{}
)

func (cell *Cell) Indirect(c *chare.Ctx, n int) {
	cell.deep(c, n)     // want wait `in chare.Future.Get \(through Cell.deep, Cell.get, wait/main.go:\d+\)`
	receive(c, cell.ch) // want wait `through receive`
	get := cell.f.Get
	get(c)                                 // want wait `Future.Get`
	closure := func() { chare.Barrier(c) } // want wait `Barrier`
	closure()
	twice(func() { chare.Barrier(c) })                                      // want wait `Barrier`
	c.Span("", func() { chare.Barrier(c) })                                 // want wait `Barrier`
	sort.Slice([]int{}, func(int, int) bool { return cell.ch.Recv(c) > 0 }) // want wait `Recv`
	for range slices.Values([]int{}) {
		chare.Barrier(c) // want wait `Barrier`
	}
	for range cell.values(c) { // want wait `Recv`
	}
	cell.perhaps(c, true)                                         // want wait `through Cell.perhaps, Cell.maybe`
	cell.only = func(c *chare.Ctx) int { return cell.ch.Recv(c) } // want wait `Recv`
	cell.only(c)
	onlySolver.solve(c) // want wait `through exact.solve`
	var s syncer = barrier{}
	s.sync(c)              // want wait `through barrier.sync`
	defer chare.Barrier(c) // want wait `Barrier`
}

const debugging = false

func (cell *Cell) Fine(c *chare.Ctx, opts int) {
	chare.Rank(c, chare.Tag(opts))
	cell.group.Local(c)
	cell.f.Then(c, cell.f.Callback())
	size.Get(c)
	someSyncer.sync(c)
	twice(func() {})
	cell.perhaps(c, false)
	_ = cell.values(c)
	cell.either = func(*chare.Ctx) int { return 0 }
	cell.either(c)
	chare.Send(c, chare.Self[Cell](c), (*Cell).Chained, 0)
	if debugging {
		chare.Barrier(c)
	}
	chare.Go(c, func() error {
		return chare.Run(chare.Config{}, func(c *chare.Ctx) error {
			chare.WaitQuiescence(c)
			return nil
		})
	})
}

func (cell *Cell) Chained(c *chare.Ctx, _ int) {
	twice(func() { cell.get(c) })
	cell.either = cell.get
}

func (cell *Cell) Twice(c *chare.Ctx, _ int)             { cell.get(c) }
func (cell *Cell) Helped(c *chare.Ctx, _ int)            { cell.get(c) }
func (cell *Cell) Later(c *chare.Ctx, _ int)             { cell.get(c) }
func (cell *Cell) Local(c *chare.Ctx, _ int) int         { return cell.get(c) }
func (cell *Cell) ListedThreaded(c *chare.Ctx, _ string) { cell.get(c) }
func (cell *Cell) Listed(c *chare.Ctx, _ float64)        { cell.get(c) }        // want wait `Cell.Listed`
func (cell *Cell) Never(c *chare.Ctx, _ int)             { cell.get(c) }        // want wait `Cell.Never`
func (cell *Cell) Asked(c *chare.Ctx, _ int) int         { return cell.get(c) } // want wait `Callable.*in place of Borrowed`
func (cell *Cell) Arrived(c *chare.Ctx)                  { cell.get(c) }        // want wait `Cell.Arrived cannot wait.*send the chare a threaded entry`
func (cell *Cell) Regroup(c *chare.Ctx, _ []Cell)        { cell.get(c) }        // want wait `Cell.Regroup cannot wait`

func main() {
	later.Threaded()
	chare.Main(func(c *chare.Ctx) error {
		chare.WaitQuiescence(c)
		return nil
	})
}
