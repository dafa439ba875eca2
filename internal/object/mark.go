package object

import (
	"sort"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// Now and then the root puts a mark in a collection's log. Each member reports passing it, and once
// all have, every PE drops what came before it.
const (
	markEntries = 256 // in one log

	// markBytes is for all the logs that one PE is the root of, so that a job of many collections keeps
	// no more than a job of one.
	markBytes = 1 << 20
)

// unmarked is the entries of a log since its last mark.
type unmarked struct {
	entries, bytes int
	priority       int64 // of the last, which a more urgent mark would hurry
	place          int   // in unmarkedLogs, from 1; 0 if it is not listed
}

// unmarkedLogs is those of all the collections that a PE is the root of.
type unmarkedLogs struct {
	of    []*Collection
	bytes int
}

// markIfDue counts a new entry of so many bytes, on the root.
func (c *Collection) markIfDue(bytes int, priority int64) {
	own, all := &c.broadcasts.unmarked, c.unmarkedLogs()
	c.countUnmarked(1, bytes, priority)
	switch {
	case all.bytes >= markBytes:
		all.mark()
	case own.entries >= markEntries:
		c.mark()
	default:
		c.markIfEmpty()
	}
}

func (c *Collection) countUnmarked(entries, bytes int, priority int64) {
	own, all := &c.broadcasts.unmarked, c.unmarkedLogs()
	if own.place == 0 {
		all.of = append(all.of, c)
		own.place = len(all.of)
	}
	own.entries += entries
	own.bytes += bytes
	own.priority = priority
	all.bytes += bytes
}

func (c *Collection) forgetUnmarked() {
	own := &c.broadcasts.unmarked
	c.unmarkedLogs().bytes -= own.bytes
	*own = unmarked{place: own.place}
}

func (all *unmarkedLogs) mark() {
	for _, c := range all.of {
		c.broadcasts.unmarked.place = 0
		c.mark()
	}
	clear(all.of)
	all.of = all.of[:0]
}

// remove takes out a collection that has ended.
func (all *unmarkedLogs) remove(c *Collection) {
	own, last := c.broadcasts.unmarked, len(all.of)-1
	all.bytes -= own.bytes
	if own.place > 0 {
		all.of[last].broadcasts.unmarked.place = own.place
		all.of[own.place-1] = all.of[last]
		all.of[last] = nil
		all.of = all.of[:last]
	}
}

// markIfEmpty drops the log of a collection that has no members, on the root.
func (c *Collection) markIfEmpty() {
	if c.reductions.Empty() {
		c.mark()
	}
}

func (c *Collection) mark() {
	b, own := &c.broadcasts, c.broadcasts.unmarked
	if own.entries == 0 {
		return
	}
	c.forgetUnmarked()
	if c.logIsClosed() {
		return
	}
	mark := c.markAfter(b.next)
	b.marks.PushBack(b.next)
	c.publish(noSender, submission{kind: logMark, label: noEntry, arg: raw.BytesOf(&mark), priority: own.priority})
	c.reviewMarks() // an empty array has passed it already
}

// markAfter returns the reduction of the first mark at or after a cursor, on the root.
func (c *Collection) markAfter(cursor uint64) uint64 {
	marks := &c.broadcasts.marks
	i := sort.Search(marks.Len(), func(i int) bool { return marks.At(i) >= cursor })
	return c.reductions.Oldest(reduction.Marks).N + uint64(i)
}

type trimming struct {
	ID     ident.ID
	Before uint64
}

// reviewMarks has the logs trimmed to each mark that every element has passed, on the root.
func (c *Collection) reviewMarks() {
	marks := &c.broadcasts.marks
	for marks.Len() > 0 && c.reductions.Oldest(reduction.Marks).Whole {
		c.reductions.Skip(reduction.Marks)
		trim := trimming{c.ID, marks.PopFront() + 1}
		c.broadcasts.covered.dropBefore(trim.Before)
		tellEveryPE(c, control(message.EveryPE, labelTrim), trim, nil)
	}
}

func (c *Collection) onTrim(m message.Message) {
	b := &c.broadcasts
	b.trimTo = max(b.trimTo, raw.Load[trimming](m.Body).Before)
	c.trimLog()
}
