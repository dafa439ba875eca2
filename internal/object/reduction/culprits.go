package reduction

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// examined is how many of a node's unfinished reductions an inquest asks about.
	examined = 3
	// named is how many of the members that one waits for are named.
	named = 5
)

// Culprits is the members that have not contributed to a reduction, or those on one PE.
type Culprits struct {
	Round Round
	Count uint64
	Keys  [named]uint64 // the lowest
}

// Add counts one more.
func (c *Culprits) Add(key uint64) { c.merge(&Culprits{Count: 1, Keys: [named]uint64{key}}) }

func (c *Culprits) keys() []uint64 { return c.Keys[:min(c.Count, named)] }

func (c *Culprits) merge(more *Culprits) {
	var room [2 * named]uint64
	keys := append(append(room[:0], c.keys()...), more.keys()...)
	slices.Sort(keys)
	copy(c.Keys[:], keys)
	c.Count += more.Count
}

// Describe lists them, given the name of each key.
func (c *Culprits) Describe(name func(key uint64) string) string {
	var names []string
	for _, key := range c.keys() {
		names = append(names, name(key))
	}
	if c.Count > named {
		return fmt.Sprintf("%d members: %s and %d more", c.Count, strings.Join(names, ", "), c.Count-named)
	}
	return strings.Join(names, ", ")
}

// Inquest returns the reductions whose culprits the report of a deadlock will name. The job must be
// quiescent, so that they are all at the root. Its owner finds those, and gives them to Accuse.
func (n *Node) Inquest() (rounds []Round) {
	for p := range n.unfinished {
		if len(rounds) == examined {
			break
		}
		if slices.ContainsFunc(rounds, func(r Round) bool { return r.Stream == p.round.Stream }) {
			continue // whoever has missed the oldest has missed this one too
		}
		p.culprits = &Culprits{Round: p.round}
		p.accusedAt = p.members
		rounds = append(rounds, p.round)
	}
	return rounds
}

// Accuse adds to the culprits of a reduction.
func (n *Node) Accuse(more Culprits) {
	if p := n.open.get(more.Round); p != nil && p.culprits != nil {
		p.culprits.merge(&more)
	}
}

// Pending describes a reduction of the program's that has begun on a PE.
type Pending struct {
	Name     string
	Members  int       // that have contributed
	Culprits *Culprits // nil unless an inquest has found some
}

// Unfinished yields each of the program's reductions that has begun here, oldest first.
func (n *Node) Unfinished(yield func(Pending) bool) {
	for p := range n.unfinished {
		pending := Pending{Name: n.describe(p.round), Members: p.members}
		if p.culprits != nil && p.culprits.Count > 0 && p.accusedAt == p.members {
			pending.Culprits = p.culprits
		}
		if !yield(pending) {
			return
		}
	}
}

// WatchAwaited has the root call review now, and whenever a reduction begins whose members wait for it.
func (n *Node) WatchAwaited(review func()) {
	n.awaited = review
	review()
}

// Awaited names the oldest such reduction that is unfinished, if there is one.
func (n *Node) Awaited() (name string, ok bool) {
	for p := range n.unfinished {
		if p.Waits() {
			return n.describe(p.round), true
		}
	}
	return "", false
}

func (n *Node) unfinished(yield func(*partial) bool) {
	for _, p := range n.open.sorted() {
		if s := p.round.Stream; !s.IsReceipts() && n.reviewOf(s) == nil && !yield(p) {
			return
		}
	}
}
