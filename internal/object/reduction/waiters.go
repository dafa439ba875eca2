package reduction

import (
	"fmt"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// A reduction that members wait for also finds out where they are. Its callback says what they have
// called, so that they must agree on that too.

// CallKind is a collective that waits.
type CallKind uint8

// The kinds, each with the name of its function.
const (
	Barrier CallKind = iota
	Allreduce
	AllreduceInto
	Share // this and the rest need every index to have a member
	Scan
	Exscan
	Split
	Allgather // the teams of these need to know where each rank is
	Alltoall
	ReduceScatter
)

var callNames = [...]string{"Barrier", "Allreduce", "AllreduceInto", "Share", "Scan", "Exscan", "Split", "Allgather", "Alltoall", "ReduceScatter"}

func (k CallKind) String() string { return callNames[k] }

// NeedsRanks reports whether the members must be numbered without a gap.
func (k CallKind) NeedsRanks() bool { return k >= Share }

// Disagreement returns the error for values that cannot be combined.
func (k CallKind) Disagreement(err error) error {
	return fmt.Errorf("one member's %v disagrees with another's %[1]v: %w", k, err)
}

// Measure says what the Number of a Call is.
type Measure uint8

// The measures.
const (
	NoMeasure Measure = iota
	Root
	Length // of a slice
	Bytes  // of a large value that is more than that
)

// Call is what the members of a collective must agree on, beside the reducer.
type Call struct {
	Kind    CallKind
	Measure Measure
	ByTeam  bool   // the values are not in the contributions
	Shape   uint32 // sums up the lengths of a large value's slices
	Number  int
}

// ListsRanks reports whether the roll has every member.
func (c *Call) ListsRanks() bool { return c.ByTeam && c.Kind >= Allgather }

// Code returns all of c but its Number.
func (c *Call) Code() uint64 {
	code := uint64(c.Kind) | uint64(c.Measure)<<8 | uint64(c.Shape)<<32
	if c.ByTeam {
		code |= 1 << 16
	}
	return code
}

// Callback returns the one that stands for c in a Spec.
func (c *Call) Callback() ident.Callback {
	return ident.Callback{Target: ident.Ref{ID: ident.ID(c.Code()), Key: uint64(c.Number)}, Entry: ident.ModeWaiters}
}

// CallOf is the inverse of [Call.Callback].
func CallOf(to ident.Callback) Call {
	id := to.Target.ID
	return Call{CallKind(id), Measure(id >> 8), id>>16&1 != 0, uint32(id >> 32), int(to.Target.Key)}
}

// Waits reports whether the members wait for the outcome.
func (s Spec) Waits() bool { return s.To.Entry == ident.ModeWaiters }

// call describes what the program has called.
func (s Spec) call() string {
	if !s.Waits() {
		if s.Op.Collects() {
			return s.Op.String()
		}
		return "Contribute with " + s.Op.String()
	}
	c := CallOf(s.To)
	text, with := c.Kind.String(), []string{}
	if !s.Op.Collects() {
		with = append(with, s.Op.String())
	} else if s.Op.Type() != "" {
		text += "[" + s.Op.Type() + "]"
	}
	if c.Measure != NoMeasure {
		with = append(with, fmt.Sprintf([...]string{Root: "root %d", Length: "length %d", Bytes: "%d bytes"}[c.Measure], c.Number))
	}
	if len(with) > 0 {
		text += " with " + strings.Join(with, " and ")
	}
	return text
}

// Attendee is a PE on which a member waits. Unless the call ListsRanks, it may stand for several.
type Attendee struct{ PE, Rank int32 }

func (p *partial) attend(pe int, rank uint64) {
	last, call := len(p.roll)-1, CallOf(p.To)
	if last < 0 || p.roll[last].PE != int32(pe) || call.ListsRanks() {
		p.roll = append(p.roll, Attendee{int32(pe), int32(rank)})
	}
}
