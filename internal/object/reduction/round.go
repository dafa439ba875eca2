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
	Era    uint64 // in which a member counted N, if the stream has a tag; see retire.go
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

// Counts has one count for each of some streams. It is sorted runs, one for each bit that is set in
// its length, the longest first. So a new count seldom moves many others, in whatever order they come.
type Counts []Count

// Next returns the address of the count in s, valid until the next call. A new one
// starts at first.
func (c *Counts) Next(s Stream, first uint64) *uint64 {
	if next := c.find(s); next != nil {
		return next
	}
	*c = append(*c, Count{s, first})
	slices.SortFunc(c.runBefore(len(*c)), Count.compare)
	return c.find(s)
}

// Peek returns the count in s, or first if there is none.
func (c Counts) Peek(s Stream, first uint64) uint64 {
	if next := c.find(s); next != nil {
		return *next
	}
	return first
}

func (c Counts) find(s Stream) *uint64 {
	for end := len(c); end > 0; end &= end - 1 {
		run := c.runBefore(end)
		if i, ok := slices.BinarySearchFunc(run, Count{Stream: s}, Count.compare); ok {
			return &run[i].Next
		}
	}
	return nil
}

func (c Counts) runBefore(end int) Counts { return c[end&(end-1) : end] }

func (n Count) compare(m Count) int { return n.Stream.Compare(m.Stream) }
