package object

import (
	"bytes"
	"reflect"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/protocol/reduce"
)

func init() { handlers[kindCreate] = (*PE).onCreate }

// Spec describes a collection to every PE.
type Spec struct {
	ID        ID
	Shape     Shape // zero for a group
	BoundTo   ID
	Placement Placement
	Type      uint16
	Sparse    bool
	Balanced  bool
}

// collection is one PE's part of an array or a group.
type collection struct {
	Spec
	first uint64   // the key of dense[0]
	dense []*Chare // a run of keys whose home this is
	other map[uint64]*Chare
	live  []*Chare // every element here, in no order

	pe                     *PE
	typ                    *Type
	size                   uint64
	shortBlock, longBlocks uint64 // size, divided by the PEs, and the remainder
	extents                []int
	root                   int
	family                 *family
	unbuilt                *heldMessage // the init to run, until the first elements are made
	shared                 *nodeGroup
	askers                 []*Context // wait in Local for the member's init
	ghost                  *Chare     // see mergeGhost

	members int // the live elements that are not guests
	casts   casts
	circle  circle
	inserts inserts
}

func (id ID) recent() int { return int(id^id>>creatorShift) & 15 }

// collection returns nil if news of id has not come.
func (pe *PE) collection(id ID) *collection {
	recent := &pe.recent[id.recent()]
	if c := *recent; c != nil && c.ID == id {
		return c
	}
	c := pe.collections[id]
	if c != nil {
		*recent = c
	}
	return c
}

// metered reports whether the balancer counts the elements' messages.
func (c *collection) metered() bool { return c.family != nil && c.family.balanced }

func (c *collection) find(key uint64) *Chare {
	if i := key - c.first; i < uint64(len(c.dense)) {
		return c.dense[i]
	}
	if len(c.other) == 0 {
		return nil
	}
	return c.other[key]
}

// set makes ch, which may be nil, the element at key.
func (c *collection) set(key uint64, ch *Chare) {
	switch i := key - c.first; {
	case i < uint64(len(c.dense)):
		c.dense[i] = ch
	case ch == nil:
		delete(c.other, key)
	default:
		put(&c.other, key, ch)
	}
}

func (c *collection) add(ch *Chare) {
	c.set(ch.Key, ch)
	c.pe.shortcuts.drop(ch.Ref)
	ch.place, c.live = uint32(len(c.live)), append(c.live, ch)
	if ch.guest() == nil {
		c.members++
	}
}

// drop takes ch, which set has removed, out of the broadcasts and reductions.
func (c *collection) drop(ch *Chare) {
	last := len(c.live) - 1
	c.live[ch.place], c.live[last].place = c.live[last], ch.place
	c.live[last] = nil
	c.live = c.live[:last]
	if int(ch.place) < c.casts.swept {
		c.casts.again = true // the last one has taken a place that the sweep is past
	}
	if ch.flags |= gone; ch.guest() == nil {
		c.members--
	}
	c.circle.churn()
}

// TypeOf returns the number of a chare type.
func (c *Context) TypeOf(t reflect.Type) uint16 {
	typ := c.Check().program.byType[t]
	if typ == nil {
		c.pe.s.Abortf("%s has no entries; register its init before Main, with\n\tchare.Entry((*%[1]s).Init)", registry.TypeName(t))
	}
	return typ.index
}

// NewArray makes an array. init is nil for a sparse one.
func (c *Context) NewArray(spec Spec, init *Entry, arg []byte) ID {
	if n := int(spec.Placement - firstCustom); n >= len(c.Check().program.placements) {
		c.pe.s.Abortf("this Placement was made after the job began; call NewPlacement before Main")
	}
	return c.pe.create(classArray, spec, init, arg)
}

func (pe *PE) create(class class, spec Spec, init *Entry, arg []byte) ID {
	if pe.serial++; pe.serial > maxSerial {
		pe.s.Abortf("a PE can make at most %d arrays and groups", maxSerial)
	}
	spec.ID = makeID(class, pe.id, pe.serial)
	label := entryBody.index
	if init != nil {
		spec.Type, label = init.Type.index, init.index
	}
	send(pe, envelope{to: everyPE, kind: kindCreate, label: label}, spec, arg)
	if spec.BoundTo == 0 || pe.collection(spec.BoundTo) != nil {
		pe.install(spec, init, arg) // so that sends from here need not wait
	}
	return spec.ID
}

