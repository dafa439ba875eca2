package object

import (
	"bytes"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/data/reducer"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

// Section names a fixed set of an array's indices. Its root is the PE that made
// it, and its tree spans the homes of those indices.
type Section struct {
	Array  ID
	Number uint64 // the PE that made it, above a serial number
}

const sectionShift = 43

func (pe *PE) sectionRoot(number uint64) int { return int(number>>sectionShift) % pe.pes }

type sections struct {
	byNumber map[uint64]*section
	serial   uint64
	sending  map[uint64]*sending
}

// sending is a PE's multicasts that have not reached the root. Free waits for
// them.
type sending struct {
	n    int
	free bool
}

// section is one node of a section's tree.
type section struct {
	Section
	keys, ranks []uint64 // of the members whose home this is; sorted by key
	all         []uint64 // on the root: every member, in the section's order
	children    []int
	circle      circle
	early       []func() // until the node is set up
	multicasts  uint64   // passed on so far
	freeAfter   uint64   // multicasts, plus one; 0 until Free
}

// sectionHeader starts the messages of a section.
type sectionHeader struct {
	Section
	From int64  // the sender, or fromParent
	N    uint64 // of a kindFreeSection: the multicasts that came before it
}

const fromParent = -1

// The labels of kindFreeSection.
const (
	freeNow uint16 = iota
	multicastArrived
)

// share starts a kindSectionShare. The reducer's spec and the value follow.
type share struct {
	Round round
	To    Callback
	Op    uint64
	Spec  int64
}

var entryForget = builtin("the end of a section")

func forget(counts []count, number []byte) []count {
	n, _ := open[uint64](number)
	return slices.DeleteFunc(counts, func(c count) bool { return c.Stream.Section == n })
}

func init() {
	entryForget.runs(func(c *Context, arg []byte) {
		if x := c.chare.extra; x != nil {
			x.Counts = forget(x.Counts, arg)
		}
	})
	handlers[kindSection] = func(pe *PE, _ uint16, body []byte) {
		h, rest := open[sectionHeader](body)
		if c := pe.known(h.Array, kindSection, 0, body); c != nil {
			c.plant(h.Section, int(h.From), unpack[[]branch](pe, rest))
		}
	}
	handlers[kindMulticast] = (*PE).onMulticast
	handlers[kindSectionShare] = (*PE).onShare
	handlers[kindFreeSection] = (*PE).onFreeSection
}

// NewSection makes a section of the given keys, which must differ.
func (c *Context) NewSection(array ID, keys []uint64) Section {
	pe := c.Check()
	if array == 0 {
		pe.s.Abort(errZero("Array"))
	}
	pe.sections.serial++
	s := Section{array, uint64(pe.id)<<sectionShift | pe.sections.serial}
	put(&pe.sections.byNumber, s.Number, new(section))
	pe.withCollection(array, nil, func(coll *collection, _ []byte) { coll.rootSection(s, keys) })
	return s
}

func (pe *PE) section(number uint64) *section {
	if pe.sections.byNumber[number] == nil {
		put(&pe.sections.byNumber, number, new(section))
	}
	return pe.sections.byNumber[number]
}

// knownSection is like known, for this PE's node of a section.
func (pe *PE) knownSection(number uint64, k kind, label uint16, body []byte) *section {
	if pe.sections.byNumber[number] == nil && pe.sectionRoot(number) == pe.id {
		pe.s.Abortf("a Section was used after Free")
	}
	s := pe.section(number)
	if s.Number != 0 {
		return s
	}
	again, kept := envelope{pe.id, k, label, pe.s.Priority()}, bytes.Clone(body)
	s.early = append(s.early, func() { send(pe, again, struct{}{}, kept) })
	return nil
}

// multicast sends arg to each member of a section.
func (pe *PE) multicast(s Section, e *Entry, arg []byte, priority int64) {
	if s.Number == 0 {
		pe.s.Abort(errZero("Section"))
	}
	if pe.sections.sending[s.Number] == nil {
		put(&pe.sections.sending, s.Number, new(sending))
	}
	pe.sections.sending[s.Number].n++
	send(pe, envelope{pe.sectionRoot(s.Number), kindMulticast, e.index, priority}, sectionHeader{Section: s, From: int64(pe.id)}, arg)
}

func (pe *PE) onMulticast(label uint16, body []byte) {
	h, arg := open[sectionHeader](body)
	s := pe.knownSection(h.Number, kindMulticast, label, body)
	if s == nil {
		return
	}
	if h.From != fromParent {
		send(pe, envelope{to: int(h.From), kind: kindFreeSection, label: multicastArrived}, h)
	}
	s.multicasts++
	h.From = fromParent
	priority, e, c := pe.s.Priority(), pe.program.entries[label], s.circle.coll
	for _, child := range s.children {
		send(pe, envelope{child, kindMulticast, label, priority}, h, arg)
	}
	for _, key := range s.keys { // those elsewhere first, so that they need not wait
		if c.find(key) == nil {
			pe.sendWire(Ref{c.ID, key}, e, arg, Ref{}, priority)
		}
	}
	here := slices.DeleteFunc(slices.Clone(s.keys), func(key uint64) bool { return c.find(key) == nil })
	for _, key := range here {
		pe.s.Flush()
		if ch := c.find(key); ch != nil {
			pe.deliver(ch, e, arg, Ref{})
		} else {
			pe.sendWire(Ref{c.ID, key}, e, arg, Ref{}, priority)
		}
	}
	pe.freeIfDone(s)
}

func (pe *PE) contributeToSection(ch *Chare, part *Contribution, value []byte, waiter *Context) {
	if part.Section.Array != ch.ID {
		pe.s.Abortf("the Section given to Over is of another array")
	}
	r := ch.nextRound(stream{part.Section.Number, part.Tag})
	r.Member = ch.Key
	pe.expectResult(r, waiter)
	home := ch.coll.home(ch.Key)
	if s := pe.sections.byNumber[r.Stream.Section]; home == pe.id && s != nil && s.Number != 0 {
		s.add(r, part.Op, part.To, value)
		return
	}
	spec := part.Op.Spec()
	send(pe, envelope{to: home, kind: kindSectionShare}, share{r, part.To, part.Op.ID(), int64(len(spec))}, spec, value)
}

func (pe *PE) onShare(_ uint16, body []byte) {
	h, rest := open[share](body)
	if s := pe.knownSection(h.Round.Stream.Section, kindSectionShare, 0, body); s != nil {
		spec, value := cutPart(rest, int(h.Spec))
		s.add(h.Round, pe.reducer(h.Op, spec), h.To, value)
	}
}

// add takes the contribution of r.Member, at its home.
func (s *section) add(r round, op *reducer.Op, to Callback, value []byte) {
	i, ok := slices.BinarySearch(s.keys, r.Member)
	if c := s.circle.coll; !ok {
		c.pe.s.Abortf("%s contributed over a Section that it is not in", c.name(r.Member))
	}
	r.Member = 0
	s.circle.add(r, op, to, s.ranks[i], reduce.Units(1), value)
}

// FreeSection releases a section, after this PE's multicasts to it.
func (c *Context) FreeSection(s Section) {
	pe := c.Check()
	if s.Number == 0 {
		pe.s.Abort(errZero("Section"))
	}
	if out := pe.sections.sending[s.Number]; out != nil {
		out.free = true
	} else {
		pe.sendFree(s)
	}
}

func (pe *PE) sendFree(s Section) {
	send(pe, envelope{to: pe.sectionRoot(s.Number), kind: kindFreeSection}, sectionHeader{Section: s, From: int64(pe.id)})
}

func (pe *PE) onFreeSection(label uint16, body []byte) {
	h, _ := open[sectionHeader](body)
	if label == multicastArrived {
		out := pe.sections.sending[h.Number]
		if out.n--; out.n == 0 {
			if delete(pe.sections.sending, h.Number); out.free {
				pe.sendFree(h.Section)
			}
		}
		return
	}
	if s := pe.knownSection(h.Number, kindFreeSection, label, body); s != nil {
		if h.From != fromParent {
			h.N = s.multicasts
		}
		s.freeAfter = h.N + 1
		pe.freeIfDone(s)
	}
}

func (pe *PE) freeIfDone(s *section) {
	if s.freeAfter != s.multicasts+1 {
		return
	}
	c := s.circle.coll
	if open := s.circle.open.sorted(); len(open) > 0 {
		pe.s.Abortf("a Section was freed during %s", s.circle.describe(open[0].round))
	}
	delete(pe.sections.byNumber, s.Number)
	for _, child := range s.children {
		send(pe, envelope{to: child, kind: kindFreeSection}, sectionHeader{s.Section, fromParent, s.multicasts})
	}
	number := bytesOf(&s.Number)
	for _, key := range s.keys {
		if rec := c.family.records[key]; c.find(key) != nil || rec != nil && rec.Alive() {
			pe.sendWire(Ref{c.ID, key}, entryForget, number, Ref{}, 0)
		} else if site := c.family.sites[key]; site != nil {
			for i := range site.legacy {
				site.legacy[i].Counts = forget(site.legacy[i].Counts, number)
			}
			site.legacy = slices.DeleteFunc(site.legacy, legacy.empty)
			if len(site.legacy)|len(site.lodged) == 0 {
				delete(c.family.sites, key)
			}
		}
	}
}
