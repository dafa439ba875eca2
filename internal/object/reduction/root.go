package reduction

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// This file has what only the root does.

// finish delivers a stream's reductions that are whole, in order.
func (n *Node) finish(s Stream) {
	if review := n.reviewOf(s); review != nil {
		review()
		return
	}
	if s.IsReceipts() {
		return
	}
	account := n.ledger.Stream(s)
	for {
		p := n.open.get(Round{ID: n.cfg.ID, Stream: s, N: account.Next})
		if p == nil || p.weight != account.Owed {
			return
		}
		account.Finish(p.weight)
		if s.Tag != 0 {
			n.retiring.Finished++
			n.retiring.Joined = false
		}
		n.deliver(p)
		if s.Tag == 0 && n.bypasses.behind {
			n.reviewBypasses()
		}
	}
}

// Outcome is a reduction that is whole.
type Outcome struct {
	Spec
	Result []byte

	// If the members wait:
	Names   []Round // each knows it by one of these
	Roll    []Attendee
	Members int
	Weight  reduce.Weight
}

// deliver ends a reduction that is whole.
func (n *Node) deliver(p *partial) {
	if p.Spec == bypassed {
		n.end(p)
		return
	}
	result, err := p.Op.Finish(p.value)
	n.check(p, err)
	if len(p.names) == 0 {
		p.names = append(p.names, p.round)
	}
	n.cfg.Combiner.offer(p)
	scheduler := n.cfg.Combiner.Port.Sched()
	n.hold(p)
	outer := scheduler.Swap(p.token)
	n.cfg.Deliver(Outcome{p.Spec, result, p.names, p.roll, p.members, p.weight})
	scheduler.Resume(outer)
	n.end(p)
}

// Leave takes a dead member out of every reduction that it had not reached. counts has its
// next reduction in each stream that it has contributed to, and may be changed. Leave retires missed, the member's
// tokens of the broadcasts that it had not run.
func (n *Node) Leave(w reduce.Weight, counts Counts, missed []sched.Token) {
	n.missed = missed
	n.retireDead(&counts, w)
	next := map[Stream]uint64{}
	for _, count := range counts {
		next[count.Stream] = count.Next
	}
	n.ledger.Leave(w, next)
	n.reviewReserved()
	if !n.open.empty() {
		for _, s := range n.streams() {
			n.finish(s)
		}
	}
	n.missed = nil
	for _, t := range missed {
		n.cfg.Combiner.Port.Sched().Retire(t)
	}
	n.reviewRetirement()
}

// Total returns the weight of the members.
func (n *Node) Total() reduce.Weight { return n.ledger.Total }

// Empty reports whether there are no members.
func (n *Node) Empty() bool { return n.ledger.Total == reduce.Weight{} }

// Join adds members, at each stream's oldest unfinished reduction, and returns where that
// is. In Marks they join at mark, and they begin in the present era.
func (n *Node) Join(members, mark uint64) (joins Counts) {
	n.ledger.Join(reduce.Units(members), func(s Stream, account *reduce.Stream) uint64 {
		if s == Marks {
			return mark
		}
		next := account.Next
		if s.IsReceipts() {
			next = n.cfg.First + n.retiring.Era
		}
		joins = append(joins, Count{s, next})
		return next
	})
	n.retiring.Joined = true // a retirement would wait for them to hear of that
	slices.SortFunc(joins, Count.compare)
	n.reviewReserved()
	return joins
}

func (n *Node) streams() []Stream {
	return slices.SortedFunc(maps.Keys(n.ledger.Streams), Stream.Compare)
}

type reservation struct {
	stream Stream
	review func()
}

// Reserve makes a stream one of the runtime's own, whose reductions are not delivered. On the
// root, review is called when the oldest may have become whole, and when members join. It looks
// with Oldest, and may Skip.
func (n *Node) Reserve(s Stream, review func()) {
	n.reserved = append(n.reserved, reservation{s, review})
}

func (n *Node) reviewReserved() {
	for _, r := range n.reserved {
		r.review()
	}
}

func (n *Node) reviewOf(s Stream) func() {
	for _, r := range n.reserved {
		if r.stream == s {
			return r.review
		}
	}
	return nil
}

// Progress is the state of a stream's oldest unfinished reduction.
type Progress struct {
	N     uint64
	Owed  reduce.Weight  // of the members that take part
	Begun bool           // some member has contributed
	Whole bool           // all have, which is also so if there are none
	To    ident.Callback // that they gave
}

// Oldest returns the state of a stream's oldest unfinished reduction.
func (n *Node) Oldest(s Stream) Progress {
	account := n.ledger.Stream(s)
	var got reduce.Weight
	var to ident.Callback
	p := n.open.get(Round{ID: n.cfg.ID, Stream: s, N: account.Next})
	if p != nil {
		got, to = p.weight, p.To
	}
	return Progress{N: account.Next, Owed: account.Owed, Begun: p != nil, Whole: got == account.Owed, To: to}
}

// Skip ends a stream's oldest reduction, which must be whole, and drops its result.
func (n *Node) Skip(s Stream) {
	account := n.ledger.Stream(s)
	if p := n.open.get(Round{ID: n.cfg.ID, Stream: s, N: account.Next}); p != nil {
		n.end(p)
	}
	account.Finish(account.Owed)
}