func (pe *PE) onCreate(label uint16, body []byte) {
	spec, arg := open[Spec](body)
	if spec.BoundTo != 0 && pe.known(spec.BoundTo, kindCreate, label, body) == nil {
		return
	}
	c := pe.collection(spec.ID)
	if c == nil {
		if spec.ID.class() == classNodeGroup && !pe.mayKnowNodeGroup(spec.ID) {
			pe.retryWhenKnown(spec.ID|memberOf, kindCreate, label, body)
			return
		}
		c = pe.install(spec, pe.program.entries[label], arg)
	}
	c.build()
	pe.nowKnown(c.ID)
}

func (pe *PE) nowKnown(id ID) {
	awaited := pe.awaited[id]
	delete(pe.awaited, id)
	for _, f := range awaited {
		f()
	}
}

// install makes a collection known on this PE. build makes its elements.
func (pe *PE) install(spec Spec, init *Entry, arg []byte) *collection {
	c := &collection{
		Spec: spec, pe: pe, typ: pe.program.types[spec.Type], extents: spec.Shape.Extents(),
		size: spec.Shape.size(), root: pe.rootOf(spec.ID), family: new(family),
	}
	if leader := pe.collection(spec.BoundTo); leader != nil {
		c.family, c.Placement = leader.family, leader.Placement
	}
	c.family.members = append(c.family.members, c)
	if !spec.Sparse && init != nil {
		c.unbuilt = &heldMessage{Entry: init.hash, Arg: bytes.Clone(arg)}
	}
	if spec.ID.class() != classArray {
		c.installGroup()
	}
	c.shortBlock, c.longBlocks = c.size/uint64(pe.pes), c.size%uint64(pe.pes)
	if !spec.Sparse && c.Placement == Blocks {
		first, n := c.block(pe.id)
		c.first, c.dense = first, make([]*Chare, n)
	}
	c.casts.start(c)
	c.circle.startArray(c)
	put(&pe.collections, c.ID, c)
	if c.Balanced {
		c.family.balanced = true
		pe.balance(c)
	}
	return c
}

// build makes the first elements whose home this is, and runs their init.
func (c *collection) build() {
	pe := c.pe
	if c.BoundTo != 0 {
		pe.collection(c.BoundTo).build()
	}
	m := c.unbuilt
	if m == nil {
		return
	}
	c.unbuilt = nil
	init, start := pe.program.byHash[m.Entry], standing{pe.origin, pe.origin, reduce.Units(1)}
	// All are counted before any runs, so that a reduction waits for them all.
	c.live = append(make([]*Chare, 0, len(c.dense)+len(c.live)), c.live...)
	var fresh []*Chare
	for key := range c.homeKeys() {
		if rec := c.family.records[key]; rec != nil && rec.Alive() { // what it is bound to has moved
			c.sendInsert(key, init, birth{standing: start, Original: true}, nil, m.Arg, 0)
			continue
		}
		ch := &Chare{Ref: Ref{c.ID, key}, coll: c, standing: start, flags: unborn | behind}
		c.add(ch)
		c.family.joined(ch, location.Version{})
		fresh = append(fresh, ch)
	}
	for _, ch := range fresh {
		pe.initialize(ch, init, m.Arg)
		if c.ID.class() == classNodeGroup {
			c.shareNodeGroup(ch)
		}
		pe.settleSoon(ch)
	}
}

// settleSoon is settle, put off if a method is running.
func (pe *PE) settleSoon(ch *Chare) {
	if pe.current == nil {
		pe.settle(ch)
	} else {
		pe.s.Defer((*settling)(ch))
	}
}

type settling Chare

func (s *settling) Run() { s.coll.pe.settle((*Chare)(s)) }

// Local returns the state of a chare if it is on this PE and its init has run.
func (c *Context) Local(r Ref) unsafe.Pointer {
	pe := c.Check()
	var ch *Chare
	if r.ID.class() == classSingle {
		ch = pe.findSingle(r)
	} else if coll := pe.collection(r.ID); coll != nil {
		if r.ID.class() == classNodeGroup && r.Key == uint64(pe.s.Node().Config().Rank) {
			return c.LocalMember(r.ID)
		}
		coll.build()
		ch = coll.find(r.Key)
	}
	if ch == nil || ch.flags&unborn != 0 && ch != c.chare {
		return nil
	}
	return ch.state
}
