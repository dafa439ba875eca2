package runtime

import (
	"bytes"
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/onesided"
	"github.com/charmgo-hpc/charmgo/internal/protocol/wave"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// gathering is a PE's part in a Barrier or an Allgather. Entries, each a PE's
// number and its value, go up the tree, and PE 0 sends all of them to everyone.
// A child begins the next round only after its parent has passed this one on, so
// rounds need no numbers.
type gathering struct {
	s      *sched.PE
	count  wave.Count[gathered]
	result func(entries []byte) // nil once the round is over
	over   func() bool
}

// gathered is the entries of some PEs, and the signature of their type.
type gathered struct {
	signature uint64
	entries   []byte
}

func (g *gathering) init(s *sched.PE) {
	g.s = s
	g.count = wave.Count[gathered]{
		Parent: s.Node().Parent(s.ID(), 0), Children: len(s.Node().AppendChildren(nil, s.ID(), 0)),
		Merge: g.merge, Up: g.sendUp, Done: g.sendToAll,
	}
	g.over = func() bool { return g.result == nil }
}

// add counts this PE's entry, or those of a child's subtree.
func (g *gathering) add(signature uint64, entries []byte) {
	g.count.Add(gathered{signature, bytes.Clone(entries)}) // the first part is kept
}

func (g *gathering) merge(sum *gathered, part gathered) {
	if part.signature != sum.signature {
		g.s.Abortf("the PEs disagree: they must call Barrier and Allgather in one order, with the same types")
	}
	sum.entries = append(sum.entries, part.entries...)
}

func (g *gathering) sendUp(parent int, sum gathered) {
	b := g.s.Reserve(parent, sched.Head(kindGather, 0), wordBytes+len(sum.entries))
	sched.PutWord(b, 0, sum.signature)
	copy(b[wordBytes:], sum.entries)
	g.s.Commit()
}

func (g *gathering) sendToAll(sum gathered) {
	copy(g.s.ReserveAll(sched.Head(kindGathered, 0), len(sum.entries), 0), sum.entries)
	g.s.Commit()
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
	pe.meet("Allgather", signature[V](), raw.BytesOf(&entry{int64(pe.ID()), v}), func(entries []byte) {
		for len(entries) > 0 {
			var e entry
			e, entries = raw.Open[entry](entries)
			all[e.pe] = e.value
		}
	})
	return all
}

// signature tells types apart, alike in every process. It is not 0.
func signature[T any]() uint64 {
	return (registry.Hash(reflect.TypeFor[T]().String()) + uint64(raw.SizeOf[T]())<<32) | 1
}

func (pe *PE) meet(call string, signature uint64, entry []byte, result func([]byte)) {
	pe.mayWait(call)
	if pe.memory.Pending() > 0 {
		pe.wait(call, func() bool { return pe.memory.Pending() == 0 })
	}
	pe.gather.result = result
	pe.gather.add(signature, entry)
	pe.wait(call, pe.gather.over)
}

func (pe *PE) onGather(_ uint16, body []byte) { pe.gather.add(sched.Word(body, 0), body[wordBytes:]) }

func (pe *PE) onGathered(_ uint16, entries []byte) {
	pe.gather.result(entries)
	pe.gather.result = nil
	pe.progress()
}
