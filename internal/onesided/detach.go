package onesided

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// An emulated withdrawal takes as long as the machine layer's. Each other PE that has reached the
// region must detach from it first, and until then its accesses take effect.

// withdrawal is an emulated one that waits for PEs to detach.
type withdrawal struct {
	region *Region
	op     *Op
}

// detachment is the body of labelDetach, and of its answer.
type detachment struct {
	Region uint64
	From   int64
}

// attach returns the region that a request may reach, or nil.
func (e *Engine) attach(q request) *Region {
	if w, ok := e.withdrawals[q.Region]; ok && w.region.attached[q.From] {
		return w.region
	}
	r := e.regions[q.Region]
	if r != nil && q.From != r.PE {
		mapx.Put(&r.attached, q.From, true)
	}
	return r
}

// withdrawEmulated returns nil if the withdrawal has completed.
func (e *Engine) withdrawEmulated(r *Region) *Op {
	if len(r.attached) == 0 {
		return nil
	}
	e.notifySpare()
	op := e.takeSpare()
	mapx.Put(&e.withdrawals, r.ID, withdrawal{r, op})
	for pe := range mapx.Sorted(r.attached) {
		e.sendEmulated(int(pe), labelDetach, raw.BytesOf(&detachment{r.ID, r.PE}), nil)
	}
	return op
}

func (e *Engine) onDetach(d detachment) {
	e.sendEmulated(int(d.From), labelDetached, raw.BytesOf(&detachment{d.Region, int64(e.s.ID())}), nil)
}

func (e *Engine) onDetached(d detachment) {
	w := e.withdrawals[d.Region]
	delete(w.region.attached, d.From)
	if len(w.region.attached) == 0 {
		delete(e.withdrawals, d.Region)
		e.complete(w.op, 0, nil)
		e.progress()
	}
}
