package chare_test

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// grain is a small element. It has a pointer, so the collector must scan it.
type grain struct {
	n    int
	Next *grain
}

var (
	grainInit = entry(func(g *grain, _ *ctx, _ none) { g.n = 1 })
	grainSum  = entry(func(g *grain, c *ctx, to chare.Callback[int]) { chare.Contribute(c, g.n, chare.Sum[int](), to) })
)

// grainCost is for each element. Its bytes leave out its own state.
type grainCost struct{ bytes, createNs, broadcastNs, reduceNs float64 }

func denseGrains(c *ctx, n int) chare.Array[grain] {
	return chare.NewArray(c, chare.Shape{n}, grainInit, none{})
}

func sparseGrains(c *ctx, n int) chare.Array[grain] {
	a := chare.NewSparseArray[grain](c, chare.Shape{math.MaxInt / 2})
	for i := range n {
		if chare.Insert(c, a.At(i*1_000_003), grainInit, none{}); i%(1<<16) == 0 {
			chare.WaitQuiescence(c) // lets this PE run its share
		}
	}
	a.DoneInserting(c)
	return a
}

func measureGrains(t testing.TB, n int, create func(*ctx, int) chare.Array[grain]) (cost grainCost) {
	run(t, 2, func(c *ctx) {
		timed := func(f func()) float64 {
			began := time.Now()
			f()
			chare.WaitQuiescence(c)
			return float64(time.Since(began)) / float64(n)
		}
		var a chare.Array[grain]
		before := heaptest.Live()
		cost.createNs = timed(func() { a = create(c, n) })
		runtime.GC() // the one that creation began is not the broadcast's
		cost.broadcastNs = timed(func() { chare.Broadcast(c, a, grainInit, none{}) })
		cost.reduceNs = timed(func() {
			sum := chare.NewFuture[int](c)
			chare.Broadcast(c, a, grainSum, sum.Callback())
			expect(c, "elements", sum.Get(c), n)
		})
		cost.bytes = float64(heaptest.Live()-before)/float64(n) - float64(unsafe.Sizeof(grain{}))
	})
	return cost
}

func TestAnElementTakesUnder150Bytes(t *testing.T) {
	if cost := measureGrains(t, 100_000, denseGrains); cost.bytes > 150 {
		t.Errorf("it takes %.0f beyond its state", cost.bytes)
	}
}

// The ratios compare the time for each of ten million elements with that for
// each of a million, so 1 is in proportion.
func BenchmarkTenMillionElements(b *testing.B) {
	for _, kind := range []struct {
		name   string
		create func(*ctx, int) chare.Array[grain]
	}{{"dense", denseGrains}, {"sparse", sparseGrains}} {
		b.Run(kind.name, func(b *testing.B) {
			var few, many grainCost
			for b.Loop() {
				few, many = measureGrains(b, 1e6, kind.create), measureGrains(b, 1e7, kind.create)
			}
			b.ReportMetric(many.bytes, "B/element")
			b.ReportMetric(many.createNs, "create-ns/element")
			b.ReportMetric(many.broadcastNs, "broadcast-ns/element")
			b.ReportMetric(many.reduceNs, "reduce-ns/element")
			b.ReportMetric(many.createNs/few.createNs, "create-ratio")
			b.ReportMetric(many.broadcastNs/few.broadcastNs, "broadcast-ratio")
			b.ReportMetric(many.reduceNs/few.reduceNs, "reduce-ratio")
		})
	}
}

var grainWait = threaded(func(g *grain, c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, chare.Allreduce(c, g.n, chare.Sum[int]()), chare.Sum[int](), to)
})

// waitingThreads has all but one of n elements wait in Allreduce at once, and
// returns the memory that each wait takes.
func waitingThreads(t testing.TB, n int) (bytes float64) {
	inUse := func() int {
		var m runtime.MemStats
		heap := heaptest.Live()
		runtime.ReadMemStats(&m)
		return heap + int(m.StackInuse)
	}
	run(t, 2, func(c *ctx) {
		a, total := denseGrains(c, n+1), chare.NewFuture[int](c)
		chare.WaitQuiescence(c)
		before := inUse()
		for i := range n {
			chare.Send(c, a.At(i), grainWait, total.Callback())
		}
		chare.WaitQuiescence(c)
		bytes = float64(inUse()-before) / float64(n)
		expect(c, "all are waiting", runtime.NumGoroutine() > n, true)
		chare.Send(c, a.At(n), grainWait, total.Callback())
		expect(c, "sum of sums", total.Get(c), (n+1)*(n+1))
	})
	return bytes
}

func TestAHundredThousandMethodsWait(t *testing.T) { waitingThreads(t, manyThreads) }

func BenchmarkAHundredThousandWaitingMethods(b *testing.B) {
	var bytes float64
	for b.Loop() {
		bytes = waitingThreads(b, 100_000)
	}
	b.ReportMetric(bytes, "B/method")
}

// A volley goes back and forth. With Load, each hop allocates.
type volley struct {
	Left int
	Load []byte
	Done chare.Callback[none]
}

type player struct{}

func init() { chare.Entry((*player).Hit) }

func (*player) Hit(c *ctx, v volley) {
	if v.Left--; v.Left == 0 {
		v.Done.Send(c, none{})
	} else if v.Left > 0 {
		chare.Send(c, chare.ArrayOf[player](c).At(1-c.Index()[0]), (*player).Hit, v)
	}
}

// The volleys run in a process of their own, since Main tunes the collector.
func init() {
	programs["volley"] = func() {
		chare.Main(func(c *ctx) error {
			var idlers, hops, load int
			if _, err := fmt.Sscan(os.Args[1], &idlers, &hops, &load); err != nil {
				return err
			}
			denseGrains(c, idlers)
			players, done := chare.NewArray(c, chare.Shape{2}, (*player).Hit, volley{}), chare.NewFuture[none](c)
			chare.WaitQuiescence(c)
			runtime.GC()
			began := time.Now()
			chare.Send(c, players.At(0), (*player).Hit, volley{hops, make([]byte, load), done.Callback()})
			done.Get(c)
			fmt.Println(float64(time.Since(began)) / float64(hops))
			return nil
		})
	}
}

// hopNs returns the mean time of a message between two PEs of one process.
func hopNs(b *testing.B, idlers, hops, load int) (ns float64) {
	job := jobtest.Job{Program: "volley", Args: []string{"+p2", "++ppn", "2", fmt.Sprint(idlers, hops, load)}}
	if _, err := fmt.Sscan(jobtest.Run(b, job).OK(b), &ns); err != nil {
		b.Fatal(err)
	}
	return ns
}

// The ratio is the time of a message beside a million chares, over its time
// beside none, as the median of three interleaved runs. Those that allocate do
// so enough for several collections.
func BenchmarkMessagingBesideALargeHeap(b *testing.B) {
	for _, kind := range []struct {
		name       string
		hops, load int
	}{{"no allocation", 1e6, 0}, {"1 KiB allocated", 1e6, 1 << 10}} {
		b.Run(kind.name, func(b *testing.B) {
			var bare, ratios []float64
			for b.Loop() {
				for range 3 {
					ns := hopNs(b, 1, kind.hops, kind.load)
					bare, ratios = append(bare, ns), append(ratios, hopNs(b, 1e6, kind.hops, kind.load)/ns)
				}
			}
			slices.Sort(bare)
			slices.Sort(ratios)
			b.ReportMetric(bare[len(bare)/2], "bare-ns/message")
			b.ReportMetric(ratios[len(ratios)/2], "ratio")
		})
	}
}
