package reduction

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/codec"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// eagerRounds is for how many reductions after a change of members a PE passes up what
// it has whenever it runs out of work.
const eagerRounds = 2

// Config is all that a Node knows of its owner.
type Config struct {
	Combiner *Combiner
	ID       ident.ID    // of the array
	Section  uint64      // its number, or 0 for the whole array
	TypeName string      // of its elements
	State    *codec.Plan // of an element
	First    uint64      // the number of each stream's first reduction

	// Up takes a partial result to the parent, whose owner gives it to Receive. Its To is
	// negative on the root.
	Up message.Envelope
	// Total is the weight of the first members. Only the root uses it.
	Total reduce.Weight
	// Deliver takes each result on the root, in order within a stream. It must run no method.
	Deliver func(Outcome)
	// Resumed is told when a root ceases to be [Node.Bypassed]. It may only queue work.
	Resumed func()
	// Retire has every member Apply a retirement, and contribute its receipt. It is called on the root.
	Retire func(*Retirement)
	// Flying is told of each partial result that is bound for the parent, with true, and of each that has come.
	Flying func(s Stream, leaves bool)
}

// Node is one PE's part in the reductions of an array or a section.
type Node struct {
	// Members is how many contribute on this PE. The owner keeps it up to date.
	Members int

	cfg  Config
	open partials
	last *partial // the one that was last added to

	below    map[int]int // the members that each child is believed to have in its subtree
	allBelow int
	eager    int // rounds left in which to pass up when idle
	newest   Round
	watched  bool // by the Combiner

	reserved []reservation
	ledger   *reduce.Ledger[Stream] // nil except on the root
	retiring retiring
	bypasses bypasses
	missed   []sched.Token // during Leave
	awaited  func()        // see WatchAwaited
}

// Start readies the zero Node.
func (n *Node) Start(cfg Config) {
	n.cfg = cfg
	if cfg.Up.To < 0 {
		n.ledger = &reduce.Ledger[Stream]{First: cfg.First, Total: cfg.Total}
	}
}

// IsRoot reports whether results are delivered here.
func (n *Node) IsRoot() bool { return n.ledger != nil }

// SetBelow says how many members a child has in its subtree.
func (n *Node) SetBelow(child, members int) {
	if change := members - n.below[child]; change != 0 {
		n.allBelow += change
		mapx.Put(&n.below, child, members)
	}
}

// MembersChanged says that members have come or gone, so that counting them is a poor guide for now.
func (n *Node) MembersChanged() { n.eager = eagerRounds + 1 }

// Add takes one member's contribution. rank is its place in a gather.
func (n *Node) Add(r Round, spec Spec, rank uint64, w reduce.Weight, value []byte) {
	n.AddFrom(n.cfg.Combiner.Port.Sched().ID(), r, spec, rank, w, value)
}

// AddFrom is Add for a member on some PE.
func (n *Node) AddFrom(pe int, r Round, spec Spec, rank uint64, w reduce.Weight, value []byte) {
	p, waits := n.partial(r, spec, w), spec.Waits()
	if waits {
		p.attend(pe, rank)
	}
	if (len(value) > 0 || !waits) && !n.cfg.Combiner.startLarge(p, value) {
		combined, err := spec.Op.Add(p.value, rank, value)
		n.check(p, err)
		p.value = combined
	}
	p.count(w, 1)
	n.added(p)
}

// added passes p on if it seems whole.
func (n *Node) added(p *partial) {
	plain := p.round.Stream == Stream{}
	if n.seemsWhole(p) {
		n.pass(p)
	}
	if !plain && n.IsRoot() {
		n.reviewRetirement()
	}
}

