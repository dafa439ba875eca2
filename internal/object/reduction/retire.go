package reduction

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// Now and then the root retires the tags that have no reduction under way: it drops their accounts, and
// has each member drop its counts. That begins a new era, in which those tags count from the start.
//
// Nothing waits for it, and a member may have used such a tag again before it hears. It then keeps the
// difference, and the root renumbers those late contributions, which it knows by their era. Each member
// sends a receipt that says how many it made. Receipts are a reduction, so they are exact whoever moves,
// is born or dies. Once the root has them all, and the late contributions, the retirement is over and
// the next may begin.

// retireAfter is how many tags a root keeps before it retires any.
const retireAfter = 16

// receiptsBit is set in the Section of the stream of receipts. A member's count there is its era.
const receiptsBit = 1 << 63

func receipts(section uint64) Stream { return Stream{Section: section | receiptsBit} }

// IsReceipts reports whether s is the stream of those.
func (s Stream) IsReceipts() bool { return s.Section&receiptsBit != 0 && s != Marks }

// SectionNumber returns the section that s belongs to, or 0 for the whole array.
func (s Stream) SectionNumber() uint64 { return s.Section &^ receiptsBit }

// Retirement is what the members are told.
type Retirement struct {
	Receipt Round   // the reduction that each answers in
	First   uint64  // as in Config
	Tags    []Count // sorted, each with its first unfinished reduction
}

// retiring is a root's state of that.
type retiring struct {
	Era      uint64
	Finished int  // reductions with a tag, in this era
	Joined   bool // members have, since the last of those

	Open          bool // Last is not over
	Last          Retirement
	Late, Claimed uint64 // the low words of weights: of the late contributions, and of those that the dead made
}

// finished returns how many reductions of s had finished, if s is retired.
func (r *Retirement) finished(s Stream) (n uint64, ok bool) {
	i, ok := slices.BinarySearchFunc(r.Tags, Count{Stream: s}, Count.compare)
	if !ok {
		return 0, false
	}
	return r.Tags[i].Next - r.First, true
}

// Receipt is a member's answer to a Retirement, to be contributed like any value.
type Receipt struct {
	Round Round
	claim uint64
}

// Spec returns the receipt's reducer.
func (*Receipt) Spec() Spec { return Spec{Op: reducer.Builtin(reducer.Sum, codec.For[uint64]())} }

// Value returns the receipt's value.
func (r *Receipt) Value() []byte { return raw.BytesOf(&r.claim) }

// Apply takes the counts of a member with a weight into the new era. It reports false if they are there already.
func (r *Retirement) Apply(counts *Counts, w reduce.Weight) (_ Receipt, ok bool) {
	era := counts.Next(r.Receipt.Stream, r.First)
	if *era != r.Receipt.N {
		return Receipt{}, false
	}
	*era++
	kept, late := (*counts)[:0], uint64(0)
	for _, n := range *counts {
		finished, retired := r.finished(n.Stream)
		n.Next -= finished
		if retired {
			late += n.Next - r.First
		}
		if !retired || n.Next != r.First {
			kept = append(kept, n)
		}
	}
	slices.SortFunc(kept, Count.compare)
	if cap(kept) > 4*max(len(kept), retireAfter) {
		kept = slices.Clone(kept)
	}
	*counts = kept
	return Receipt{r.Receipt, late * w.Lo}, true
}

// Take returns the reduction of a member's next contribution to s, and counts it.
func (c *Counts) Take(id ident.ID, s Stream, first uint64) Round {
	next := c.Next(s, first)
	round := Round{ID: id, Stream: s, N: *next}
	*next++
	if s.Tag != 0 {
		round.Era = c.Peek(receipts(s.Section), first) - first
	}
	return round
}

// renumber returns the root's own name for the reduction that a weight was contributed to.
func (n *Node) renumber(r Round, w reduce.Weight) Round {
	if t := &n.retiring; t.Open && r.Era != t.Era {
		if finished, retired := t.Last.finished(r.Stream); retired {
			r.N -= finished
			t.Late += w.Lo
		}
	}
	r.Era = 0
	return r
}

// retireDead takes the counts of a dead member into the present era, but for its receipt, which never comes.
func (n *Node) retireDead(counts *Counts, w reduce.Weight) {
	t := &n.retiring
	if !t.Open {
		return
	}
	if receipt, ok := t.Last.Apply(counts, w); ok {
		t.Claimed += receipt.claim
		*counts.find(receipt.Round.Stream) = receipt.Round.N
	}
}

// Retiring reports whether the root waits for the end of a retirement.
func (n *Node) Retiring() bool { return n.retiring.Open }

// reviewRetirement ends one that is over, and begins one that is due. Every contribution that the root
// has renumbered must be in its partial by now.
func (n *Node) reviewRetirement() {
	t := &n.retiring
	if t.Open && !n.endRetirement() {
		return
	}
	// A retirement walks every stream, so it comes after a share of them has finished. And each PE keeps
	// the last one, so a short one follows a long one.
	streams := len(n.ledger.Streams)
	due := streams > retireAfter && t.Finished >= max(retireAfter, streams/4) || len(t.Last.Tags) > 16*retireAfter
	if due && !t.Joined {
		n.retire()
	}
}

func (n *Node) endRetirement() (over bool) {
	t := &n.retiring
	claimed := t.Claimed
	if p := n.open.get(t.Last.Receipt); p != nil {
		claimed += raw.Load[uint64](p.value)
	}
	if claimed != t.Late || !n.Oldest(t.Last.Receipt.Stream).Whole {
		return false
	}
	n.Skip(t.Last.Receipt.Stream)
	t.Open = false
	return true
}

func (n *Node) retire() {
	busy := map[Stream]bool{}
	for _, p := range n.open.sorted() {
		busy[p.round.Stream] = true
	}
	era := n.retiring.Era
	r := Retirement{Receipt: Round{ID: n.cfg.ID, Stream: receipts(n.cfg.Section), N: n.cfg.First + era}, First: n.cfg.First}
	n.ledger.Drop(func(s Stream, account *reduce.Stream) bool {
		idle := s.Tag != 0 && !busy[s] && len(account.Changes) == 0 && n.reviewOf(s) == nil
		if idle {
			r.Tags = append(r.Tags, Count{s, account.Next})
		}
		return idle
	})
	slices.SortFunc(r.Tags, Count.compare)
	n.ledger.Stream(r.Receipt.Stream) // it is owed by the members of this moment
	n.retiring = retiring{Era: era + 1, Open: true, Last: r}
	n.cfg.Retire(&n.retiring.Last)
}
