package chare

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
)

// The errors of a transfer. One that fails has touched no memory.
var (
	// ErrBounds is an access that does not lie within its region.
	ErrBounds = onesided.ErrBounds
	// ErrStale is an access through a handle that names nothing now: its region
	// has been withdrawn, its owner has moved or died, or the job has restarted.
	ErrStale = onesided.ErrStale
)

func init() {
	RegisterError(ErrBounds)
	RegisterError(ErrStale)
}

// Region is a handle to elements of one chare that any chare may read and write,
// with no entry method in between. It is comparable, and travels in arguments and
// in state.
//
// An access completes to a callback. That may be zero, and then an error aborts.
// Until it completes, it holds off quiescence and the chare that began it stays on
// its PE. Accesses are not ordered among themselves, nor against messages.
//
// A region is withdrawn before its owner moves, so a put either moves with the
// chare or fails with [ErrStale]. It is also withdrawn when the owner is
// destroyed, and is not saved in a checkpoint. Expose the memory again in the
// chare's Arrived method.
type Region[T any] struct{ handle onesided.Handle }

// Expose makes mem a region of the running chare. A T that holds pointers aborts.
func Expose[T any](c *Ctx, mem []T) Region[T] {
	storable[T](c, "Expose", len(mem))
	return Region[T]{c.services().Transfers.Expose(c.chare(), raw.Bytes(mem))}
}

// Allocate is [Expose] for n new zero elements, which other processes on this host
// reach by plain loads and stores. They are outside the Go heap, and last until
// [Region.Withdraw], or until the chare leaves its PE or the job ends. In the
// chare's state the slice moves like any other, and arrives on the heap.
func Allocate[T any](c *Ctx, n int) (Region[T], []T) {
	storable[T](c, "Allocate", n)
	handle, mem := c.services().Transfers.Allocate(c.chare(), onesided.Offset[T](n))
	return Region[T]{handle}, raw.Elements[T](mem)
}

func storable[T any](c *Ctx, call string, n int) {
	if err := onesided.Storable[T](n); err != nil {
		c.Abort(fmt.Errorf("%s: %w", call, err))
	}
}

// Len returns the number of elements.
func (r Region[T]) Len() int { return onesided.Len[T](r.handle.Bytes) }

// Withdraw closes a region of the running chare, and its direct channels. An
// access that races with it takes effect wholly before done is sent, or fails.
func (r Region[T]) Withdraw(c *Ctx, done Callback[error]) {
	c.services().Transfers.Withdraw(c.chare(), r.handle, done.raw)
}

// Put copies src into the region, from element at. done is sent when it has
// landed, and src must not change until then.
func (r Region[T]) Put(c *Ctx, at int, src []T, done Callback[error]) {
	r.transfer(c, onesided.Put, at, src, done)
}

// Get fills dst from the region, from element at. dst must not be used until done
// is sent.
func (r Region[T]) Get(c *Ctx, at int, dst []T, done Callback[error]) {
	r.transfer(c, onesided.Get, at, dst, done)
}

func (r Region[T]) transfer(c *Ctx, k onesided.Kind, at int, data []T, done Callback[error]) {
	c.services().Transfers.Access(c.chare(), &onesided.Access{Kind: k, To: r.handle, Offset: onesided.Offset[T](at), Data: raw.Bytes(data)}, done.raw)
}

// Fetched is the outcome of an atomic access.
type Fetched[W ~int64 | ~uint64] struct {
	Old W // what the word held before
	Err error
}

// FetchAdd adds delta to a word. Like [CompareSwap] and [Swap], it is atomic
// against those of every chare, over any transport, and against the owner's use
// of sync/atomic.
func FetchAdd[W ~int64 | ~uint64](c *Ctx, r Region[W], at int, delta W, done Callback[Fetched[W]]) {
	fetch(c, onesided.FetchAdd, r, at, delta, 0, done)
}

// CompareSwap stores value in a word if that holds expected.
func CompareSwap[W ~int64 | ~uint64](c *Ctx, r Region[W], at int, expected, value W, done Callback[Fetched[W]]) {
	fetch(c, onesided.CompareSwap, r, at, value, expected, done)
}

// Swap stores value in a word.
func Swap[W ~int64 | ~uint64](c *Ctx, r Region[W], at int, value W, done Callback[Fetched[W]]) {
	fetch(c, onesided.Swap, r, at, value, 0, done)
}

func fetch[W ~int64 | ~uint64](c *Ctx, k onesided.Kind, r Region[W], at int, operand, compare W, done Callback[Fetched[W]]) {
	a := onesided.Access{Kind: k, To: r.handle, Offset: onesided.Offset[W](at), Operand: uint64(operand), Compare: uint64(compare)}
	c.services().Transfers.Atomic(c.chare(), &a, done.raw, fetchedEncoder[W]{})
}

// fetchedEncoder has no size, so passing it allocates nothing.
type fetchedEncoder[W ~int64 | ~uint64] struct{}

func (fetchedEncoder[W]) Append(dst []byte, old uint64, err error) ([]byte, error) {
	return codec.Append(codec.For[Fetched[W]](), dst, &Fetched[W]{W(old), err})
}
