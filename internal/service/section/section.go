// Package section is fixed sets of the indices of arrays and groups, with broadcasts and reductions of their own.
//
// A section has a root, which its number names, and a tree of branches. Each branch is on a PE, and
// serves some of the indices: at first, those whose home that is. A broadcast goes down the tree, and each
// branch sends it on to wherever its elements are. Contributions take the way back. Each index has weight
// 1, whichever element is there.
//
// When members have left a PE, the root plants a new tree without it (mend.go), or hands over (root.go).
// mixed.go has what differs if they are of several collections.
package section

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// The labels of the control kind. Every body starts with the Array of its section.
const (
	labelOffice   uint16 = iota // it makes a root
	labelRerooted               // to every PE
	labelPlant                  // it makes a branch
	labelCut                    // it ends one
	labelMend                   // from a branch to the root
	labelContribution
	labelPartial
	labelAtRoot  // a multicast has reached the root
	labelFreeing // through the PEs of a process
	labelFree
	labelErrand // down the tree
	labelVisit  // an errand, on its way to one index
	labelCulprit
	labelPlace // a member asks for its rank
)

// Service is one PE's part in sections.
type Service struct {
	pe                         *object.PE
	multicastKind, controlKind message.Kind

	arrays map[ident.ID]*ofArray
	last   *section             // the one that was last found, or nil
	toRoot map[uint64]*inFlight // this PE's multicasts that have not reached the root
	early  int                  // sections with messages that wait for a root or a branch
	serial uint64               // of the last section made here

	mixedWith map[ident.ID]map[uint64]*section // the mixed ones whose root is here, by each of their collections
	ending    int                              // those of them that wait for a reduction to end

	counts  object.Attachment[counts]
	errands *object.Entry
}

// ofArray is what a PE has of one array's sections, by their numbers.
type ofArray struct {
	sections map[uint64]*section
	moved    map[uint64]movedRoot
}

// inFlight counts multicasts on their way to a root. Free waits for them.
type inFlight struct {
	n    int
	then []sched.Func // calls of Free
}

// section is this PE's part in one.
type section struct {
	ident.Section
	s     *Service
	array *object.Collection // nil if it is mixed
	facts
	making bool // it is mixed, and this PE is about to be its first root

	root       *root     // nil unless it is here
	branches   []*branch // oldest first. All but the last are being cut
	early      []message.Message
	reductions reduction.Node
}

// facts is what a root and a branch know of the whole section.
type facts struct {
	Size        int
	Collections []ident.ID // if it is mixed
}

// header starts most of the messages of a section.
type header struct {
	ident.Section
	From int64  // the sender, or one of these:
	Tree uint64 // the number of the tree that it goes down
}

const (
	fromParent    = -1
	toEveryBranch = -2 // from the root
)

// New adds the service to a PE. multicastKind is an entry kind.
func New(pe *object.PE, multicastKind, controlKind message.Kind) *Service {
	s := &Service{pe: pe, multicastKind: multicastKind, controlKind: controlKind}
	pe.Port().Handle(multicastKind, s.handler(headerOf, (*section).onMulticast))
	pe.Port().Handle(controlKind, message.ByLabel([]message.Handler{
		labelOffice:       s.handler(headerOf, (*section).onOffice),
		labelRerooted:     s.onRerooted,
		labelPlant:        s.handler(headerOf, (*section).onPlant),
		labelCut:          s.handler(headerOf, (*section).onCut),
		labelMend:         s.handler(headerOf, (*section).onMend),
		labelContribution: s.handler(roundOf, (*section).onContribution),
		labelPartial:      s.handler(roundOf, (*section).onPartial),
		labelAtRoot:       s.onAtRoot,
		labelFreeing:      func(m message.Message) { s.followMulticasts(raw.Load[freeing](m.Body)) },
		labelFree:         s.handler(headerOf, (*section).onFree),
		labelErrand:       s.handler(headerOf, (*section).onErrand),
		labelVisit:        s.handler(headerOf, (*section).onVisit),
		labelCulprit:      s.handler(roundOf, (*section).onCulprit),
		labelPlace:        s.handler(headerOf, (*section).onPlace),
	}))
	pe.HandleCallbacks(ident.ModeSection, func(cb ident.Callback, e *object.Entry, wire []byte) {
		s.Multicast(ident.Section{Array: cb.Target.ID, Number: cb.Target.Key}, e, wire, cb.Priority)
	})
	s.counts = object.AddPart[counts](pe, part{s})
	s.errands = pe.AddBuiltin(object.Builtin{Name: "the end of a section", Run: s.runErrand, Expendable: true, Save: saveForget, Load: loadForget})
	pe.AddHooks(object.Hooks{Ended: s.dropAll, Restarted: s.resume, Inquest: s.inquest, Report: s.report, Fault: s.fault})
	return s
}

