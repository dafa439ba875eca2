package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
)

// Each test of flat memory makes flatTotal operations, and the build tag long
// raises that to a million. To leak a map entry for each is more than flatSlack.
var flatTotal, flatSlack = 50_000, 768 << 10

const (
	flatPEs   = 3
	flatBatch = 1000
)

// flat runs batches of operations, and fails if the heap grows after the first
// tenth of them. start returns the function that makes a batch and waits for it.
func flat(t *testing.T, slack int, start func(c *ctx) func(first int)) {
	run(t, flatPEs, func(c *ctx) { expect(c, "the heap", heaptest.Flat(c, flatTotal, flatBatch, slack, start(c)), nil) })
}

var (
	countAndRoam = entry(func(m *mover, c *ctx, n int) {
		expect(c, "broadcast", n == m.n, true)
		if m.n++; (n+c.Index()[0])%100 == 0 {
			c.MigrateTo((c.PE() + 1) % c.NumPEs())
		}
	})
	sumCounts = entry(func(m *mover, c *ctx, to chare.Callback[int]) { chare.Contribute(c, m.n, chare.Sum[int](), to) })
)

func finishRounds(c *ctx) func(first int) {
	movers := chare.NewArray(c, chare.Shape{flatPEs}, idle, none{})
	return func(first int) {
		chare.Finish(c, func() {
			for n := first; n < first+flatBatch; n++ {
				chare.Finish(c, func() { chare.Broadcast(c, movers, countAndRoam, n) })
			}
		})
	}
}

func TestFinishRunsInFlatMemory(t *testing.T) { flat(t, flatSlack, finishRounds) }

func TestBroadcastsRunInFlatMemory(t *testing.T) {
	flat(t, flatSlack, func(c *ctx) func(int) {
		movers, nobody := chare.NewArray(c, chare.Shape{2}, idle, none{}), chare.NewSparseArray[mover](c, chare.Shape{2})
		return func(first int) {
			for n := first; n < first+flatBatch; n++ {
				chare.Broadcast(c, movers, countAndRoam, n)
				chare.Broadcast(c, nobody, countAndRoam, n)
				if n%200 == 0 { // the pool keeps the buffers of the longest backlog, which chance would decide
					chare.WaitQuiescence(c)
				}
			}
			sum := chare.NewFuture[int](c)
			chare.Broadcast(c, movers, sumCounts, sum.Callback())
			expect(c, "broadcasts run", sum.Get(c), 2*(first+flatBatch))
		}
	})
}

// A mark in the log that waited for a dead element, or for one admitted after
// it, would keep every later entry.
func TestBroadcastsRunInFlatMemoryWhileMembersChange(t *testing.T) {
	flat(t, flatSlack, func(c *ctx) func(int) {
		a := chare.NewSparseArray[mortal](c, chare.Shape{flatTotal + 1})
		laggard := a.At(flatTotal)
		chare.Insert(c, laggard, (*mortal).Init, 0)
		a.DoneInserting(c)
		return func(first int) {
			chare.Call(c, laggard, (*mortal).Hold, true).Get(c) // so that marks are open at the admission
			for i := range 4 {
				chare.Insert(c, a.At(first+i), (*mortal).Init, 300*(i+1))
			}
			for range flatBatch {
				chare.Broadcast(c, a, (*mortal).Age, none{})
			}
			a.DoneInserting(c)
			chare.Call(c, laggard, (*mortal).Hold, false).Get(c)
			chare.WaitQuiescence(c)
		}
	})
}

// mortal dies after so many broadcasts, unless that is 0.
type mortal struct {
	left int
	held bool
}

func init() {
	chare.Entry((*mortal).Init)
	chare.Callable((*mortal).Hold)
	chare.Entry((*mortal).Age).When(func(m *mortal, _ none) bool { return !m.held })
}

func (m *mortal) Init(_ *ctx, life int)       { m.left = life }
func (m *mortal) Hold(_ *ctx, held bool) none { m.held = held; return none{} }

func (m *mortal) Age(c *ctx, _ none) {
	if m.left--; m.left == 0 {
		c.Destroy()
	}
}

// mayfly lives for one method. A lineage of them has Left more generations.
type mayfly struct{}

type lineage struct {
	Left, Key, Stride int
	End               chare.Callback[int]
}

func init() {
	chare.Entry((*mayfly).Element)
	chare.Entry((*mayfly).Single)
	chare.Entry((*mayfly).Roam)
	chare.Entry((*mayfly).Die)
}

func (m *mayfly) Element(c *ctx, l lineage) {
	if m.pass(c, &l) {
		chare.Insert(c, chare.ArrayOf[mayfly](c).At(l.Key), (*mayfly).Element, l, chare.OnPE((c.PE()+1)%c.NumPEs()))
	}
}

func (m *mayfly) Single(c *ctx, l lineage) {
	if !m.pass(c, &l) {
		return
	}
	if l.Left%2 == 0 {
		chare.New(c, (*mayfly).Single, l)
	} else {
		chare.New(c, (*mayfly).Single, l, chare.OnPE((c.PE()+1)%c.NumPEs()))
	}
}

func (*mayfly) pass(c *ctx, l *lineage) bool {
	c.Destroy()
	if l.Left--; l.Left == 0 {
		l.End.Send(c, l.Key)
	}
	l.Key += l.Stride
	return l.Left > 0
}

func (*mayfly) Roam(c *ctx, _ none)                { c.MigrateTo((c.PE() + 1) % c.NumPEs()) }
func (*mayfly) Die(c *ctx, to chare.Callback[int]) { to.Send(c, c.Index()[0]); c.Destroy() }

