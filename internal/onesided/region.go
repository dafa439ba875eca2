// Package onesided gives a PE remote memory: regions, and accesses that complete
// on the PE that began them and hold off quiescence meanwhile. The machine layer
// moves the data. A simulated job has none, and uses the scheduler's messages.
package onesided

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// The errors of an access. One that fails has touched no memory.
var (
	ErrBounds = machine.ErrBounds
	ErrStale  = machine.ErrStale
)

// The engine's kind of message, and the first that it leaves to others.
const (
	kindEmulated = sched.FirstRuntimeKind + iota
	FirstFreeKind
)

// Handle names a region to any PE. Checkpoints hold handles, so the fields are
// fixed.
type Handle struct {
	ID     uint64 // among the regions of PE; 0 only in the zero Handle
	PE     int64
	Bytes  int64
	Memory [3]uint64 // the machine layer's handle
}

// Region is the owner's side of a Handle.
type Region struct {
	Handle
	Mem    []byte
	native *machine.Region

	attached map[int64]bool // without a machine layer: the other PEs that have reached it
}

// Engine is one PE's remote memory. Its methods are for that PE's goroutine.
type Engine struct {
	s       *sched.PE
	layer   *machine.Layer // nil in a simulated job
	port    *machine.Port
	regions map[uint64]*Region
	lastID  uint64
	views   *[viewSlots]view // nil without KeepViews

	spare    *Op    // for the next operation, which keeps it only if it has to wait
	pending  int    // operations that have begun and not completed
	record   []byte // reused to frame a note for the machine layer
	events   eventQueue
	emulated map[uint64]*Op // emulated accesses that have no reply yet, by ticket

	withdrawals map[uint64]withdrawal // emulated ones that have not completed, by region

	// Progress, if set, is called after operations have moved on.
	Progress func()
}

// New returns the engine of a PE that does not run yet. layer may be nil.
func New(s *sched.PE, layer *machine.Layer) *Engine {
	// A random start makes the handles of any other run stale.
	e := &Engine{s: s, layer: layer, lastID: rand.Uint64() >> 1}
	if layer == nil {
		s.Handle(kindEmulated, e.onEmulated)
	} else {
		e.port = layer.NewPort(s.Cache(), nil) // it needs no sink: messages arrive through the scheduler's port
		e.events.drain = e.drain
	}
	s.ExplainHolds(e.reasons)
	return e
}

// NewID returns a number that is not 0, and that the PE never uses again.
func (e *Engine) NewID() uint64 {
	e.lastID++
	return e.lastID
}

// Pending returns the number of operations that have begun and not completed.
func (e *Engine) Pending() int { return e.pending }

// Expose opens mem, which holds no pointers, to the job.
func (e *Engine) Expose(mem []byte) *Region {
	if e.layer == nil {
		return e.add(mem, nil)
	}
	return e.add(mem, e.layer.Expose(mem))
}

// ExposeSource is Expose for memory that other PEs only read, or that is the
// local end of many accesses and should be registered once.
func (e *Engine) ExposeSource(mem []byte) *Region {
	if e.layer == nil {
		return e.add(mem, nil)
	}
	return e.add(mem, e.layer.ExposeSource(mem))
}

// Allocate returns a region of zeros that the processes of this host can map.
func (e *Engine) Allocate(bytes int) (*Region, error) {
	if e.layer == nil {
		return e.add(raw.Bytes(make([]uint64, (bytes+7)/8))[:bytes], nil), nil
	}
	native, err := e.layer.Allocate(bytes)
	if err != nil {
		return nil, err
	}
	return e.add(native.Bytes(), native), nil
}

func (e *Engine) add(mem []byte, native *machine.Region) *Region {
	r := &Region{Handle{ID: e.NewID(), PE: int64(e.s.ID()), Bytes: int64(len(mem))}, slices.Clip(mem), native, nil}
	if native != nil {
		*r.machine() = native.Handle()
	}
	if e.regions == nil {
		e.regions = map[uint64]*Region{}
	}
	e.regions[r.ID] = r
	return r
}

// Find returns a region of this PE that is not withdrawn, or nil.
func (e *Engine) Find(id uint64) *Region { return e.regions[id] }

// Withdraw closes a region of this PE. When it completes, so have the accesses
// that had begun, and every later one fails.
func (e *Engine) Withdraw(h Handle) (*Op, error) {
	r := e.regions[h.ID]
	switch {
	case r == nil && h.ID != 0 && h.PE != int64(e.s.ID()):
		return nil, fmt.Errorf("the region belongs to PE %d, and only its owner can withdraw it", h.PE)
	case r == nil:
		return nil, ErrStale
	}
	delete(e.regions, h.ID)
	if r.native == nil {
		return e.withdrawEmulated(r), nil
	}
	if e.views != nil && e.views[h.ID%viewSlots].id == h.ID && e.views[h.ID%viewSlots].View != nil {
		e.closeView(&e.views[h.ID%viewSlots])
	}
	finished, err := e.port.Withdraw(r.native, e.notifySpare())
	if finished {
		return nil, err
	}
	op := e.takeSpare()
	if e.s.Port() == nil {
		e.pollUntilDone(op)
	}
	return op, nil
}

// pollUntilDone polls the layer between the PE's other work, until a withdrawal
// completes. It is for a one-process job, whose scheduler never polls the layer.
// There a withdrawal waits only for another PE's copy or view.
func (e *Engine) pollUntilDone(op *Op) {
	var poll sched.Func
	poll = func() {
		e.port.Advance()
		if !op.Done {
			e.s.Attend()
			e.s.GiveWay()
			e.s.Defer(poll)
		}
	}
	e.s.Defer(poll)
}

// explain adds to an error what was tried.
func (a *Access) explain(err error) error {
	if errors.Is(err, ErrBounds) {
		return fmt.Errorf("%v of %d bytes at byte %d of %d on PE %d: %w", a.Kind, a.size(), a.Offset, a.To.Bytes, a.To.PE, err)
	}
	return fmt.Errorf("%v on PE %d: %w", a.Kind, a.To.PE, err)
}

// Retain returns a count of an allocated region's buffer, which keeps the memory
// beyond its withdrawal. It returns nil if the collector does that.
func (r *Region) Retain() *mempool.Buffer {
	if r.native == nil {
		return nil
	}
	b := r.native.Buffer()
	if b != nil {
		b.Retain()
	}
	return b
}
