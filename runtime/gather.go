package runtime

import (
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// gathering is a PE's part in a Barrier or an Allgather. Entries, each a PE's
// number and its value, go up the tree, and PE 0 sends all of them to everyone.
// A child begins the next round only after its parent has passed this one on, so
// rounds need no numbers.
type gathering struct {
	parent, parts int // parts counts the children and the PE itself
	have          int
	signature     uint64
	entries       []byte
	result        func(entries []byte) // nil once the round is over
	over          func() bool
}

func (g *gathering) start(s *sched.PE) {
	g.parent, g.parts = s.Node().Parent(s.ID(), 0), 1+len(s.Node().AppendChildren(nil, s.ID(), 0))
	g.over = func() bool { return g.result == nil }
}

// Barrier returns when every PE has called it, and the accesses that they began
// before have completed. It does not wait for active messages or for completion
// ids: [PE.WaitQuiescence] does.
func (pe *PE) Barrier() { pe.meet("Barrier", 0, nil, func([]byte) {}) }

// Allgather is a [PE.Barrier] that returns every PE's v, in the order of the
// PEs. It is the usual way to pass regions around. A V must hold no pointer.
func Allgather[V any](pe *PE, v V) []V {
	if err := onesided.Flat[V](); err != nil {
		pe.s.Abortf("Allgather: %w", err)
	}
	type entry struct {
		pe    int64
		value V
	}
	all := make([]V, pe.NumPEs())
	pe.meet("Allgather", signature[V](), onesided.BytesOf(&entry{int64(pe.ID()), v}), func(entries []byte) {
		for len(entries) > 0 {
			var e entry
			e, entries = onesided.Open[entry](entries)
			all[e.pe] = e.value
		}
	})
	return all
}

// signature tells types apart, alike in every process. It is not 0.
func signature[T any]() uint64 {
	return (registry.Hash(reflect.TypeFor[T]().String()) + uint64(onesided.SizeOf[T]())<<32) | 1
}

func (pe *PE) meet(call string, signature uint64, entry []byte, result func([]byte)) {
	if pe.mayWait(call); pe.memory.Pending() > 0 {
		pe.wait(call, func() bool { return pe.memory.Pending() == 0 })
	}
	pe.gather.result = result
	pe.contribute(signature, entry)
	pe.wait(call, pe.gather.over)
}

func (pe *PE) onGather(_ uint16, body []byte) { pe.contribute(onesided.Open[uint64](body)) }

func (pe *PE) contribute(signature uint64, entries []byte) {
	g := &pe.gather
	if g.have > 0 && signature != g.signature {
		pe.s.Abortf("the PEs disagree: they must call Barrier and Allgather in one order, with the same types")
	}
	g.signature, g.entries = signature, append(g.entries, entries...)
	if g.have++; g.have < g.parts {
		return
	}
	if g.parent < 0 {
		copy(pe.s.ReserveAll(sched.Head(kindGathered, 0), len(g.entries), 0), g.entries)
	} else {
		b := pe.s.Reserve(g.parent, sched.Head(kindGather, 0), wordBytes+len(g.entries))
		copy(b[copy(b, onesided.BytesOf(&signature)):], g.entries)
	}
	pe.s.Commit()
	g.have, g.entries = 0, nil
}

func (pe *PE) onGathered(_ uint16, entries []byte) {
	pe.gather.result(entries)
	pe.gather.result = nil
	pe.progress()
}
