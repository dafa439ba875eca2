package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// counts is an element's counts in the reductions of sections. Mostly they are of one section,
// which needs no map.
type counts struct {
	one  reduction.Counts
	more map[uint64]*reduction.Counts // by the section's number
}

// next is [reduction.Counts.Next].
func (c *counts) next(s reduction.Stream, first uint64) *uint64 {
	ofSection := c.more[s.Section]
	switch {
	case ofSection != nil:
	case len(c.one) == 0 || c.one[0].Stream.Section == s.Section:
		ofSection = &c.one
	default:
		ofSection = new(reduction.Counts)
		mapx.Put(&c.more, s.Section, ofSection)
	}
	return ofSection.Next(s, first)
}

func (c *counts) add(list []reduction.Count) {
	for _, n := range list {
		c.next(n.Stream, n.Next)
	}
}

func (c *counts) drop(section uint64) {
	if len(c.one) > 0 && c.one[0].Stream.Section == section {
		c.one = c.one[:0]
	}
	delete(c.more, section)
	if len(c.more) == 0 {
		c.more = nil // a map never shrinks
	}
}

// list returns them all, in a repeatable order. c may be nil.
func (c *counts) list() []reduction.Count {
	if c == nil {
		return nil
	}
	all := slices.Clip(c.one)
	if len(c.more) > 0 {
		for _, ofSection := range mapx.Sorted(c.more) {
			all = append(all, *ofSection...)
		}
	}
	return all
}
