package object

import (
	"reflect"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/data/registry"
	"github.com/charmgo-hpc/charmgo/internal/object/directory"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/object/reduction"
	"github.com/charmgo-hpc/charmgo/internal/protocol/flight"
	"github.com/charmgo-hpc/charmgo/internal/protocol/location"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Spec describes a collection to every PE.
type Spec struct {
	ID        ident.ID
	Shape     ident.Shape // zero for a group
	BoundTo   ident.ID
	Placement ident.Placement
	TypeIndex uint16
	OnDemand  uint16 // the label of the init of elements that messages make, or noEntry
	Sparse    bool

	// The core only passes these on:
	Balanced   bool
	BalanceTag int64
}

// Collection is one PE's part of an array or a group. The body, and the single chares of each
// type, have one that stands in, with a zero Spec: it has only their type and observers.
type Collection struct {
	Spec
	pe          *PE
	typ         *Type  // nil for the body, and for what runs as it does
	called      string // in place of that
	observers   []*Observer
	passer      *Observer // the only one, if it has Pass
	countsSends bool      // one has Sent

	homes    directory.Homes
	elements directory.Table[Chare]
	live     []*Chare // every element here, in no order
	sites    *sites   // shared with the arrays that it is bound to
	rank     int      // orders it among those
	unbuilt  *firstInit
	leader   *Collection // the one that it is bound to, until that is known to be built

	root       int // the PE that numbers its broadcasts and finishes its reductions, as far as this one knows
	crew       crewing
	broadcasts broadcasts
	reductions reduction.Node
	retirement *reduction.Retirement // the newest, or nil
	admissions admissions
	group      group

	// For its end:
	ending       *ending // nil until this PE hears of Destroy
	abandonment  abandonment
	flights      flight.Count
	hinted       []uint64 // the keys of the first mostHinted hints
	keepsAtSites bool     // it has had parked messages or remains here
}

// firstInit is what makes a collection's first elements.
type firstInit struct {
	entry *Entry
	arg   []byte
	token sched.Token
}

// standIn returns a collection for the single chares of a type, or with nil for the body.
func (pe *PE) standIn(typ *Type) *Collection {
	c := &Collection{pe: pe, typ: typ}
	pe.hooks.tellCollection(c)
	return c
}

// Type returns that of the chares, or nil for the body.
func (c *Collection) Type() *Type { return c.typ }

// Size returns the number of indices.
func (c *Collection) Size() uint64 { return c.homes.Size() }

// Root returns the PE that numbers the broadcasts and finishes the reductions. That follows an
// array's elements, and other PEs hear of it later: see [Collection.AtRoot] and [Hooks.Rerooted].
func (c *Collection) Root() int { return c.pe.s.Node().OnePE(c.root) }

// Reductions returns this PE's node of the tree of reductions.
func (c *Collection) Reductions() *reduction.Node { return &c.reductions }

// Live returns the elements on this PE, in no order. It is valid until one comes or goes.
func (c *Collection) Live() []*Chare { return c.live }

// Find returns the element at key if it is on this PE, or nil.
func (c *Collection) Find(key uint64) *Chare { return c.elements.Find(key) }

// Home returns the PE that knows where the element at key is.
func (c *Collection) Home(key uint64) int {
	if key >= c.Size() {
		c.pe.s.Abortf("index %d is out of range for a group of %d %s members", int64(key), c.Size(), c.typ.Name)
	}
	return c.homes.Of(key)
}

// add puts an element on this PE.
func (c *Collection) add(ch *Chare) {
	ch.enrol(c)
	ch.flags |= behind
	c.setElement(ch.Key, ch)
	c.pe.router.cache.Drop(ch.Ref)
	c.dropTrail(ch)
	ch.place = uint32(len(c.live))
	c.live = append(c.live, ch)
	if len(c.live) == 1 {
		c.tellOccupied()
		c.checkCrew()
	}
	c.crew.leftFor = noPE
	c.sites.stir(ch.Key, location.Unknown)
	if ch.IsGuest() {
		c.admissions.here = append(c.admissions.here, ch)
	} else {
		c.reductions.Members++
		c.catchUp(ch)
	}
}

// unlist makes an element's index free on this PE, so that no message finds it.
func (c *Collection) unlist(ch *Chare) {
	c.setElement(ch.Key, nil)
	c.sites.stir(ch.Key, location.Unknown)
	c.pe.router.cache.Drop(ch.Ref)
}

// drop takes an unlisted element out of this PE's broadcasts and reductions.
func (c *Collection) drop(ch *Chare) {
	last := len(c.live) - 1
	c.live[last].place = ch.place
	c.live[ch.place] = c.live[last]
	c.live[last] = nil
	c.live = c.live[:last]
	if int(ch.place) < c.broadcasts.swept {
		c.broadcasts.sweepAgain = true // the last one has taken a place that the sweep is past
	}
	ch.flags |= gone
	if !ch.IsGuest() {
		c.reductions.Members--
	}
	c.tidyGuests()
	c.reductions.MembersChanged()
	c.checkCrew()
	if c.ending != nil {
		c.answerSoon()
	}
}

// TypeOf returns the number of a chare type.
func (c *Context) TypeOf(t reflect.Type) uint16 {
	typ := c.Check().program.byType[t]
	if typ == nil {
		c.s.Abortf("%s has no entries; register its init before Main, with\n\tchare.Entry((*%[1]s).Init)", registry.TypeName(t))
	}
	return typ.index
}

// Local returns the state of a chare if it is on this PE and its init has run, or else zero.
func (c *Context) Local(r ident.Ref) raw.Pointer {
	pe := c.Check()
	if coll := pe.Collection(r.ID); coll != nil {
		if r.ID.Class() == ident.ClassNodeGroup && r.Key == uint64(c.s.Node().Config().Rank) {
			return c.LocalMember(r.ID)
		}
		coll.Build()
	}
	ch := pe.findHere(r)
	if ch == nil || ch.flags&unborn != 0 && ch != c.chare {
		return raw.Pointer{}
	}
	return ch.state
}

// collections is the arrays and groups that a PE knows, and what waits for news of others.
type collections struct {
	byID    map[ident.ID]*Collection
	recent  [16]*Collection // a cache of byID
	awaited map[ident.ID][]func(ended bool)

	serials    map[int]*directory.Serials // of the creators whose keeper this is
	someEnded  bool                       // one has been forgotten here, or may have been before a restart
	pausedEnds map[ident.ID]*Collection   // those whose next wave waits for a PE to be stirred

	unmarked unmarkedLogs

	// An insert for each element that has one waiting for it to end. Each wave of quiescence looks here.
	parkedInserts map[ident.Ref]message.Message

	groupCalls message.RollCalls // has every PE got a new group?
	epochCalls message.RollCalls // how many guests has each inserted?
	endCalls   message.RollCalls // is anything of a destroyed one on its way?
}

func (all *collections) recentSlot(id ident.ID) **Collection {
	return &all.recent[(id.Serial()+uint64(id.Creator()))%uint64(len(all.recent))]
}

// Collection returns an array or a group, or nil if news of it has not come or it has been destroyed.
func (pe *PE) Collection(id ident.ID) *Collection {
	all := &pe.collections
	recent := all.recentSlot(id)
	if c := *recent; c != nil && c.ID == id {
		return c
	}
	c := all.byID[id]
	if c != nil {
		*recent = c
	}
	return c
}

// Collections yields the arrays and groups, in the order of their IDs.
func (pe *PE) Collections(yield func(*Collection) bool) {
	for _, c := range mapx.Sorted(pe.collections.byID) {
		if !yield(c) {
			return
		}
	}
}
