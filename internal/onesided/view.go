package onesided

import "github.com/charmgo-hpc/charmgo/machine"

// viewSlots bounds the views of a PE. A region whose slot is taken goes without.
const viewSlots = 256

// view is a region that the PE reaches by loads and stores, without the machine
// layer's lock. The region's withdrawal waits until the PE has closed it.
type view struct {
	id uint64
	pe int64
	*machine.View
}

// KeepViews makes [Engine.Mapped] work, at a price: a withdrawal then waits for
// this PE to reach its scheduler, or to try the region again.
func (e *Engine) KeepViews() { e.views = new([viewSlots]view) }

// Mapped returns part of a region, for use before any other call on the engine.
// If it returns false, the access must go through Start.
func (e *Engine) Mapped(h *Handle, offset, size int) ([]byte, bool) {
	v := &e.views[h.ID%viewSlots]
	if v.id != h.ID || v.pe != h.PE || v.View == nil || v.Revoked() || offset < 0 || size > len(v.Mem)-offset {
		return nil, false
	}
	return v.Mem[offset : offset+size], true
}

// updateView follows an access that ended at once, with err. It closes a revoked
// view in the region's slot, and opens one of the region if the slot is free.
func (e *Engine) updateView(h *Handle, err error) {
	v := &e.views[h.ID%viewSlots]
	if v.View != nil && v.Revoked() {
		e.closeView(v)
	}
	if v.View == nil && err == nil {
		*v = view{h.ID, h.PE, e.port.OpenView(*h.machine(), machine.Notify{To: (*revocations)(e)})}
	}
}

func (e *Engine) closeView(v *view) {
	e.port.CloseView(v.View)
	*v = view{}
}

// revocations is an Engine as the machine layer tells it that a view must close.
type revocations Engine

func (r *revocations) SourceFree(uint64) {}

func (r *revocations) Complete(uint64, uint64, error) {
	e := (*Engine)(r)
	e.s.Post(func() {
		for i := range e.views {
			if v := &e.views[i]; v.View != nil && v.Revoked() {
				e.closeView(v)
			}
		}
	})
}
