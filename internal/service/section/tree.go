package section

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// branch is the members of a section whose home is one PE.
type branch struct {
	PE          int
	Keys, Ranks []uint64
}

// setUpRoot builds a section's tree, from its root.
func (s *Service) setUpRoot(array *object.Collection, id ident.Section, keys []uint64) *node {
	ranks := make([]uint64, len(keys))
	for i := range ranks {
		ranks[i] = uint64(i)
	}
	slices.SortFunc(ranks, func(a, b uint64) int { return cmp.Compare(keys[a], keys[b]) })
	byDistance := map[int]*branch{0: {PE: s.pe.ID()}}
	for i, rank := range ranks {
		key := keys[rank]
		if i > 0 && key == keys[ranks[i-1]] {
			s.pe.Sched().Abortf("a section names %s twice", array.Name(ident.Ref{ID: array.ID, Key: key}))
		}
		home := array.Home(key)
		distance := s.distanceTo(home)
		if byDistance[distance] == nil {
			byDistance[distance] = &branch{PE: home}
		}
		b := byDistance[distance]
		b.Keys = append(b.Keys, key)
		b.Ranks = append(b.Ranks, rank)
	}
	var branches []branch
	for _, b := range mapx.Sorted(byDistance) {
		branches = append(branches, *b)
	}
	root := s.node(id.Number)
	root.all = keys
	s.setUp(array, id, fromParent, branches)
	return root
}

// distanceTo orders the PEs from this one, and keeps those of a process together.
func (s *Service) distanceTo(pe int) int {
	id, pes, ppn := s.pe.ID(), s.pe.NumPEs(), s.pe.Sched().Node().Config().PPN
	return ((pe/ppn-id/ppn)*ppn+pes)%pes + (pe%ppn-id%ppn+ppn)%ppn
}

func (s *Service) onBranches(m message.Message) {
	h, branches := raw.Open[header](m.Body)
	array := s.pe.Known(h.Array, m)
	if array != nil {
		s.setUp(array, h.Section, int(h.From), message.Unpack[[]branch](s.pe.Port(), branches))
	}
}

// setUp makes this PE the node of the first branch, and shares out the others. parent is negative
// on the root.
func (s *Service) setUp(array *object.Collection, id ident.Section, parent int, branches []branch) {
	n, port := s.node(id.Number), s.pe.Port()
	n.Section = id
	s.list(n, id.Number, array)
	n.keys, n.ranks = branches[0].Keys, branches[0].Ranks
	n.reductions.Members = len(n.keys)
	n.reductions.Start(reduction.Config{
		Combiner: s.pe.Combiner(), ID: array.ID, TypeName: array.Type().Name, State: array.Type().Plan, First: s.pe.Origin(),
		Up: s.control(parent, labelPartial), Total: reduce.Units(uint64(len(n.all))), Deliver: s.deliverResult, Flights: array.Flights(),
	})
	for _, subtree := range subtrees(s.pe.Sched().Node().Config(), branches) {
		child, members := subtree[0].PE, 0
		for _, b := range subtree {
			members += len(b.Keys)
		}
		n.children = append(n.children, child)
		n.reductions.SetBelow(child, members)
		message.Send(port, s.control(child, labelBranches), header{Section: id, From: int64(s.pe.ID())}, message.Pack(port, nil, &subtree))
	}
	for _, m := range n.early {
		port.Requeue(m)
	}
	s.early -= len(n.early)
	n.early = nil
}

// subtrees shares out the branches after the first. A process is never split, so a
// multicast enters each one once.
func subtrees(cfg *sched.Config, branches []branch) (all [][]branch) {
	var processes [][]branch
	for rest := branches; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].PE/cfg.PPN == rest[0].PE/cfg.PPN {
			n++
		}
		processes, rest = append(processes, rest[:n]), rest[n:]
	}
	each := func(n int) int { // how many of n, less the root, go to one child
		fanOut := max(cfg.Tree.FanOut(n), 1)
		return max((n+fanOut-2)/fanOut, 1)
	}
	for others := range slices.Chunk(processes[1:], each(len(processes))) {
		all = append(all, slices.Concat(others...))
	}
	return slices.AppendSeq(all, slices.Chunk(processes[0][1:], each(len(processes[0]))))
}
