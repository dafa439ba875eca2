// Package wave adds up answers on their way to the root of a tree of PEs.
//
// Quiescence, roll calls, checkpoints, balancing steps and the barrier of package
// runtime each ask every PE something, in a way of their own, and count the
// answers here. The package sends nothing itself.
package wave

// Count is one PE's part in a series of waves. A wave is over on this PE when it has
// the PE's own answer and one from each child. The next may then begin, so waves
// need no numbers as long as nobody answers twice in one.
type Count[V any] struct {
	Parent   int // negative on the root
	Children int

	// Merge adds part to sum. A wave's first answer becomes its sum without a call.
	Merge func(sum *V, part V)
	// Up sends the sum of this subtree to the parent, which gives it to Add.
	Up func(parent int, sum V)
	// Done takes the sum of the whole tree, on the root.
	Done func(sum V)

	heard, extra int
	sum          V
}

// Add counts an answer: this PE's own, a child's, or one that Expect announced.
// After the last one it calls Up or Done, which may begin the next wave.
func (c *Count[V]) Add(part V) {
	if c.heard == 0 {
		c.sum = part
	} else {
		c.Merge(&c.sum, part)
	}
	c.heard++
	if c.Missing() > 0 {
		return
	}
	var zero V
	sum := c.sum
	c.heard, c.extra, c.sum = 0, 0, zero
	if c.Parent < 0 {
		c.Done(sum)
	} else {
		c.Up(c.Parent, sum)
	}
}

// Expect makes the current wave wait for one more answer. It must come before this
// PE's own.
func (c *Count[V]) Expect() { c.extra++ }

// Missing returns how many answers the current wave still needs on this PE.
func (c *Count[V]) Missing() int { return 1 + c.Children + c.extra - c.heard }
