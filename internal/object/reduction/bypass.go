package reduction

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// Members that all stay where they are can do a collective among their PEs, and bypass the tree. One of those
// PEs is the root, whose account is told of each such round. Other PEs may have finished a round before that,
// so meanwhile the root must not hand over, admit members or end.

// Bypass is a way around one root, for its reductions without a tag.
type Bypass struct {
	root   *Node
	weight reduce.Weight // of all the members
	stop   func()
}

// bypasses is a root's part in that.
type bypasses struct {
	open   []*Bypass
	behind bool  // it has yet to finish last
	last   Round // that has bypassed it
}

// bypassed is the Spec of such a round, while it waits for earlier ones to finish.
var bypassed = Spec{Op: reducer.Nothing()}

// OpenBypass returns one for members that have so much weight. stop must see to it that it is closed soon.
func (n *Node) OpenBypass(w reduce.Weight, stop func()) *Bypass {
	b := &Bypass{n, w, stop}
	n.bypasses.open = append(n.bypasses.open, b)
	return b
}

// Done counts a round that all members have done by b.
func (b *Bypass) Done(r Round) {
	n := b.root
	if account := n.ledger.Stream(r.Stream); account.Next == r.N && n.open.empty() {
		account.Finish(b.weight)
		return
	}
	n.bypasses.behind, n.bypasses.last = true, r
	n.Add(r, bypassed, 0, b.weight, nil)
}

// Close says that no more rounds go by b.
func (b *Bypass) Close() {
	all := &b.root.bypasses
	all.open = slices.DeleteFunc(all.open, func(other *Bypass) bool { return other == b })
	b.root.reviewBypasses()
}

// Bypassed reports whether members may be past a reduction that the root has not finished.
func (n *Node) Bypassed() bool { return len(n.bypasses.open) > 0 || n.bypasses.behind }

// StopBypasses asks for those that are open to be closed.
func (n *Node) StopBypasses() {
	for _, b := range n.bypasses.open {
		b.stop()
	}
}

func (n *Node) reviewBypasses() {
	all := &n.bypasses
	all.behind = all.behind && n.open.get(all.last) != nil
	if !n.Bypassed() {
		n.cfg.Resumed()
	}
}