// AddWord is Add for the sum of one 8-byte number in the untagged stream, as most
// solvers have in their inner loop. It serves only the reduction that the last
// contribution went to, and otherwise reports false and does nothing. The callback's
// type shows that the other contributions have the same type.
//
// The body is a closure so that it inlines into its one caller.
func (n *Node) AddWord(round uint64, to ident.Callback, w reduce.Weight, bits uint64) bool {
	return func() bool {
		p := n.last
		if p == nil || p.To != to || p.round.N != round || p.round.Stream != (Stream{}) {
			return false
		}
		if p.levels > 0 && !n.cfg.Combiner.Port.Sched().In(p.token) {
			return false
		}
		switch p.Op.Adds { // a partial is never empty
		case reflect.Float64:
			*raw.View[float64](p.value) += math.Float64frombits(bits)
		case reflect.Int64:
			*raw.View[uint64](p.value) += bits
		default:
			return false
		}
		p.count(w, 1)
		if n.seemsWhole(p) {
			n.pass(p)
		}
		return true
	}()
}

// partial returns the partial that a weight is about to be added to. It must agree with spec.
func (n *Node) partial(name Round, spec Spec, w reduce.Weight) *partial {
	r, renamed := name, name.Stream.Tag != 0 && n.IsRoot()
	if renamed {
		r = n.renumber(name, w)
	}
	p := n.last
	if p == nil || p.round != r {
		p = n.open.get(r)
		if p == nil {
			p = n.begin(r, spec)
		}
		n.last = p
	}
	if p.levels > 0 {
		p.narrow(n.cfg.Combiner.Port.Sched(), p.levels)
	}
	if p.Op != spec.Op || p.To != spec.To {
		n.checkAgreement(p, spec)
	}
	if renamed && p.Waits() && !slices.Contains(p.names, name) {
		p.names = append(p.names, name)
	}
	return p
}

func (n *Node) checkAgreement(p *partial, spec Spec) {
	sameOp, sameTo := p.Op.ID() == spec.Op.ID(), p.To == spec.To
	switch {
	case sameOp && sameTo:
	case p.Waits() || spec.Waits():
		first, second := p.call(), spec.call()
		if first == second {
			second += ", but with slices of other lengths or another type of that name"
		}
		n.abortf("elements disagree in %s: one called %s, and another called %s", n.describe(p.round), first, second)
	case !sameOp:
		n.abortf("elements disagree in %s: one contributed with %v, another with %v", n.describe(p.round), p.Op, spec.Op)
	case n.cfg.Combiner.SameCallback == nil || !n.cfg.Combiner.SameCallback(p.To, spec.To):
		n.abortf("elements disagree in %s: they gave different callbacks", n.describe(p.round))
	}
}

func (n *Node) begin(r Round, spec Spec) *partial {
	c := n.cfg.Combiner
	c.NoteBegun(r)
	c.Port.Must(spec.Op.Err())
	p := c.newPartial(r, spec)
	n.open.add(p)
	if c.Port.Sched().Covered() {
		n.coverFirst(p)
	}
	if n.IsRoot() {
		p.account = n.ledger.Stream(r.Stream)
		if n.awaited != nil && spec.Waits() {
			n.awaited()
		}
		return p
	}
	c.Port.Sched().Hold() // the job is not quiescent until sendUp
	n.cfg.Flying(r.Stream, true)
	if r != n.newest {
		n.newest = r
		n.eager = max(n.eager-1, 0)
	}
	c.watch(n)
	return p
}

func (n *Node) end(p *partial) {
	n.open.remove(p)
	if n.last == p {
		n.last = nil
	}
	n.cfg.Combiner.recycle(p)
}

// seemsWhole reports whether p has all that is expected to come its way.
func (n *Node) seemsWhole(p *partial) bool {
	if p.account == nil {
		return p.members >= n.Members+n.allBelow
	}
	return p.weight == p.account.Owed
}

func (n *Node) pass(p *partial) {
	if n.IsRoot() {
		n.hold(p) // an earlier one may be unfinished
		n.finish(p.round.Stream)
	} else {
		n.sendUp(p)
	}
}

// header starts the message of a partial result. The reducer's spec, the roll and the value follow.
type header struct {
	Round            Round
	To               ident.Callback
	Weight           reduce.Weight
	Op               uint64
	Members, Subtree int64 // those that are in it, and those that the sender expected
	From, SpecBytes  int32
	Levels           int32 // of its cover
	RollBytes        int32
}