// lineages runs a batch of lives in lineages of ten.
func lineages(c *ctx, first, stride int, begin func(lineage)) {
	const generations = 10
	var ends [flatBatch / generations]chare.Future[int]
	for i := range ends {
		ends[i] = chare.NewFuture[int](c)
		begin(lineage{generations, first + i*generations, stride, ends[i].Callback()})
	}
	for i, end := range ends {
		expect(c, "the last of a lineage", end.Get(c), first+i*generations+stride*(generations-1))
	}
}

func TestCreationsAndDestructionsRunInFlatMemory(t *testing.T) {
	for name, stride := range map[string]int{"elements at new indices": 1, "elements reborn at one index": 0} {
		t.Run(name, func(t *testing.T) {
			flat(t, flatSlack, func(c *ctx) func(int) {
				a := chare.NewSparseArray[mayfly](c, chare.Shape{flatTotal})
				return func(first int) {
					lineages(c, first*stride, stride, func(l lineage) { chare.Insert(c, a.At(l.Key), (*mayfly).Element, l) })
					a.DoneInserting(c)
				}
			})
		})
	}
	t.Run("elements from outside, without DoneInserting", func(t *testing.T) {
		flat(t, flatSlack, func(c *ctx) func(int) {
			a := chare.NewSparseArray[mayfly](c, chare.Shape{flatTotal})
			return func(first int) {
				lineages(c, first, 1, func(l lineage) { chare.Insert(c, a.At(l.Key), (*mayfly).Element, l) })
			}
		})
	})
	t.Run("elements admitted one by one, without a broadcast", func(t *testing.T) {
		flat(t, flatSlack, func(c *ctx) func(int) {
			a := chare.NewSparseArray[mayfly](c, chare.Shape{flatTotal})
			return func(first int) {
				lineages(c, first, 1, func(l lineage) {
					chare.Insert(c, a.At(l.Key), (*mayfly).Element, l)
					a.DoneInserting(c)
				})
			}
		})
	})
	t.Run("single chares", func(t *testing.T) {
		flat(t, flatSlack, func(c *ctx) func(int) {
			return func(first int) { lineages(c, first, 1, func(l lineage) { chare.New(c, (*mayfly).Single, l) }) }
		})
	})
}

type sectionPoll struct {
	Section chare.Section[mover]
	Count   chare.Callback[int]
}

var countSection = entry(func(_ *mover, c *ctx, p sectionPoll) {
	chare.Contribute(c, 1, chare.Sum[int](), p.Count, chare.Over(p.Section))
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
})

func TestSectionsComeAndGoInFlatMemory(t *testing.T) {
	flat(t, flatSlack, func(c *ctx) func(int) {
		members := []chare.Index{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}}
		a := chare.NewArray(c, chare.Shape{len(members)}, idle, none{})
		return func(int) {
			for range flatBatch / len(members) {
				s, count := a.Section(c, members), chare.NewFuture[int](c)
				chare.Broadcast(c, s, countSection, sectionPoll{s, count.Callback()})
				expect(c, "members", count.Get(c), len(members))
				s.Free(c)
			}
		}
	})
}

func TestSmallHeldMessagesRunInFlatMemory(t *testing.T) {
	const steps, size = 40, 1 << 20
	run(t, 1, func(c *ctx) {
		to, data, early := chare.New(c, idle, none{}), make([]byte, size), 0
		for step := range steps {
			chare.Send(c, to, heldUntilOpen, data)
			chare.Call(c, to, setOpen, 1).Get(c)
			chare.Call(c, to, setOpen, 0).Get(c)
			chare.Send(c, to, heldForEver, step)
			if chare.WaitQuiescence(c); step == 1 {
				early = heaptest.Live()
			}
		}
		if grown := heaptest.Live() - early; grown > 4*size {
			t.Errorf("%d held integers took %d bytes", steps, grown)
		}
	})
}

var (
	setOpen       = callable(func(m *mover, _ *ctx, n int) none { m.n = n; return none{} })
	heldUntilOpen = func(*mover, *ctx, []byte) {}
	heldForEver   = func(*mover, *ctx, int) {}
)

func init() {
	chare.Entry(heldUntilOpen).When(func(m *mover, _ []byte) bool { return m.n == 1 })
	chare.Entry(heldForEver).When(func(*mover, int) bool { return false })
}

var (
	takePayload   = entry(func(*mover, *ctx, []byte) {})
	takeThenLeave = entry(func(_ *mover, c *ctx, _ []byte) { c.Destroy() })
)

// heapGrowth returns how much more is alive after so many rounds.
func heapGrowth(t *testing.T, rounds int, round func(c *ctx)) (bytes int) {
	run(t, flatPEs, func(c *ctx) {
		for n := range 1 + rounds {
			round(c)
			chare.WaitQuiescence(c)
			if n == 0 {
				bytes = -heaptest.Live()
			}
		}
		bytes += heaptest.Live()
	})
	return bytes
}

func TestBroadcastsToEmptyArraysRunInFlatMemory(t *testing.T) {
	payload := make([]byte, 200<<10) // all of them together are too few for a mark to be due
	grown := heapGrowth(t, 1, func(c *ctx) {
		chare.Broadcast(c, chare.NewArray(c, chare.Shape{4}, idle, none{}), takeThenLeave, payload)
		chare.Broadcast(c, chare.NewSparseArray[mover](c, chare.Shape{4}), takePayload, payload)
	})
	if grown > len(payload)*flatPEs*3/4 {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
}

func TestBroadcastsToManyCollectionsRunInFlatMemory(t *testing.T) {
	payload := make([]byte, 300<<10)
	grown := heapGrowth(t, 60, func(c *ctx) {
		chare.Broadcast(c, chare.NewGroup(c, idle, none{}), takePayload, payload)
	})
	if grown > (flatPEs+1)*flatPEs<<20 { // each PE keeps up to a MiB for each root
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
}
