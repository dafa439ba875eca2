// Package section is fixed sets of an array's indices, with broadcasts and reductions of their own.
//
// A section's root is the PE that made it, and its tree spans the homes of its indices. A
// broadcast goes down that tree, and each home sends it on to wherever its elements are.
// Contributions take the way back. Each index has weight 1, whichever element is there.
package section

import (
	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
)

// The labels of the control kind.
const (
	labelBranches uint16 = iota // they make a node of the tree
	labelContribution
	labelPartial
	labelAtRoot // a multicast has reached the root
	labelFree
)

// Service is one PE's part in sections.
type Service struct {
	pe                         *object.PE
	multicastKind, controlKind message.Kind

	nodes   map[uint64]*node              // by the section's number
	ofArray map[ident.ID]map[uint64]*node // the same, by array
	toRoot  map[uint64]*inFlight          // this PE's multicasts that have not reached the root
	early   int                           // messages that wait for their node to be set up
	serial  uint64                        // of the last section made here

	counts             object.Attachment[counts]
	waiters            map[member]*object.Context // in Allreduce
	allreduced, forget *object.Entry
}

// inFlight counts multicasts on their way to a root. Free waits for them.
type inFlight struct {
	n        int
	thenFree bool
}

// node is this PE's place in one section's tree.
type node struct {
	ident.Section // zero until the node is set up
	array         *object.Collection
	early         []message.Message // came before that

	keys, ranks []uint64 // of the members whose home this is; sorted by key
	all         []uint64 // on the root: every member, in the section's order
	children    []int
	reductions  reduction.Node

	multicasts uint64 // passed on so far
	freeing    bool
	freeAfter  uint64 // how many multicasts came before Free
}

// header starts most of the messages of a section.
type header struct {
	ident.Section
	From       int64  // the sender, or fromParent
	Multicasts uint64 // of a labelFree from the parent: how many came before it
}

const fromParent = -1

// New adds the service to a PE. multicastKind is an entry kind.
func New(pe *object.PE, multicastKind, controlKind message.Kind) *Service {
	s := &Service{pe: pe, multicastKind: multicastKind, controlKind: controlKind}
	pe.Port().Handle(multicastKind, s.onMulticast)
	pe.Port().Handle(controlKind, message.ByLabel([]message.Handler{
		labelBranches: s.onBranches, labelContribution: s.onContribution, labelPartial: s.onPartial,
		labelAtRoot: s.onAtRoot, labelFree: s.onFree,
	}))
	pe.HandleCallbacks(ident.ModeSection, func(cb ident.Callback, e *object.Entry, wire []byte) {
		s.Multicast(ident.Section{Array: cb.Target.ID, Number: cb.Target.Key}, e, wire, cb.Priority)
	})
	s.counts = object.AddPart[counts](pe, part{s})
	s.allreduced = pe.AddBuiltin(object.Builtin{Name: "the result of Allreduce", Run: s.wakeMember})
	s.forget = pe.AddBuiltin(object.Builtin{Name: "the end of a section", Run: s.forgetSection, Expendable: true, Save: saveForget, Load: loadForget})
	pe.AddHooks(object.Hooks{Ended: s.dropAll, Report: s.report, Fault: s.fault})
	return s
}

func (s *Service) control(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: s.controlKind, Label: label}
}

// Root returns the PE at the root of a section's tree.
func (s *Service) Root(id ident.Section) int { return id.Creator() % s.pe.NumPEs() }

// Make makes a section of the given keys, which must differ.
func (s *Service) Make(array ident.ID, keys []uint64) ident.Section {
	if array == 0 {
		s.pe.Sched().Abort(ident.ErrZero("Array"))
	}
	s.serial++
	id := ident.MakeSection(array, s.pe.ID(), s.serial)
	s.node(id.Number) // so that it does not look freed while the array is unknown
	s.pe.WithCollection(array, object.Use{What: "a new Section"}, nil, func(c *object.Collection, _ []byte) { s.setUpRoot(c, id, keys) })
	return id
}

func (s *Service) node(number uint64) *node {
	if s.nodes[number] == nil {
		mapx.Put(&s.nodes, number, new(node))
	}
	return s.nodes[number]
}

// ready returns this PE's node of the section that m is about. If that is not set up yet, it
// returns nil, and m is handled again when it is.
func (s *Service) ready(id ident.ID, number uint64, m message.Message) *node {
	if n := s.nodes[number]; n != nil && n.Number != 0 {
		return n
	}
	array := s.pe.Known(id, m)
	if array == nil {
		return nil
	}
	if s.nodes[number] == nil && s.Root(ident.Section{Number: number}) == s.pe.ID() {
		s.pe.Sched().Abortf("a Section was used after Free")
	}
	n := s.node(number)
	if n.Number == 0 {
		s.list(n, number, array)
		n.early = append(n.early, s.pe.Port().Keep(m))
		s.early++
		return nil
	}
	return n
}

