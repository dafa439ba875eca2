package section

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// counts is an element's counts in the reductions of sections. Mostly they are of one section,
// which needs no map. Nil has none.
type counts struct {
	one  reduction.Counts
	more map[uint64]*reduction.Counts // by the section's number
}

func (c *counts) oneIs(section uint64) bool {
	return len(c.one) > 0 && c.one[0].Stream.SectionNumber() == section
}

// of returns those of a section, to which the caller must add one if there is none.
func (c *counts) of(section uint64) *reduction.Counts {
	ofSection := c.more[section]
	switch {
	case ofSection != nil:
	case len(c.one) == 0 || c.oneIs(section):
		ofSection = &c.one
	default:
		ofSection = new(reduction.Counts)
		mapx.Put(&c.more, section, ofSection)
	}
	return ofSection
}

// find returns those of a section, or nil.
func (c *counts) find(section uint64) reduction.Counts {
	switch {
	case c == nil:
	case c.oneIs(section):
		return c.one
	case c.more[section] != nil:
		return *c.more[section]
	}
	return nil
}

func (c *counts) add(list []reduction.Count) {
	for _, n := range list {
		c.of(n.Stream.SectionNumber()).Next(n.Stream, n.Next)
	}
}

func (c *counts) drop(section uint64) {
	if c == nil {
		return
	}
	if c.oneIs(section) {
		c.one = c.one[:0]
	}
	delete(c.more, section)
	if len(c.more) == 0 {
		c.more = nil // a map never shrinks
	}
}

func (c *counts) empty() bool { return c == nil || len(c.one)+len(c.more) == 0 }

// list returns them all, in a repeatable order.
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
