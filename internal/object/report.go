package object

import (
	"fmt"
	"maps"
	"slices"
)

func (c *collection) name(key uint64) string { return c.nameOf(Ref{c.ID, key}) }

func (c *collection) nameOf(r Ref) string {
	switch {
	case c.typ == nil:
		return "the body"
	case r.ID.class() == classSingle:
		return fmt.Sprintf("%s(%d.%d)", c.typ.Name, r.ID.creator(), r.Key&placeMask)
	}
	index := c.Shape.Index(r)
	return c.typ.Name + brackets(index[:max(c.Shape.Dims(), 1)])
}

// String names the chare, as in Cell[3,4].
func (ch *Chare) String() string { return ch.coll.nameOf(ch.Ref) }

// describe names a method of a chare.
func describe(c *collection, r Ref, e *Entry) string {
	if c.typ == nil {
		return c.nameOf(r)
	}
	return c.nameOf(r) + "." + e.Method
}

func (c *Context) String() string { return describe(c.chare.coll, c.chare.Ref, c.entry) }

func (pe *PE) running() string {
	if pe.current == nil {
		return ""
	}
	return pe.current.String()
}

func (o *circle) describe(r round) string {
	text := fmt.Sprintf("reduction %d of the %s elements", r.N-o.coll.pe.origin+1, o.coll.typ.Name)
	if o.section != nil {
		text += " in a section"
	}
	if r.Stream.Tag != 0 {
		text += fmt.Sprintf(" with tag %d", r.Stream.Tag)
	}
	return text
}

// sorted yields a map's values in the order of their keys.
func sorted[K ~uint64, V any](m map[K]V) func(func(K, V) bool) {
	return func(yield func(K, V) bool) {
		for _, k := range slices.Sorted(maps.Keys(m)) {
			if !yield(k, m[k]) {
				return
			}
		}
	}
}

// report gathers lines. Of each sort it keeps a few and counts the rest, so that
// a million held messages do not hide the one unfinished reduction.
type report struct {
	lines []string
	count map[string]int
	sorts []string
}

const linesPerSort = 3

func (r *report) add(sort string, line func() string) {
	if r.count[sort] == 0 {
		r.sorts = append(r.sorts, sort)
	}
	if put(&r.count, sort, r.count[sort]+1); r.count[sort] <= linesPerSort {
		r.lines = append(r.lines, line())
	}
}

// waiting lists the waiting methods, the held and parked messages and the
// unfinished reductions.
func (pe *PE) waiting() []string {
	var r report
	for _, c := range pe.threads.all {
		r.add("waiting methods", func() string { return fmt.Sprintf("%v waits for %s", c, c.waitsFor) })
	}
	for _, c := range sorted(pe.collections) {
		c.circle.report(&r)
		for _, ch := range c.live {
			pe.reportChare(&r, ch)
		}
		if c.family.members[0] == c {
			for _, rec := range sorted(c.family.records) {
				pe.reportParked(&r, rec.Parked)
			}
			for _, s := range sorted(c.family.sites) {
				pe.reportParked(&r, s.lodged)
			}
		}
	}
	for _, s := range sorted(pe.sections.byNumber) {
		s.circle.report(&r)
	}
	for _, slot := range pe.singles.slots.all {
		if slot.chare != nil {
			pe.reportChare(&r, slot.chare)
		}
	}
	for _, ch := range pe.singles.foreign {
		pe.reportChare(&r, ch)
	}
	pe.reportBalance(&r)
	pe.transfers.report(&r)
	for _, sort := range r.sorts {
		if more := r.count[sort] - linesPerSort; more > 0 {
			r.lines = append(r.lines, fmt.Sprintf("and %d more %s", more, sort))
		}
	}
	return r.lines
}

func (o *circle) report(r *report) {
	for _, p := range o.open.sorted() {
		if p.round.Stream != marks && p.round.Stream != syncs {
			r.add("unfinished reductions", func() string {
				return fmt.Sprintf("%s is unfinished, with %d contributions", o.describe(p.round), p.members)
			})
		}
	}
}

func (pe *PE) reportChare(r *report, ch *Chare) {
	for _, m := range ch.held.all() {
		r.add("held messages", func() string {
			e := pe.program.byHash[m.Entry]
			if e.Want != nil && ch.flags&unborn == 0 {
				return fmt.Sprintf("%v holds a message for %s with tag %d, and wants tag %d", ch, e.Name(), e.Tag(&pe.plain.Context, m.Arg), e.Want(ch.state))
			}
			return fmt.Sprintf("%v holds a message for %s", ch, e.Name())
		})
	}
	if log := &ch.coll.casts.log; ch.flags&ghost != 0 {
		return
	} else if ch.guest() != nil {
		r.add("elements that are not members yet", func() string { return fmt.Sprintf("%v is not a member until DoneInserting", ch) })
	} else if ch.Cursor < log.End() {
		r.add("held broadcasts", func() string { return fmt.Sprintf("%v holds a broadcast of %s", ch, log.At(ch.Cursor).entry.Name()) })
	}
}

func (pe *PE) reportParked(r *report, messages []message) {
	for _, m := range messages {
		r.add("parked messages", func() string {
			to := m.ref()
			return fmt.Sprintf("a message for %s is parked until %s is inserted", pe.program.entries[m.label].Name(), pe.collection(to.ID).name(to.Key))
		})
	}
}

// duplicate describes an insert that waits for its index to be free, if any does.
func (pe *PE) duplicate() string {
	for _, c := range sorted(pe.collections) {
		for key, s := range sorted(c.family.sites) {
			for _, m := range s.lodged {
				if m.kind == kindInsert {
					return fmt.Sprintf("duplicate insert: %s was inserted from PE %d with %s, but it exists already",
						pe.collection(m.ref().ID).name(key), m.sender(), pe.program.entries[m.label].Name())
				}
			}
		}
	}
	return ""
}

// warnOfDuplicates is for a job that ended before quiescence could tell a
// duplicate from an insert that has overtaken a Destroy.
func (p *Process) warnOfDuplicates(stopped bool) {
	for _, pe := range p.pes {
		if stopped && p.job.Node.Result().Err == nil && !p.job.Simulated {
			if text := pe.duplicate(); text != "" {
				p.job.Log.Warn().Int("pe", pe.id).Msg(text)
			}
		}
	}
}

// fault describes a state that only a mistake can leave in a quiescent job.
func (pe *PE) fault() string {
	if text := pe.duplicate(); text != "" {
		return text
	}
	for _, s := range pe.sections.byNumber {
		if len(s.early) > 0 {
			return "an element contributed over a Section that it is not in, or that was freed"
		}
	}
	return ""
}
