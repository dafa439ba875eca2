package object

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/slots"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// handles is the futures, or the timers, that a PE keeps: those that it has made in this run, and
// its share of those from a checkpoint. They never move, so a handle alone says where its own is.
type handles[T any] struct {
	id        ident.ID // of those made in this run
	slots     slots.Table[T]
	inherited map[ident.Ref]*T
}

// Keeper returns the PE that keeps a future or a timer: the one that made it, unless the job has
// since restarted with fewer.
func (pe *PE) Keeper(r ident.Ref) int { return r.ID.Creator() % pe.pes }

func (h *handles[T]) begin(pe *PE, epoch uint64) {
	h.id = ident.MakeID(ident.ClassFuture, pe.id, epoch)
	h.slots.Origin = pe.origin
}

// find returns nil if r has been removed. The result is valid until the next one is made.
func (h *handles[T]) find(r ident.Ref) *T {
	if r.ID == h.id {
		return h.slots.Get(r.Key)
	}
	return h.inherited[r]
}

func (h *handles[T]) remove(r ident.Ref) {
	if r.ID == h.id {
		h.slots.Remove(r.Key)
	} else {
		delete(h.inherited, r)
	}
}

// inherit adds one from a checkpoint, and reports false if no true checkpoint can have it.
func (h *handles[T]) inherit(r ident.Ref, v *T) bool {
	if r.ID.Class() != ident.ClassFuture || r.ID.Serial() >= h.id.Serial() || h.inherited[r] != nil {
		return false
	}
	mapx.Put(&h.inherited, r, v)
	return true
}

// all yields them in an order that a simulated run repeats.
func (h *handles[T]) all(yield func(ident.Ref, *T) bool) {
	for _, r := range slices.SortedFunc(maps.Keys(h.inherited), ident.Ref.Compare) {
		if !yield(r, h.inherited[r]) {
			return
		}
	}
	for key, v := range h.slots.All {
		if !yield(ident.Ref{ID: h.id, Key: key}, v) {
			return
		}
	}
}
