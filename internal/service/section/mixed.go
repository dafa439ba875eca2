package section

import (
	"maps"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// A section of one collection is forgotten with that. A mixed one has its first root on the PE that made it, so
// a PE that should have the root and has none knows that the section is gone. The root frees it when one of
// its collections has been destroyed, and no reduction is under way.
//
// The end of each of those collections waits for the section's partial results. So by then the root knows of
// every reduction that the destroyed members have contributed to.

// MakeOfAny is Make for members of any collections.
func (s *Service) MakeOfAny(members []ident.Ref) ident.Section {
	array := ident.Mixed
	for i, who := range members {
		switch {
		case who.ID == 0:
			s.pe.Sched().Abort(ident.ErrZero("Proxy"))
		case who.IsSingle():
			s.pe.Sched().Abortf("member %d of a new Section is a single chare; it must be in an array or a group", i)
		case i == 0:
			array = who.ID
		case who.ID != array:
			array = ident.Mixed
		}
	}
	return s.Make(array, members)
}

func factsOf(id ident.Section, members []ident.Ref) facts {
	f := facts{Size: len(members)}
	if id.Array == ident.Mixed {
		for _, who := range members {
			f.Collections = append(f.Collections, who.ID)
		}
		slices.Sort(f.Collections)
		f.Collections = slices.Clone(slices.Compact(f.Collections))
	}
	return f
}

func (s *Service) makeMixed(id ident.Section, members []ident.Ref) {
	sec, collections := s.section(id), factsOf(id, members).Collections
	sec.making = true
	found := func(sec *section) {
		if i := slices.IndexFunc(collections, s.lacks); i >= 0 {
			s.pe.Sched().Abortf("a new Section came after its %v was destroyed", collections[i].Class())
		}
		sec.making = false
		sec.becomeRoot(new(s.firstOffice(id, members)))
		sec.plantOrHandOver()
		sec.retryEarly()
	}
	s.pe.Sched().Defer(s.pe.Sched().Covering(func() { sec.onceSettled(collections, found) }))
}

func (s *Service) lacks(id ident.ID) bool { return s.pe.Collection(id) == nil }

// onceSettled calls then when this PE has made its part of some collections, or knows them to be destroyed. It
// must be called outside any method.
func (sec *section) onceSettled(collections []ident.ID, then func(*section)) {
	s := sec.s
	for i, id := range collections {
		if c := s.pe.Collection(id); c != nil {
			c.Build()
			continue
		}
		s.pe.WhenSettled(id, func(bool) {
			sec := s.section(sec.Section) // the last one may have been tidied away
			sec.onceSettled(collections[i+1:], then)
			sec.tidy()
		})
		return
	}
	then(sec)
}

// isEnding reports whether this PE has heard that one of the collections is being destroyed.
func (sec *section) isEnding() bool {
	if sec.array != nil {
		return sec.array.Ending()
	}
	return slices.ContainsFunc(sec.Collections, func(id ident.ID) bool { return sec.s.lacks(id) || sec.s.pe.Collection(id).Ending() })
}

// isCounted reports whether the end of a collection waits for what is sent for a round. A mixed section may end
// without its receipts.
func isCounted(r reduction.Round) bool { return r.ID != ident.Mixed || !r.Stream.IsReceipts() }

// countFlight counts a message that leaves, or else has come, for the end of each collection.
func (sec *section) countFlight(stream reduction.Stream, leaves bool) {
	if sec.array != nil {
		sec.array.CountFlight(stream, leaves)
		return
	}
	for _, id := range sec.Collections {
		c := sec.s.pe.Collection(id)
		if c == nil || !isCounted(reduction.Round{ID: sec.Array, Stream: stream}) {
			continue
		}
		if leaves && c.Ending() { // another collection's member may send behind a wave, and only an arrival starts the next
			c.CountFlight(stream, true)
			c.CountFlight(stream, false)
		}
		c.CountFlight(stream, leaves)
	}
}

// listAsMixed is for a part that becomes the root.
func (sec *section) listAsMixed() {
	for _, id := range sec.Collections {
		with := sec.s.mixedWith[id]
		mapx.Put(&with, sec.Number, sec)
		mapx.Put(&sec.s.mixedWith, id, with)
	}
}

func (sec *section) dropRoot() {
	s := sec.s
	if sec.root.ended {
		s.ending--
	}
	sec.root = nil
	for _, id := range sec.Collections {
		delete(s.mixedWith[id], sec.Number)
		if len(s.mixedWith[id]) == 0 {
			delete(s.mixedWith, id)
		}
	}
}

// endMixed ends those that have members of a collection which has been destroyed.
func (s *Service) endMixed(id ident.ID) {
	for _, sec := range mapx.Sorted(maps.Clone(s.mixedWith[id])) {
		sec.endIfOrphaned()
		sec.tidy()
	}
}

func (sec *section) endIfOrphaned() {
	if r := sec.root; r != nil && !r.ended && slices.ContainsFunc(sec.Collections, sec.s.lacks) {
		r.ended = true
		sec.s.ending++
		sec.beginFreeing()
	}
}

func (sec *section) isReducing() bool {
	for range sec.reductions.Unfinished {
		return true
	}
	return false
}

// isGone reports whether a section that should have its root here has ended, if that can be known.
func (sec *section) isGone() bool {
	if sec.array != nil || sec.making {
		return false
	}
	moved := sec.s.of(sec.Array).moved[sec.Number]
	return moved.moves == 0 || moved.freed
}

// refuseLate takes a message for a mixed section that is gone. A Free may have been overtaken by a Destroy.
func (sec *section) refuseLate(m message.Message) {
	if m.Kind == sec.s.controlKind {
		reduces := m.Label == labelContribution || m.Label == labelPartial
		if m.Label != labelPlace && (!reduces || !isCounted(reduction.RoundOf(m))) {
			return
		}
	}
	sec.s.pe.Sched().Abortf("a Section was used after Free, or after one of its arrays or groups was destroyed")
}
