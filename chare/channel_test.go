package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A swapper swaps slices with its neighbours in a ring, on channels that it then closes.
type swapper struct{ halo []int }

type swaps struct {
	First, Rounds int
	SameTag       bool
	Done          chare.Callback[none]
}

func init() {
	chare.Entry((*swapper).Init)
	chare.Entry((*swapper).Swap).Threaded()
	chare.Entry((*swapper).Serve).Threaded()
	chare.Entry((*swapper).Visit).Threaded()

	scenarios["channels are closed"] = func(c *ctx) {
		ring := swappers(c)
		swap(c, ring, swaps{Rounds: 20})
		swap(c, ring, swaps{Rounds: 20, SameTag: true})
	}
}

const swapperCount = 3

func swappers(c *ctx) chare.Array[swapper] {
	return chare.NewArray(c, chare.Shape{swapperCount}, (*swapper).Init, none{})
}

func swap(c *ctx, ring chare.Array[swapper], s swaps) {
	done := chare.NewFuture[none](c)
	s.Done = done.Callback()
	chare.Broadcast(c, ring, (*swapper).Swap, s)
	done.Get(c)
}

func (*swapper) Init(*ctx, none) {}

func (s *swapper) Swap(c *ctx, job swaps) {
	ring, me := chare.ArrayOf[swapper](c), c.Index()[0]
	s.halo = make([]int, 0, 2)
	memory := &s.halo[:1][0]
	for round := job.First; round < job.First+job.Rounds; round++ {
		tag := round
		if job.SameTag {
			tag = 0
		}
		next := chare.NewChannel[[]int](c, ring.At((me+1)%swapperCount), tag)
		last := chare.NewChannel[[]int](c, ring.At((me+swapperCount-1)%swapperCount), tag)
		next.Send(c, []int{round, (me + 1) % swapperCount})
		next.Close(c)
		last.RecvInto(c, &s.halo)
		last.Close(c)
		if s.halo[0] != round || s.halo[1] != me || &s.halo[0] != memory {
			expect(c, "the halo and its place", []any{s.halo, &s.halo[0] == memory}, []any{[]int{round, me}, true})
		}
		if job.SameTag {
			chare.Allreduce(c, 0, chare.Sum[int]())
		}
	}
	chare.Arrive(c, job.Done)
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
}

type visit struct {
	Host, Guest chare.Proxy[swapper]
	Closes      bool
	Done        chare.Callback[none]
}

// Visit is the init of a chare that says one thing, and ends.
func (*swapper) Visit(c *ctx, v visit) {
	v.Guest = chare.Self[swapper](c)
	ch := chare.NewChannel[int](c, v.Host, 0)
	ch.Send(c, 1)
	chare.Send(c, v.Host, (*swapper).Serve, v)
	if v.Closes {
		ch.Close(c)
		c.Destroy()
	}
}

func (*swapper) Serve(c *ctx, v visit) {
	ch := chare.NewChannel[int](c, v.Guest, 0)
	expect(c, "the value", ch.Recv(c), 1)
	if v.Closes {
		ch.Close(c)
	}
	v.Done.Send(c, none{})
}

func channelRounds(c *ctx) func(first int) {
	ring := swappers(c)
	return func(first int) { swap(c, ring, swaps{First: first, Rounds: flatBatch}) }
}

func TestChannelsRunInFlatMemory(t *testing.T) {
	t.Run("fresh tags", func(t *testing.T) { flat(t, flatSlack, channelRounds) })
	visits := func(t *testing.T, perBatch int, start func(c *ctx) func(n int, v visit)) {
		routes := min(2*flatTotal, flatPEs<<19) // a long run fills each PE's bounded cache of them
		flat(t, flatSlack+routes, func(c *ctx) func(int) {
			hosts, send := swappers(c), start(c)
			return func(first int) {
				var done []chare.Future[none]
				for i := range perBatch {
					done = append(done, chare.NewFuture[none](c))
					send(first+i, visit{Host: hosts.At(i % swapperCount), Closes: true, Done: done[i].Callback()})
				}
				for _, f := range done {
					f.Get(c)
				}
			}
		})
	}
	t.Run("single chares that end", func(t *testing.T) {
		visits(t, flatBatch/4, func(c *ctx) func(int, visit) {
			return func(_ int, v visit) { chare.New(c, (*swapper).Visit, v) }
		})
	})
	t.Run("elements that end", func(t *testing.T) {
		visits(t, flatBatch/4, func(c *ctx) func(int, visit) {
			guests := chare.NewSparseArray[swapper](c, chare.Shape{flatTotal})
			return func(n int, v visit) { chare.Insert(c, guests.At(n), (*swapper).Visit, v) }
		})
	})
	t.Run("arrays that end without Close", func(t *testing.T) {
		visits(t, flatBatch/50, func(c *ctx) func(int, visit) {
			return func(_ int, v visit) {
				v.Closes = false
				chare.NewArray(c, chare.Shape{10}, (*swapper).Visit, v).Destroy(c)
			}
		})
	})
}
