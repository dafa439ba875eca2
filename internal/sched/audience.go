package sched

import (
	"iter"
	"math/bits"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
)

// Audience is the PEs that wait for a multicast. The others are bystanders: they get it too, but a long
// method of theirs does not hold it up. Their processes come last in the tree, so none is above one of the
// audience, and the sender does not wait for room in their inboxes.
type Audience struct {
	has       func(pe int) bool
	processes processSet // with some of its PEs, and the sender's; nil for all. The multicast carries it
	reorders  bool       // that changes who forwards to whom
	spread    bool

	// Of one from [Node.OnlyTo]:
	only  processSet // with a bit for each PE. The multicast carries it too
	count int
}

// OnlyTo returns an audience without bystanders: no other PE gets its multicasts. It is nil if that is every PE.
func (n *Node) OnlyTo(pes iter.Seq[int]) *Audience {
	words := setWords(n.cfg.Nodes)
	both := make(processSet, words+setWords(n.pes))
	a := &Audience{processes: both, only: both[words:], reorders: true}
	both.add(n.cfg.Rank)
	for pe := range pes {
		both.add(pe / n.ppn)
		a.only.add(pe)
	}
	a.count = a.only.below(n.pes)
	if a.count == n.pes {
		return nil
	}
	a.has = a.only.has
	return a
}

// Spread returns a, which may be nil, with multicasts that go in pieces whatever their size. That is for many
// at once, which are large together.
func (a *Audience) Spread() *Audience {
	spread := Audience{has: func(int) bool { return true }}
	if a != nil {
		spread = *a
	}
	spread.spread = true
	return &spread
}

// label returns that of the kindRoot of a multicast to a, which may be nil.
func (a *Audience) label() uint16 {
	if a != nil && a.spread {
		return labelSpread
	}
	return 0
}

// filter returns what says which PEs get the multicasts of a, or nil if all do. a may be nil.
func (a *Audience) filter() func(pe int) bool {
	if a == nil || a.only == nil {
		return nil
	}
	return a.has
}

// leavesOut reports whether a PE does not get the multicasts of a, which may be nil.
func (a *Audience) leavesOut(pe int) bool { return a != nil && a.only != nil && !a.only.has(pe) }

// NewAudience returns one for the multicasts of this process. has must not change.
func (n *Node) NewAudience(has func(pe int) bool) *Audience {
	cfg := &n.cfg
	set := make(processSet, setWords(cfg.Nodes))
	for pe := range n.pes {
		if rank := pe / n.ppn; rank == cfg.Rank || has(pe) {
			set.add(rank)
		}
	}
	if set.below(cfg.Nodes) == cfg.Nodes {
		return &Audience{has: has}
	}
	return &Audience{has: has, processes: set, reorders: cfg.Nodes > wholeTo || cfg.Tree.FanOut(cfg.Nodes) < cfg.Nodes-1}
}

// AnyPEOfEachProcess returns the audience of a node group, which needs no PE in particular.
func AnyPEOfEachProcess() *Audience { return &Audience{has: func(int) bool { return false }} }

// Addressing gives the PE's multicasts an audience, until it is called with nil for every PE.
func (p *PE) Addressing(a *Audience) { p.audience = a }

// bytes returns what a multicast carries of a, which may be nil.
func (a *Audience) bytes() []byte {
	if a == nil {
		return nil
	}
	return raw.Bytes(a.processes)
}

// spares reports whether the PE's multicast need not wait for room at another of its process.
func (p *PE) spares(other *PE) bool {
	return p.audience != nil && !p.audience.has(other.id) && other.inbox.neglected.Load() && other.mayFallBehind()
}

// mayFallBehind reports whether a bystander's inbox may take more, well within what its queue can hold.
func (p *PE) mayFallBehind() bool {
	limit := p.node.cfg.QueueLimit
	return limit == 0 || p.inbox.bytes.Load() < limit/4
}

// catchUpBatches is how many batches of arrivals the watcher takes at once, in a process of bystanders.
const catchUpBatches = 256

// catchUp takes in and passes on what has come to a process whose PEs are in long methods. A little at a
// time slows the senders, as it should unless they have no business with this process.
func (w *watcher) catchUp() {
	for range catchUpBatches {
		w.router.bystanding = false
		w.router.port.Advance()
		w.router.forward()
		for _, p := range w.node.lanes {
			if !w.router.bystanding || !p.mayFallBehind() {
				return
			}
		}
	}
}

// processSet has a bit for each process.
type processSet []uint64

func setWords(bits int) int { return (bits + 63) / 64 }

func (s processSet) add(rank int)      { s[rank/64] |= 1 << (rank % 64) }
func (s processSet) has(rank int) bool { return s[rank/64]>>(rank%64)&1 != 0 }

// below returns how many in the set have a lower rank.
func (s processSet) below(rank int) (n int) {
	for _, word := range s[:rank/64] {
		n += bits.OnesCount64(word)
	}
	if rank%64 != 0 {
		n += bits.OnesCount64(s[rank/64] << (64 - rank%64))
	}
	return n
}

// nth returns the rank of the nth process in the set, or of the nth outside it.
func (s processSet) nth(n int, inside bool) (rank int) {
	for i, word := range s {
		if !inside {
			word = ^word
		}
		if here := bits.OnesCount64(word); n >= here {
			n -= here
			continue
		}
		for range n {
			word &= word - 1
		}
		return i*64 + bits.TrailingZeros64(word)
	}
	panic("sched: a set of processes has too few")
}