func headerOf(m message.Message) ident.Section { return raw.Load[ident.Section](m.Body) }

func roundOf(m message.Message) ident.Section {
	r := reduction.RoundOf(m)
	return ident.Section{Array: r.ID, Number: r.Stream.SectionNumber()}
}

// handler returns that of a message about a section, which which finds in it.
func (s *Service) handler(which func(message.Message) ident.Section, handle func(*section, message.Message)) message.Handler {
	return func(m message.Message) {
		if id := which(m); id.Array == ident.Mixed || s.pe.Known(id.Array, m) != nil {
			sec := s.section(id)
			handle(sec, m)
			sec.tidy()
		}
	}
}

func (s *Service) control(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: s.controlKind, Label: label}
}

// urgent is control for a message that should be handled before the PE starts what may be a long method.
func (s *Service) urgent(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: s.controlKind, Label: label, Priority: sched.Ahead}
}

// aside is [message.Send] for the upkeep of a section, which no Finish waits for.
func aside[H any](s *Service, to message.Envelope, header H, parts ...[]byte) {
	s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), to, header, parts...) })
}

func (s *Service) of(array ident.ID) *ofArray {
	if s.arrays[array] == nil {
		mapx.Put(&s.arrays, array, new(ofArray))
	}
	return s.arrays[array]
}

// find returns this PE's part in a section, or nil.
func (s *Service) find(id ident.Section) *section {
	if s.last != nil && s.last.Section == id {
		return s.last
	}
	s.last = nil
	if all := s.arrays[id.Array]; all != nil {
		s.last = all.sections[id.Number]
	}
	return s.last
}

// section returns this PE's part in a section, and makes an empty one if need be.
func (s *Service) section(id ident.Section) *section {
	sec := s.find(id)
	if sec == nil {
		sec = &section{Section: id, s: s, array: s.pe.Collection(id.Array)}
		mapx.Put(&s.of(id.Array).sections, id.Number, sec)
	}
	return sec
}

// tidy drops a part that is empty.
func (sec *section) tidy() {
	if sec.root != nil || sec.making || len(sec.branches)+len(sec.early) > 0 || sec.s.find(sec.Section) != sec {
		return
	}
	all := sec.s.arrays[sec.Array]
	delete(all.sections, sec.Number)
	sec.s.last = nil
	sec.s.tidy(sec.Array, all)
}

func (s *Service) tidy(array ident.ID, all *ofArray) {
	if len(all.sections)+len(all.moved) == 0 {
		delete(s.arrays, array)
	}
}

// all yields this PE's parts, in a repeatable order.
func (s *Service) all(yield func(*section) bool) {
	for _, of := range mapx.Sorted(s.arrays) {
		for _, sec := range mapx.Sorted(of.sections) {
			if !yield(sec) {
				return
			}
		}
	}
}

// keep has m handled again when the section next gets its root or a branch here.
func (sec *section) keep(m message.Message) {
	if len(sec.early) == 0 {
		sec.s.early++
	}
	sec.early = append(sec.early, sec.s.pe.Port().Keep(m))
}

func (sec *section) retryEarly() {
	if len(sec.early) == 0 {
		return
	}
	for _, m := range sec.early {
		sec.s.pe.Port().Requeue(m)
	}
	sec.s.early--
	sec.early = nil
}

func (s *Service) check(id ident.Section) {
	if id.Number == 0 {
		s.pe.Sched().Abort(ident.ErrZero("Section"))
	}
}

// requireFinished aborts if a reduction is under way here.
func (sec *section) requireFinished(event string) {
	for p := range sec.reductions.Unfinished {
		sec.s.pe.Sched().Abortf("%s during %s", event, p.Name)
	}
}

func (s *Service) report(r *object.Report) {
	for sec := range s.all {
		r.AddReductions(&sec.reductions, func(i uint64) string {
			name := s.name(sec.root.Members[i])
			if sec.Array == ident.Mixed { // so others may have that name
				name += fmt.Sprint(" at rank ", sec.root.Ranks[i])
			}
			return name
		})
	}
}

func (s *Service) fault() string {
	if s.early+s.ending == 0 {
		return ""
	}
	for sec := range s.all {
		if len(sec.early) > 0 {
			return s.misuse(sec.early[0])
		}
		if sec.root != nil && sec.root.ended {
			for p := range sec.reductions.Unfinished {
				return "an array or a group of a Section was destroyed during " + p.Name
			}
		}
	}
	return ""
}

// misuse describes a message for a section that is no more.
func (s *Service) misuse(m message.Message) string {
	if m.Kind == s.controlKind && m.Label != labelFree {
		return "a Section was used after Free: an element contributed over a Section that was freed"
	}
	return "a Section was used after Free"
}
