package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A tree never changes. What has started down one goes all the way, so each member gets it once, even
// while the next tree is planted. A branch is cut when all that its parent sent has come.

// share is the members that one PE serves.
type share struct {
	PE int
	ranking
	Vacant bool // the root believes that it has none of their elements
}

// planting follows the header of a labelPlant.
type planting struct {
	Facts  facts
	Shares []share // of the subtree
}

// branch is a PE's place in one tree.
type branch struct {
	share
	sec      *section
	tree     uint64
	children []int

	spreads uint64 // messages passed down so far
	cut     *cut   // nil until that has come

	review   object.Chore
	anchor   object.Watch      // on a key that makes it right for this PE to serve those whose home it is
	anchorAt int               // that key's place
	watches  []object.Watch    // on those that are not served for that reason
	leftFor  map[ident.Ref]int // where watched elements went
}

// cut follows the header of a labelCut.
type cut struct {
	Spreads uint64 // how many came before it
	Freed   bool   // or else another tree follows
	_       [7]byte
}

// plantTree makes the root's next tree.
func (sec *section) plantTree() {
	s, r := sec.s, sec.root
	byDistance := map[int]*share{0: {PE: s.pe.ID(), Vacant: r.Vacant[s.pe.ID()]}}
	for i, who := range r.Members {
		server := int(r.Servers[i])
		distance := s.distanceTo(server)
		if byDistance[distance] == nil {
			byDistance[distance] = &share{PE: server, Vacant: r.Vacant[server]}
		}
		own := byDistance[distance]
		own.Members = append(own.Members, who)
		own.Ranks = append(own.Ranks, r.Ranks[i])
	}
	var shares, vacant []share
	r.below = r.below[:0]
	for distance, each := range mapx.Sorted(byDistance) {
		if distance > 0 {
			r.below = append(r.below, each.PE)
		}
		if each.Vacant && distance > 0 {
			vacant = append(vacant, *each)
		} else {
			shares = append(shares, *each)
		}
	}
	below := subtrees(s.pe.Sched().Node().Config(), shares)
	if len(vacant) > 0 { // apart, so that no member is below one
		below = append(below, vacant)
	}
	r.tree++
	sec.plant(r.tree, fromParent, shares[0], below)
}

// distanceTo orders the PEs from this one, and keeps those of a process together.
func (s *Service) distanceTo(pe int) int {
	id, pes, ppn := s.pe.ID(), s.pe.NumPEs(), s.pe.Sched().Node().Config().PPN
	return ((pe/ppn-id/ppn)*ppn+pes)%pes + (pe%ppn-id%ppn+ppn)%ppn
}

func (sec *section) onPlant(m message.Message) {
	h, wire := raw.Open[header](m.Body)
	p := message.Unpack[planting](sec.s.pe.Port(), wire)
	sec.onceSettled(p.Facts.Collections, func(sec *section) {
		sec.startReductions(p.Facts)
		sec.plant(h.Tree, int(h.From), p.Shares[0], subtrees(sec.s.pe.Sched().Node().Config(), p.Shares))
	})
}

// plant makes this PE's branch of a tree, and has the subtrees below it made.
func (sec *section) plant(tree uint64, parent int, own share, below [][]share) {
	s, b := sec.s, &branch{share: own, sec: sec, tree: tree}
	place := slices.IndexFunc(sec.branches, func(other *branch) bool { return other.tree > tree })
	newest := place < 0
	if newest {
		place = len(sec.branches)
	}
	sec.branches = slices.Insert(sec.branches, place, b)
	leads := newest && sec.root == nil // the way of this PE's partial results
	if leads {
		sec.reductions.Members = len(own.Members)
		sec.reductions.SetParent(parent)
	}
	for _, subtree := range below {
		child, members := subtree[0].PE, 0
		for _, each := range subtree {
			members += len(each.Members)
		}
		b.children = append(b.children, child)
		if leads {
			sec.reductions.SetBelow(child, members)
		}
		aside(s, s.urgent(child, labelPlant), header{sec.Section, int64(s.pe.ID()), tree}, message.Pack(s.pe.Port(), nil, &planting{sec.facts, subtree}))
	}
	sec.retryEarly()
	b.review.Do, b.anchor.Tell = b.reviewMembers, b.replaceAnchor
	b.reviewMembers()
}

// newest returns this PE's branch of the newest tree that it knows, or nil.
func (sec *section) newest() *branch {
	if len(sec.branches) == 0 {
		return nil
	}
	return sec.branches[len(sec.branches)-1]
}

// branchFor returns this PE's branch of a tree. If that is not planted yet, it returns nil, and m is
// handled again when it is.
func (sec *section) branchFor(tree uint64, m message.Message) *branch {
	for _, b := range sec.branches {
		if b.tree == tree {
			return b
		}
	}
	sec.keep(m)
	return nil
}

// spread sends the children a message like m, with what follows its header. cutIfDone must follow.
func (b *branch) spread(m message.Message, rest []byte) {
	b.spreads++
	for _, child := range b.children {
		envelope := message.Envelope{To: child, Kind: m.Kind, Label: m.Label, Priority: m.Priority}
		message.Send(b.sec.s.pe.Port(), envelope, header{b.sec.Section, fromParent, b.tree}, rest)
	}
}

// cutTree ends the root's tree.
func (sec *section) cutTree(freed bool) {
	b := sec.newest()
	b.cut = &cut{Spreads: b.spreads, Freed: freed}
	b.cutIfDone()
}

func (sec *section) onCut(m message.Message) {
	h, rest := raw.Open[header](m.Body)
	if b := sec.branchFor(h.Tree, m); b != nil {
		b.cut = new(raw.Load[cut](rest))
		b.cutIfDone()
	}
}

func (b *branch) cutIfDone() {
	if b.cut == nil || b.spreads != b.cut.Spreads {
		return
	}
	sec, s := b.sec, b.sec.s
	b.stopWatching()
	for _, child := range b.children {
		aside(s, s.control(child, labelCut), header{sec.Section, fromParent, b.tree}, raw.BytesOf(b.cut))
	}
	if b.cut.Freed {
		sec.requireFinished("a Section was freed")
		b.run(&errand{Forget: true})
	}
	sec.branches = slices.DeleteFunc(sec.branches, func(other *branch) bool { return other == b })
	if len(sec.branches) == 0 && sec.root == nil {
		sec.reductions.SetParent(s.Root(sec.Section))
		sec.reductions.Flush()
	}
}

// subtrees divides the shares after the first. A process is never split, so a
// multicast enters each one once.
func subtrees(cfg *sched.Config, shares []share) (all [][]share) {
	var processes [][]share
	for rest := shares; len(rest) > 0; {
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