func (s *Service) check(id ident.Section) {
	if id.Number == 0 {
		s.pe.Sched().Abort(ident.ErrZero("Section"))
	}
}

// Multicast sends an encoded argument to each member of a section.
func (s *Service) Multicast(id ident.Section, e *object.Entry, arg []byte, priority int64) {
	s.check(id)
	if s.toRoot[id.Number] == nil {
		mapx.Put(&s.toRoot, id.Number, new(inFlight))
	}
	s.toRoot[id.Number].n++
	envelope := message.Envelope{To: s.Root(id), Kind: s.multicastKind, Label: e.Label(), Priority: priority}
	message.Send(s.pe.Port(), envelope, header{Section: id, From: int64(s.pe.ID())}, arg)
}

func (s *Service) onMulticast(m message.Message) {
	h, arg := raw.Open[header](m.Body)
	n := s.ready(h.Array, h.Number, m)
	if n == nil {
		return
	}
	if h.From != fromParent {
		s.pe.Sched().Aside(func() { message.Send(s.pe.Port(), s.control(int(h.From), labelAtRoot), h) })
	}
	n.multicasts++
	h.From = fromParent
	for _, child := range n.children {
		message.Send(s.pe.Port(), message.Envelope{To: child, Kind: m.Kind, Label: m.Label, Priority: m.Priority}, h, arg)
	}
	s.deliver(n, s.pe.Program().Entry(m.Label), arg, m.Priority)
	s.freeIfDone(n)
}

// deliver gives a multicast to the members whose home this is. Those elsewhere come first, so that
// they need not wait for the methods of those here.
func (s *Service) deliver(n *node, e *object.Entry, arg []byte, priority int64) {
	send := func(key uint64) {
		s.pe.SendWire(ident.Ref{ID: n.Array, Key: key}, e, arg, &object.Manner{Priority: priority})
	}
	var here []uint64
	for _, key := range n.keys {
		if n.array.Find(key) == nil {
			send(key)
		} else {
			here = append(here, key)
		}
	}
	for _, key := range here {
		s.pe.Sched().Flush()
		if ch := n.array.Find(key); ch != nil && !s.pe.Sched().Outranked(priority) {
			ch.Deliver(e, arg)
		} else {
			send(key)
		}
	}
}

// Free releases a section, after this PE's multicasts to it.
func (s *Service) Free(id ident.Section) {
	s.check(id)
	if sent := s.toRoot[id.Number]; sent != nil {
		sent.thenFree = true
	} else {
		message.Send(s.pe.Port(), s.control(s.Root(id), labelFree), header{Section: id, From: int64(s.pe.ID())})
	}
}

func (s *Service) onAtRoot(m message.Message) {
	id := raw.Load[ident.Section](m.Body)
	sent := s.toRoot[id.Number]
	sent.n--
	if sent.n > 0 {
		return
	}
	delete(s.toRoot, id.Number)
	if sent.thenFree {
		s.Free(id)
	}
}

func (s *Service) onFree(m message.Message) {
	h := raw.Load[header](m.Body)
	n := s.ready(h.Array, h.Number, m)
	if n == nil {
		return
	}
	n.freeing = true
	n.freeAfter = n.multicasts
	if h.From == fromParent {
		n.freeAfter = h.Multicasts
	}
	s.freeIfDone(n)
}

func (s *Service) freeIfDone(n *node) {
	if !n.freeing || n.multicasts != n.freeAfter {
		return
	}
	for name := range n.reductions.Unfinished {
		s.pe.Sched().Abortf("a Section was freed during %s", name)
	}
	delete(s.nodes, n.Number)
	delete(s.ofArray[n.Array], n.Number)
	for _, child := range n.children {
		message.Send(s.pe.Port(), s.control(child, labelFree), header{n.Section, fromParent, n.multicasts})
	}
	for _, key := range n.keys {
		if n.array.HasSite(key) {
			s.pe.SendWire(ident.Ref{ID: n.Array, Key: key}, s.forget, raw.BytesOf(&n.Number), nil)
		} else {
			n.array.EditRemains(key, func(ch *object.Chare) bool { return s.dropCounts(ch, n.Number) })
		}
	}
}

func (s *Service) forgetSection(c *object.Context, arg []byte) {
	number, _ := raw.Open[uint64](arg)
	s.dropCounts(c.Chare(), number)
}

// dropCounts reports whether ch had counts, and has none left.
func (s *Service) dropCounts(ch *object.Chare, number uint64) (emptied bool) {
	all := s.counts.Of(ch)
	if all == nil {
		return false
	}
	all.drop(number)
	return len(all.one)+len(all.more) == 0
}

func (s *Service) report(r *object.Report) {
	for _, n := range mapx.Sorted(s.nodes) {
		r.AddReductions(&n.reductions)
	}
}

func (s *Service) fault() string {
	if s.early > 0 {
		return "an element contributed over a Section that it is not in, or that was freed"
	}
	return ""
}
