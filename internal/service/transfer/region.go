package transfer

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/spans"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
)

// region is one that the program made.
type region struct {
	*onesided.Region
	directs []uint64
}

// regions is those of one chare.
type regions struct {
	byID      map[uint64]*region
	byAddress *spans.Index[*region] // nil until containing is called, as for most chares it never is
}

func (all *regions) add(r *region) {
	mapx.Put(&all.byID, r.ID, r)
	if all.byAddress != nil {
		all.byAddress.Add(spans.Of(r.Mem), r.ID, r)
	}
}

func (all *regions) remove(r *region) {
	delete(all.byID, r.ID)
	if all.byAddress != nil {
		all.byAddress.Remove(spans.Of(r.Mem), r.ID)
	}
}

// containing returns a region in which mem lies, or nil.
func (all *regions) containing(mem []byte) *region {
	if all.byAddress == nil {
		all.byAddress = new(spans.Index[*region])
		for _, r := range all.byID {
			all.byAddress.Add(spans.Of(r.Mem), r.ID, r)
		}
	}
	return all.byAddress.Containing(spans.Of(mem))
}

// Expose opens memory without pointers to the job, as a region of ch.
func (t *Service) Expose(ch *object.Chare, mem []byte) onesided.Handle {
	h, r := t.holdings.Make(ch), t.memory.Expose(mem)
	h.regions.add(&region{Region: r})
	return r.Handle
}

// Allocate is Expose for new memory that the processes of a host can map.
func (t *Service) Allocate(ch *object.Chare, bytes int) (onesided.Handle, []byte) {
	r, err := t.memory.Allocate(bytes)
	t.pe.Port().Must(err)
	h := t.holdings.Make(ch)
	h.regions.add(&region{Region: r})
	b := r.Retain()
	if b != nil {
		mapx.Put(&h.allocated, r.ID, b)
	}
	return r.Handle, r.Mem
}

// owned returns a region of ch that is not withdrawn.
func (t *Service) owned(ch *object.Chare, handle onesided.Handle) (*region, error) {
	if h := t.holdings.Of(ch); h != nil {
		if r := h.regions.byID[handle.ID]; r != nil && r.Handle == handle {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%v does not own that region: %w", ch, onesided.ErrStale)
}

// Withdraw closes a region of ch.
func (t *Service) Withdraw(ch *object.Chare, handle onesided.Handle, done ident.Callback) {
	r, err := t.owned(ch, handle)
	if err != nil {
		t.tell(ch, done, err)
		return
	}
	h := t.holdings.Of(ch)
	h.regions.remove(r)
	if b := h.allocated[r.ID]; b != nil {
		delete(h.allocated, r.ID)
		t.pe.Sched().Cache().Put(b)
	}
	t.closeDirects(r)
	op, err := t.memory.Withdraw(handle)
	t.tellWhenDone(ch, op, err, done)
}

// tellWhenDone allocates nothing for an operation that has ended at once.
func (t *Service) tellWhenDone(ch *object.Chare, op *onesided.Op, err error, done ident.Callback) {
	if op == nil {
		t.tell(ch, done, err)
		return
	}
	t.whenDone(ch, op, nil, func(err error) { t.tell(ch, done, err) })
}

// Access begins a put or a get for ch, which completes to a callback of an error.
func (t *Service) Access(ch *object.Chare, a *onesided.Access, done ident.Callback) {
	op, _, err := t.memory.Start(a)
	t.tellWhenDone(ch, op, err, done)
}

// FetchedEncoder gives the wire form of the outcome of an atomic access.
type FetchedEncoder interface {
	Append(dst []byte, old uint64, err error) ([]byte, error)
}

// Atomic begins an atomic access for ch.
func (t *Service) Atomic(ch *object.Chare, a *onesided.Access, done ident.Callback, encoder FetchedEncoder) {
	op, old, err := t.memory.Start(a)
	switch {
	case done.Entry == 0:
		t.tellWhenDone(ch, op, err, done)
	case op == nil:
		t.tellFetched(done, encoder, old, err)
	default:
		t.whenDone(ch, op, nil, func(err error) { t.tellFetched(done, encoder, op.Old, err) })
	}
}

func (t *Service) tellFetched(done ident.Callback, encoder FetchedEncoder, old uint64, outcome error) {
	wire, err := encoder.Append(t.scratch[:0], old, outcome)
	t.pe.Port().Must(err)
	t.scratch = wire
	t.pe.Fire(done, wire)
}
