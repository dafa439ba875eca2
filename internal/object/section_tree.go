package object

import (
	"cmp"
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// branch is the members of a section whose home is one PE.
type branch struct {
	PE          int
	Keys, Ranks []uint64
}

// rootSection sets up a section's tree from its root.
func (c *collection) rootSection(s Section, keys []uint64) {
	pe := c.pe
	ranks := make([]uint64, len(keys))
	for i := range ranks {
		ranks[i] = uint64(i)
	}
	slices.SortFunc(ranks, func(a, b uint64) int { return cmp.Compare(keys[a], keys[b]) })
	// By distance from this PE, which keeps the PEs of a process together.
	byHome, ppn := map[int]*branch{0: {PE: pe.id}}, pe.s.Node().Config().PPN
	for i, rank := range ranks {
		key := keys[rank]
		if i > 0 && key == keys[ranks[i-1]] {
			pe.s.Abortf("a section names %s twice", c.name(key))
		}
		home := c.home(key)
		distance := ((home/ppn-pe.id/ppn)*ppn+pe.pes)%pe.pes + (home%ppn-pe.id%ppn+ppn)%ppn
		if byHome[distance] == nil {
			byHome[distance] = &branch{PE: home}
		}
		b := byHome[distance]
		b.Keys, b.Ranks = append(b.Keys, key), append(b.Ranks, rank)
	}
	var branches []branch
	for _, distance := range slices.Sorted(maps.Keys(byHome)) {
		branches = append(branches, *byHome[distance])
	}
	root := pe.section(s.Number)
	root.all, root.circle.ledger = keys, &reduce.Ledger[stream]{First: pe.origin, Total: reduce.Units(uint64(len(keys)))}
	c.plant(s, fromParent, branches)
}

// plant makes this PE the node of the first branch, and shares out the others.
func (c *collection) plant(id Section, parent int, branches []branch) {
	pe := c.pe
	s := pe.section(id.Number)
	s.Section, s.keys, s.ranks = id, branches[0].Keys, branches[0].Ranks
	s.circle.coll, s.circle.section, s.circle.parent = c, s, parent
	for _, subtree := range subtrees(pe.s.Node().Config(), branches) {
		child, members := subtree[0].PE, 0
		for _, b := range subtree {
			members += len(b.Keys)
		}
		s.children = append(s.children, child)
		s.circle.setBelow(child, members)
		send(pe, envelope{to: child, kind: kindSection}, sectionHeader{Section: id, From: int64(pe.id)}, pack(pe, &subtree))
	}
	for _, f := range s.early {
		f()
	}
	s.early = nil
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
