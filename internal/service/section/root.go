package section

import (
	"cmp"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// A section's serial number, modulo the number of PEs, names its first root: the home of a member. So any
// PE that has the handle can reach it. Only if the root moves are all PEs told, and they keep that until Free.

// roll is a section's members.
type roll struct {
	ranking
	Servers []int32      // the PE of the branch that serves each
	Vacant  map[int]bool // the PEs that serve some, and have none of their elements
	Lost    bool         // a restart has taken one from its group, so none is listed
}

func (r *roll) refuseIfLost(s *Service) {
	if r.Lost {
		s.pe.Sched().Abortf("a Section was used that has lost a member, since its group has restarted with fewer; free it, and make another")
	}
}

// root is what only a section's root has.
type root struct {
	roll
	tree    uint64 // the number of the newest
	moves   uint64 // of the root
	below   []int  // the PEs of that tree's other branches
	mending object.Chore

	detained bool // it would hand over, but is bypassed
	freeing  bool
	ended    bool // it is freeing because a collection has been destroyed
}

// office is a root on its way to a PE.
type office struct {
	Roll        roll
	Facts       facts
	Tree, Moves uint64
	Debt        time.Duration // of its mending, so that it does not chase members that never rest
	Books       reduction.Books
}

// movedRoot is a PE's news of a root that has moved.
type movedRoot struct {
	pe    int
	moves uint64 // that took it there
	heard uint64 // messages with labelRerooted
	freed bool   // so the one after the last move has come
}

// rerooted tells every PE of a root's move or, with a negative PE, of its end.
type rerooted struct {
	ident.Section
	PE    int64
	Moves uint64
}

// Root returns the PE at the root of a section's tree, as far as this one knows.
func (s *Service) Root(id ident.Section) int {
	if all := s.arrays[id.Array]; all != nil && len(all.moved) > 0 {
		if moved := all.moved[id.Number]; moved.moves > 0 && !moved.freed {
			return moved.pe
		}
	}
	return int(id.Serial() % uint64(s.pe.NumPEs()))
}

// Make makes a section of some members of a collection, or of Mixed. They must differ.
func (s *Service) Make(array ident.ID, members []ident.Ref) ident.Section {
	if array == 0 {
		s.pe.Sched().Abort(ident.ErrZero("Array"))
	}
	first, pes := s.pe.ID(), uint64(s.pe.NumPEs())
	if c := s.pe.Collection(array); c != nil && len(members) > 0 {
		first = s.nearestHome(c, members)
	}
	s.serial += 1 + (uint64(first)+pes-(s.serial+1)%pes)%pes
	id := ident.MakeSection(array, s.pe.ID(), s.serial)
	if id.Serial() != s.serial {
		s.pe.Sched().Abortf("this PE has made as many sections as it can: 2^43, divided by the number of PEs")
	}
	if array == ident.Mixed {
		s.makeMixed(id, members)
		return id
	}
	s.pe.WithCollection(array, object.Use{What: "a new Section"}, nil, func(c *object.Collection, _ []byte) {
		o := s.firstOffice(id, members)
		if first != s.pe.ID() || !c.Built() {
			s.sendOffice(first, id, &o)
			return
		}
		sec := s.section(id)
		sec.becomeRoot(&o)
		sec.plantTree()
	})
	return id
}

func (s *Service) firstOffice(id ident.Section, members []ident.Ref) office {
	books := reduction.Books{Total: reduce.Units(uint64(len(members)))}
	return office{Roll: s.newRoll(members), Facts: factsOf(id, members), Debt: object.NoDebt, Books: books}
}

func (s *Service) nearestHome(array *object.Collection, members []ident.Ref) int {
	return array.Home(slices.MinFunc(members, func(a, b ident.Ref) int {
		return cmp.Compare(s.distanceTo(array.Home(a.Key)), s.distanceTo(array.Home(b.Key)))
	}).Key)
}

// newRoll returns that of some members, each served by its home.
func (s *Service) newRoll(members []ident.Ref) roll {
	n := len(members)
	r := roll{ranking: ranking{make([]ident.Ref, n), make([]uint64, n)}, Servers: make([]int32, n)}
	for i := range r.Ranks {
		r.Ranks[i] = uint64(i)
	}
	slices.SortFunc(r.Ranks, func(a, b uint64) int { return members[a].Compare(members[b]) })
	for i, rank := range r.Ranks {
		who := members[rank]
		if i > 0 && who == r.Members[i-1] {
			s.pe.Sched().Abortf("a section names %s twice", s.name(who))
		}
		r.Members[i], r.Servers[i] = who, int32(s.pe.Home(who))
	}
	return r
}

func (s *Service) sendOffice(to int, id ident.Section, o *office) {
	aside(s, s.urgent(to, labelOffice), header{Section: id}, message.Pack(s.pe.Port(), nil, o))
}

func (sec *section) onOffice(m message.Message) {
	_, wire := raw.Open[header](m.Body)
	o := message.Unpack[office](sec.s.pe.Port(), wire)
	sec.onceSettled(o.Facts.Collections, func(sec *section) {
		if o.Moves > 0 {
			sec.facts = o.Facts
			sec.countFlight(reduction.Stream{}, false)
			sec.s.noteRoot(rerooted{sec.Section, int64(sec.s.pe.ID()), o.Moves}, 0)
		}
		sec.becomeRoot(&o)
		sec.plantTree()
		sec.endIfOrphaned()
	})
}

func (sec *section) becomeRoot(o *office) {
	sec.startReductions(o.Facts)
	sec.listAsMixed()
	sec.root = &root{roll: o.Roll, tree: o.Tree, moves: o.Moves, mending: sec.s.pe.NewChore(sec.mend, o.Debt)}
	sec.reductions.Succeed(o.Books)
}

// handOver makes another PE the root. The tree must have been cut.
func (sec *section) handOver(to int) {
	s, r := sec.s, sec.root
	sec.dropRoot()
	sec.countFlight(reduction.Stream{}, true)
	news := rerooted{sec.Section, int64(to), r.moves + 1}
	s.sendOffice(to, sec.Section, &office{r.roll, sec.facts, r.tree, news.Moves, s.pe.Debt(&r.mending), sec.reductions.Resign(to)})
	s.noteRoot(news, 0)
	message.Send(s.pe.Port(), s.urgent(message.EveryPE, labelRerooted), news)
	sec.tidy()
}

func (s *Service) onRerooted(m message.Message) {
	if news := raw.Load[rerooted](m.Body); news.Array == ident.Mixed || s.pe.Known(news.Array, m) != nil {
		s.noteRoot(news, 1)
	}
}

func (s *Service) noteRoot(news rerooted, heard uint64) {
	all := s.of(news.Array)
	moved := all.moved[news.Number]
	moved.heard += heard
	if news.Moves > moved.moves {
		moved.pe, moved.moves, moved.freed = int(news.PE), news.Moves, news.PE < 0
	}
	mapx.Put(&all.moved, news.Number, moved)
	if moved.freed && moved.heard == moved.moves {
		delete(all.moved, news.Number)
		s.tidy(news.Array, all)
	}
}

// atRoot reports whether the root is here. If not, it sends m on, or keeps it until the root has come.
// One that never does is a fault.
func (sec *section) atRoot(m message.Message) bool {
	if sec.root != nil {
		return true
	}
	if to := sec.s.Root(sec.Section); to != sec.s.pe.ID() {
		sec.s.pe.Port().PassOn(to, m)
	} else if sec.isGone() {
		sec.refuseLate(m)
	} else {
		sec.keep(m)
	}
	return false
}

func (sec *section) onFree(m message.Message) {
	if !sec.atRoot(m) {
		return
	}
	if sec.root.freeing && !sec.root.ended {
		sec.s.pe.Sched().Abortf("%s", sec.s.misuse(m))
	}
	sec.beginFreeing()
}

func (sec *section) beginFreeing() {
	sec.root.freeing = true
	sec.root.mending.Cancel()
	sec.reductions.StopBypasses()
	sec.freeIfDue()
}

// freeIfDue ends a section that has been freed, once no receipt can come for it.
func (sec *section) freeIfDue() {
	s, r := sec.s, sec.root
	if r == nil || !r.freeing || sec.reductions.Bypassed() || r.ended && sec.isReducing() {
		return
	}
	sec.requireFinished("a Section was freed")
	if sec.reductions.Retiring() && !r.ended { // the members that have been destroyed send none
		return
	}
	sec.cutTree(true)
	sec.dropRoot()
	if len(sec.branches) > 0 || r.ended { // of an earlier tree; or it may have receipts
		sec.reductions.Resign(s.pe.ID())
	}
	if r.moves > 0 {
		news := rerooted{sec.Section, -1, r.moves + 1}
		s.noteRoot(news, 0)
		aside(s, s.control(message.EveryPE, labelRerooted), news)
	}
}
