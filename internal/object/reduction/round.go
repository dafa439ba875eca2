// Package reduction combines the contributions to the reductions of an array or a
// section, on their way up a tree of PEs.
//
// Weights alone decide when a reduction is whole (package reduce), so when a PE passes
// its partial result up affects only speed. It does so once it has heard from as many
// members as it believes its subtree to have. If members have lately come or gone, it
// does so whenever it runs out of work. And it never keeps one for more than two ticks.
package reduction

import (
	"cmp"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
)

// Stream names a sequence of reductions. The zero Stream is an array's untagged one.
type Stream struct {
	Section uint64 // 0 for the whole array
	Tag     int64
}

// Marks is the stream in which elements report that they have passed a mark in the log
// of broadcasts.
var Marks = Stream{Section: 1<<64 - 1}

// Compare orders streams by section, then by tag.
func (s Stream) Compare(t Stream) int {
	return cmp.Or(cmp.Compare(s.Section, t.Section), cmp.Compare(s.Tag, t.Tag))
}

// Round names one reduction.
type Round struct {
	ID     ident.ID
	Stream Stream
	N      uint64
}

// Spec is what the members of one reduction must agree on.
type Spec struct {
	Op *reducer.Op
	To ident.Callback
}

// Count is a member's next reduction in a stream.
type Count struct {
	Stream Stream
	Next   uint64
}

// Counts is sorted by stream.
type Counts []Count

// Next returns the address of the count in s, valid until the next call. A new one
// starts at first.
func (c *Counts) Next(s Stream, first uint64) *uint64 {
	i, ok := slices.BinarySearchFunc(*c, s, func(n Count, s Stream) int { return n.Stream.Compare(s) })
	if !ok {
		*c = slices.Insert(*c, i, Count{s, first})
	}
	return &(*c)[i].Next
}
