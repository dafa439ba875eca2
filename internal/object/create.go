package object

import (
	"bytes"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
)

// A collection is made in two steps on each PE. install makes it known, and Build makes its
// first elements. The PE that creates it installs it at once, and builds it when its own
// message comes, or when something needs an element before then.

// NewArray makes an array. init is nil for a sparse one.
func (c *Context) NewArray(spec Spec, init *Entry, arg []byte) ident.ID {
	pe := c.Check()
	if int(spec.Placement-ident.FirstCustom) >= len(pe.program.placements) {
		c.s.Abortf("this Placement was made after the job began; call NewPlacement before Main")
	}
	if spec.BoundTo != 0 {
		from, use := c.chare.ID, Use{What: "BoundTo"}
		pe.WithCollection(spec.BoundTo, use, nil, func(leader *Collection, _ []byte) {
			leader.checkOpenTo(from, use)
			leader.flights.Sent(pe.pes) // every PE needs it to install the new one
		})
	}
	return pe.create(ident.ClassArray, spec, init, arg)
}

func (pe *PE) create(class ident.Class, spec Spec, init *Entry, arg []byte) ident.ID {
	spec.ID = pe.newID(class)
	envelope := message.Envelope{To: message.EveryPE, Kind: kindCreate, Label: noEntry}
	if init != nil {
		spec.TypeIndex = init.Type.index
		envelope.Label = init.label
	}
	message.Send(&pe.port, envelope, spec, arg)
	if spec.BoundTo == 0 || pe.Collection(spec.BoundTo) != nil {
		pe.install(spec, init, arg).flights.Sent(1) // or its own message might install it again, after its end
	}
	return spec.ID
}

func (pe *PE) onCreate(m message.Message) {
	spec, arg := raw.Open[Spec](m.Body)
	if spec.BoundTo != 0 {
		leader := pe.Known(spec.BoundTo, m)
		if leader == nil {
			return
		}
		leader.flights.Arrived()
	}
	c := pe.Collection(spec.ID)
	if c == nil {
		if spec.ID.Class() == ident.ClassNodeGroup && !pe.mayKnowNodeGroup(spec.ID) {
			pe.requeueWhenKnown(memberOf(spec.ID), m)
			return
		}
		c = pe.install(spec, pe.program.entries[m.Label], arg)
	} else {
		c.flights.Arrived()
	}
	c.Build()
	pe.nowKnown(c.ID)
}

// install makes a collection known on this PE. Without an init it starts empty.
func (pe *PE) install(spec Spec, init *Entry, arg []byte) *Collection {
	c := &Collection{Spec: spec, pe: pe, typ: pe.program.types[spec.TypeIndex]}
	if leader := pe.Collection(spec.BoundTo); leader != nil {
		c.sites, c.leader = leader.sites, leader
		c.Placement = leader.Placement
	} else {
		c.sites = &sites{pe: pe}
	}
	c.sites.bind(c)
	c.homes = c.newHomes()
	if !c.Sparse && c.Placement == ident.Blocks {
		c.elements = directory.NewTable[Chare](c.homes.Block(pe.id))
	}
	if !c.Sparse && init != nil {
		c.unbuilt = &firstInit{init, bytes.Clone(arg), pe.s.NewToken()}
	}
	if c.ID.Class() != ident.ClassArray {
		c.installGroup()
	}
	c.broadcasts.startAt(pe.origin)
	c.startReductions()
	mapx.Put(&pe.collections.byID, c.ID, c)
	pe.hooks.tellCollection(c)
	return c
}

func (c *Collection) newHomes() directory.Homes {
	pe, cfg := c.pe, c.pe.s.Node().Config()
	layout := directory.Layout{Placement: c.Placement, Size: c.Shape.Size(), PEs: pe.pes, PPN: cfg.PPN, Creator: c.ID.Creator()}
	switch {
	case c.ID.Class() == ident.ClassGroup:
		layout.Size = uint64(pe.pes)
	case c.ID.Class() == ident.ClassNodeGroup:
		layout.Size = uint64(cfg.Nodes)
	case c.Placement >= ident.FirstCustom:
		place, extents := pe.program.placements[c.Placement-ident.FirstCustom], c.Shape.Extents()
		layout.Custom = func(key uint64) int {
			r := ident.Ref{ID: c.ID, Key: key}
			home := place(c.Shape.Index(r), extents, pe.pes)
			if home < 0 || home >= pe.pes {
				pe.s.Abortf("the placement of %s gave PE %d, which is out of range: the job has PEs 0 to %d", c.Name(r), home, pe.pes-1)
			}
			return home
		}
	}
	return directory.NewHomes(layout)
}

// Build makes the first elements whose home this is, and runs their init.
func (c *Collection) Build() {
	pe := c.pe
	if c.leader != nil {
		c.leader.Build()
		c.leader = nil
	}
	init := c.unbuilt
	if init == nil {
		return
	}
	c.unbuilt = nil
	if seat := c.group.seat; seat != nil {
		pe.s.Within(init.token, func() { seat.build(init) })
		return
	}
	outer := pe.s.Swap(init.token)
	// All are added before any runs, so that a reduction waits for them all.
	c.live = append(make([]*Chare, 0, c.homes.Count(pe.id)+len(c.live)), c.live...)
	var fresh []*Chare
	for key := range c.homes.Keys(c.pe.id) {
		if c.sites.isAway(key) || c.sites.isSealed(key) { // what it is bound to has moved, or is about to
			c.sendInsert(key, init.entry, birth{Membership: pe.firstMembership(), Original: true}, nil, init.arg, 0)
			continue
		}
		ch := &Chare{Ref: ident.Ref{ID: c.ID, Key: key}, membership: pe.firstMembership(), flags: unborn}
		c.add(ch)
		c.sites.join(ch, location.Version{})
		fresh = append(fresh, ch)
	}
	c.checkCrew()
	for _, ch := range fresh {
		ch.initialize(init.entry, init.arg)
		if c.ID.Class() == ident.ClassNodeGroup {
			c.shareMember(ch)
		}
		ch.followUpSoon()
	}
	pe.s.Resume(outer)
}
