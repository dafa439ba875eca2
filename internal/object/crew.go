package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/crew"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// A collection's crew is the PEs that have its elements. Its root is one of them, and its reductions
// climb a tree of only them, so that no other PE can hold up a collective.
//
// Every PE computes the first crew from the placement. One that gains its first element or loses its last
// tells the root, which musters the new crew on every PE. A root without elements hands over (handover.go).
// Stale news is harmless: weights make any route right, and a former root passes on what comes to it.

// crewing is one PE's part in keeping track of a collection's crew.
type crewing struct {
	review  Chore
	muster  uint64 // the number of the newest that this PE knows
	counted bool   // this PE is in the crew, once the root has all its news
	leftFor int    // where the last element here went, or noPE

	// On the root:
	pes      crew.Set
	audience *sched.Audience // of the last muster; nil for every PE
	changed  bool            // since the last muster
	serial   uint64          // see RootSerial
}

const noPE = -1

// crewChange tells the root that a PE has joined the crew, or left it.
type crewChange struct {
	ID ident.ID
	PE int64
}

// muster starts the message that tells every PE of the root and the crew, whose bits follow.
type muster struct {
	ID   ident.ID
	N    uint64
	Root int64
}

// firstCrew picks the first root, and returns the tree of the PEs that the placement gives elements.
func (c *Collection) firstCrew() crew.Tree {
	pe, draw := c.pe, mix.Bits(uint64(c.ID))
	var pes crew.Set
	c.root = int(draw % uint64(pe.pes))
	switch even := c.Placement == ident.Blocks || c.Placement == ident.RoundRobin; {
	case pe.pes == 1:
	case c.Sparse:
		pes = crew.None(pe.pes)
	case !even || c.Size() < uint64(pe.pes):
		pes = crew.Of(pe.pes, c.Size(), c.homes.Of)
		if !pes.Has(c.root) {
			c.root = c.homes.Of(draw % c.Size())
		}
	}
	c.crew = crewing{counted: pes.Has(pe.id), leftFor: noPE}
	if c.root == pe.id {
		c.crew.pes = pes
		c.setAudience()
	}
	return c.crewTree(pes)
}

func (c *Collection) crewTree(pes crew.Set) crew.Tree {
	cfg := c.pe.s.Node().Config()
	return crew.NewTree(cfg.Tree, broadcast.Layout{Nodes: cfg.Nodes, PEsPerNode: cfg.PPN}, pes, c.root)
}

// checkCrew is called when this PE may have gained its first element, or lost its last.
func (c *Collection) checkCrew() {
	if c.crew.counted != (len(c.live) > 0) {
		c.planCrew()
	}
}

func (c *Collection) planCrew() {
	if c.pe.pes == 1 || c.ID.Class() != ident.ClassArray || c.Ending() {
		return
	}
	if c.crew.review.Do == nil {
		c.crew.review.Do = c.reviewCrew
	}
	c.pe.Plan(&c.crew.review)
}

func (c *Collection) reviewCrew() {
	if c.Ending() { // that takes every PE anyway, and needs the root to stay
		return
	}
	w, occupied := &c.crew, len(c.live) > 0
	if w.counted != occupied {
		w.counted = occupied
		c.tellCrewChange()
	}
	if !c.reductions.IsRoot() {
		return
	}
	if heir, ok := c.nextRoot(); ok {
		c.handOver(heir)
	} else if w.changed {
		c.musterCrew()
	}
}

func (c *Collection) tellCrewChange() {
	if c.reductions.IsRoot() {
		c.flipCrew(c.pe.id)
	} else {
		message.Send(&c.pe.port, urgent(c.root, labelCrewChange), crewChange{c.ID, int64(c.pe.id)})
	}
}

// urgent is control for a message that should be handled before the PE starts what may be a long method.
func urgent(to int, label uint16) message.Envelope {
	return message.Envelope{To: to, Kind: kindControl, Label: label, Priority: sched.Ahead}
}

func (c *Collection) flipCrew(pe int) {
	c.crew.pes.Flip(pe, c.pe.pes)
	c.crew.changed = true
}

func (c *Collection) onCrewChange(m message.Message) {
	c.flipCrew(int(raw.Load[crewChange](m.Body).PE))
	c.planCrew()
}

// nextRoot returns the PE that this root should hand over to, if any. It follows its last element if that
// has moved, since it may be the only one.
func (c *Collection) nextRoot() (pe int, ok bool) {
	switch {
	case len(c.live) > 0 || c.mustStayRoot():
		return 0, false
	case c.crew.leftFor != noPE:
		return c.crew.leftFor, true
	}
	return c.crew.pes.After(c.pe.id, c.pe.pes)
}

func (c *Collection) musterCrew() {
	w := &c.crew
	w.changed = false
	w.muster++
	c.setAudience()
	tellEveryPE(c, urgent(message.EveryPE, labelMuster), muster{c.ID, w.muster, int64(c.root)}, raw.Bytes(w.pes))
}

func (c *Collection) setAudience() {
	c.crew.audience = nil
	if c.crew.pes != nil && c.ID.Class() == ident.ClassArray {
		c.crew.audience = c.pe.s.Node().NewAudience(slices.Clone(c.crew.pes).Has)
	}
}

// tellEveryPE is [message.Send] for the root's multicasts, for which only the crew waits, and no Finish.
func tellEveryPE[H any](c *Collection, to message.Envelope, header H, body []byte) {
	c.pe.s.Addressing(c.crew.audience)
	c.pe.s.Aside(func() { message.Send(&c.pe.port, to, header, body) })
	c.pe.s.Addressing(nil)
}

func (c *Collection) onMuster(m message.Message) {
	h, words := raw.Open[muster](m.Body)
	if h.N <= c.crew.muster {
		return
	}
	var pes crew.Set
	if len(words) > 0 {
		pes = raw.Elements[uint64](words)
	}
	c.crew.muster = h.N
	c.crew.leftFor = noPE
	c.root = int(h.Root)
	tree := c.crewTree(pes)
	c.reductions.SetParent(tree.Parent(c.pe.id))
}