// RoundOf returns the reduction that a partial result is for, so that its node can be found.
func RoundOf(m message.Message) Round { return raw.Load[Round](m.Body) }

func (n *Node) headerOf(p *partial) header {
	return header{
		Round: p.round, To: p.To, Weight: p.weight, Op: p.Op.ID(),
		Members: int64(p.members), Subtree: int64(n.Members + n.allBelow),
		From: int32(n.cfg.Combiner.Port.Sched().ID()), SpecBytes: int32(len(p.Op.Spec())), Levels: int32(p.levels),
		RollBytes: int32(len(raw.Bytes(p.roll))),
	}
}

func (n *Node) sendUp(p *partial) {
	port, up := n.cfg.Combiner.Port, n.cfg.Up
	up.Priority = message.Toward(p.To.Priority)
	n.cfg.Combiner.offer(p)
	outer := port.Sched().Swap(p.token)
	message.Send(port, up, n.headerOf(p), p.Op.Spec(), raw.Bytes(p.roll), p.value)
	port.Sched().Resume(outer)
	n.end(p)
	port.Sched().Release()
}

// sendOverdue passes up the partials that were here at the last tick.
func (n *Node) sendOverdue() {
	if n.IsRoot() { // it has become that since
		return
	}
	for _, p := range n.open.sorted() {
		if !p.overdue {
			p.overdue = true
			continue
		}
		n.forgetBelow() // the children's members may have left
		n.sendUp(p)
	}
}

// forgetBelow drops all beliefs about children. One that has members will say so again.
func (n *Node) forgetBelow() {
	clear(n.below)
	n.allBelow = 0
	n.MembersChanged()
}

// Receive takes a child's partial result.
func (n *Node) Receive(m message.Message) {
	h, rest := raw.Open[header](m.Body)
	spec, rest := message.CutPart(rest, int(h.SpecBytes))
	roll, value := message.CutPart(rest, int(h.RollBytes))
	n.receive(&h, spec, raw.Elements[Attendee](roll), value)
}

func (n *Node) specOf(h *header, spec []byte) Spec { return Spec{n.cfg.Combiner.Op(h.Op, spec), h.To} }

func (n *Node) receive(h *header, spec []byte, roll []Attendee, value []byte) {
	n.cfg.Flying(h.Round.Stream, false)
	p := n.partial(h.Round, n.specOf(h, spec), h.Weight)
	if p.levels > 0 {
		p.narrow(n.cfg.Combiner.Port.Sched(), int(h.Levels))
	}
	if !n.IsRoot() {
		n.SetBelow(int(h.From), int(h.Subtree))
		if h.Members < h.Subtree {
			n.MembersChanged()
		}
	}
	n.merge(p, h, roll, value)
	n.added(p)
}

// merge adds another PE's partial result to p.
func (n *Node) merge(p *partial, h *header, roll []Attendee, value []byte) {
	p.roll = append(p.roll, roll...)
	if !n.cfg.Combiner.startLarge(p, value) {
		combined, err := p.Op.Merge(p.value, value)
		n.check(p, err)
		p.value = combined
	}
	p.count(h.Weight, int(h.Members))
}

func (n *Node) check(p *partial, err error) {
	switch {
	case err == nil:
	case p.Waits():
		n.abortf("%s: %w", n.describe(p.round), CallOf(p.To).Kind.Disagreement(err))
	default:
		n.abortf("%s: %w", n.describe(p.round), err)
	}
}

func (n *Node) abortf(format string, args ...any) {
	n.cfg.Combiner.Port.Sched().Abortf(format, args...)
}

func (n *Node) describe(r Round) string {
	if r.Stream == Loops {
		return fmt.Sprintf("the Iterate of the %s elements", n.cfg.TypeName)
	}
	text := fmt.Sprintf("reduction %d of the %s elements", r.N-n.cfg.First+1, n.cfg.TypeName)
	if r.Stream.Section != 0 && r.Stream != Marks {
		text += " in a section"
	}
	if r.Stream.Tag != 0 {
		text += fmt.Sprintf(" with tag %d", r.Stream.Tag)
	}
	return text
}
