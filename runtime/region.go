package runtime

import (
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The errors of an access. One that fails has touched no memory.
var (
	// ErrBounds is an access that does not lie within its region.
	ErrBounds = onesided.ErrBounds
	// ErrStale is an access through a handle that names no region: it has been
	// withdrawn, is zero, or is from another job.
	ErrStale = onesided.ErrStale
)

// Region is a handle to elements of type T that any PE may read and write. It is
// comparable and holds no pointer, so it travels in arguments and in regions.
type Region[T any] struct{ h onesided.Handle }

// Expose opens mem to the job, until [Region.Withdraw] or the job's end. It
// refuses a T that holds pointers.
func Expose[T any](pe *PE, mem []T) (Region[T], error) {
	if err := onesided.Storable[T](len(mem)); err != nil {
		return Region[T]{}, err
	}
	return Region[T]{pe.memory.Expose(raw.Bytes(mem)).Handle}, nil
}

// Allocate is [Expose] for n new zero elements, which other processes on this
// host reach by plain loads and stores. They are outside the Go heap: mem must
// not be used after the region's withdrawal or the job's end.
func Allocate[T any](pe *PE, n int) (r Region[T], mem []T, err error) {
	if err := onesided.Storable[T](n); err != nil {
		return r, nil, err
	}
	region, err := pe.memory.Allocate(onesided.Offset[T](n))
	if err != nil {
		return r, nil, err
	}
	return Region[T]{region.Handle}, raw.Elements[T](region.Mem), nil
}

// Owner returns the PE that made the region.
func (r Region[T]) Owner() int { return int(r.h.PE) }

// Len returns the number of elements.
func (r Region[T]) Len() int { return onesided.Len[T](r.h.Bytes) }

// Withdraw closes the region, on its owner. An access that races with it takes
// effect wholly before it completes, or fails. Later ones fail with [ErrStale].
// A PE that has reached the region by loads and stores delays it until that PE
// next waits, or tries the region again.
func (r Region[T]) Withdraw(pe *PE) Op {
	op, err := pe.memory.Withdraw(r.h)
	return pe.track(op, err, nil)
}

// Put begins to copy src into the region, from element at. src must not change
// until local completion. Accesses are not ordered among themselves, nor against
// messages. Like [Handler.Send], an access waits only while too much is queued.
func (r Region[T]) Put(pe *PE, at int, src []T, opts ...Option) Op {
	if mem, ok := pe.memory.Mapped(&r.h, onesided.Offset[T](at), len(src)*raw.SizeOf[T]()); ok && len(opts) == 0 {
		copy(mem, raw.Bytes(src))
		return Op{}
	}
	op, _ := pe.access(&onesided.Access{Kind: onesided.Put, To: r.h, Offset: onesided.Offset[T](at), Data: raw.Bytes(src)}, opts)
	return op
}

// Get begins to fill dst from the region, from element at. dst must not be used
// until completion.
func (r Region[T]) Get(pe *PE, at int, dst []T, opts ...Option) Op {
	if mem, ok := pe.memory.Mapped(&r.h, onesided.Offset[T](at), len(dst)*raw.SizeOf[T]()); ok && len(opts) == 0 {
		copy(raw.Bytes(dst), mem)
		return Op{}
	}
	op, _ := pe.access(&onesided.Access{Kind: onesided.Get, To: r.h, Offset: onesided.Offset[T](at), Data: raw.Bytes(dst)}, opts)
	return op
}

// FetchAdd begins to add delta to a word. Like [CompareSwap] and [Swap], it is
// atomic against those of every PE, over any transport, and against the owner's
// use of sync/atomic.
func FetchAdd[W ~int64 | ~uint64](pe *PE, r Region[W], at int, delta W) Fetch[W] {
	return fetch(pe, onesided.FetchAdd, r, at, delta, 0)
}

// CompareSwap begins to store value in a word if that holds expected.
func CompareSwap[W ~int64 | ~uint64](pe *PE, r Region[W], at int, expected, value W) Fetch[W] {
	return fetch(pe, onesided.CompareSwap, r, at, value, expected)
}

// Swap begins to store value in a word.
func Swap[W ~int64 | ~uint64](pe *PE, r Region[W], at int, value W) Fetch[W] {
	return fetch(pe, onesided.Swap, r, at, value, 0)
}

func fetch[W ~int64 | ~uint64](pe *PE, k onesided.Kind, r Region[W], at int, operand, compare W) Fetch[W] {
	if mem, ok := pe.memory.Mapped(&r.h, onesided.Offset[W](at), wordBytes); ok {
		if old, ok := k.Apply(mem, uint64(operand), uint64(compare)); ok {
			return Fetch[W]{old: old}
		}
	}
	op, old := pe.access(&onesided.Access{Kind: k, To: r.h, Offset: onesided.Offset[W](at), Operand: uint64(operand), Compare: uint64(compare)}, nil)
	return Fetch[W]{op, old}
}

func (pe *PE) access(a *onesided.Access, opts []Option) (Op, uint64) {
	if sched.Race {
		pe.s.Touch()
	}
	var local *Completion
	if len(opts) > 0 {
		local = pe.apply(a, opts)
	}
	op, old, err := pe.memory.Start(a)
	return pe.track(op, err, local), old
}
