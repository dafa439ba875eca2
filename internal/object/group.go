package object

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// Group.Local cannot wait, so a group must reach a PE before any message that
// could carry its handle. Until every PE has a new group, each PE that has it
// names it at the head of its messages, and their receiver holds them until it
// has the group too.

func init() {
	handlers[kindAfter] = (*PE).onAfter
	handlers[kindShared] = func(pe *PE, _ uint16, body []byte) {
		id := ID(sched.Word(body, 0))
		if pe.nowKnown(id | memberOf); pe.collection(id) != nil {
			pe.collection(id).wakeAskers()
		}
	}
	handlers[kindSettled] = func(pe *PE, _ uint16, body []byte) {
		id, _ := open[ID](body)
		pe.setUnsettled(slices.DeleteFunc(pe.unsettled, func(other ID) bool { return other == id }))
	}
	rollCalled[groupKnown] = func(pe *PE, call rollCall, _ uint64) {
		send(pe, envelope{to: everyPE, kind: kindSettled}, call.ID)
	}
}

// NewGroup makes a group with a member on each PE, or in each process.
func (c *Context) NewGroup(inEachProcess bool, init *Entry, arg []byte) ID {
	if inEachProcess {
		return c.Check().create(classNodeGroup, Spec{Placement: perNode}, init, arg)
	}
	return c.Check().create(classGroup, Spec{Placement: Blocks}, init, arg)
}

func (c *collection) installGroup() {
	pe := c.pe
	if c.size = uint64(pe.pes); c.ID.class() == classNodeGroup {
		c.size, c.shared = uint64(pe.s.Node().Config().Nodes), pe.process.nodeGroups.get(c.ID)
	}
	if c.unbuilt != nil && pe.pes > 1 {
		pe.setUnsettled(append(pe.unsettled, c.ID))
		pe.answer(rollCall{groupKnown, c.ID, 0, int64(c.ID.creator())}, 0)
	}
}

func (pe *PE) setUnsettled(groups []ID) {
	pe.unsettled, pe.quick = groups, len(groups) == 0 && pe.s.Plain()
	if pe.current != nil {
		pe.current.quick, pe.plain.quick = false, false // the second may be running the first
	}
}

func (pe *PE) reserveAfterGroups(to envelope, n int) []byte {
	words := 2 + len(pe.unsettled)
	b := pe.reserve(to.to, kindAfter, to.label, words*wordBytes+n, to.priority)
	sched.PutWord(b, 0, uint64(to.kind))
	sched.PutWord(b, 1, uint64(len(pe.unsettled)))
	for i, id := range pe.unsettled {
		sched.PutWord(b, 2+i, uint64(id))
	}
	return b[words*wordBytes:]
}

func (pe *PE) onAfter(label uint16, body []byte) {
	k, groups := kind(sched.Word(body, 0)), int(sched.Word(body, 1))
	for i := range groups {
		if id := ID(sched.Word(body, 2+i)); pe.collection(id) == nil {
			pe.retryWhenKnown(id, kindAfter, label, body)
			return
		}
	}
	handlers[k](pe, label, body[(2+groups)*wordBytes:])
}

// nodeGroup is a node group's member, as all PEs of its process see it. It
// lives on one of them, so its methods never overlap.
type nodeGroup struct {
	state          unsafe.Pointer // set before started
	started, ready atomic.Bool    // its init has run to its first wait, and to its end
}

type nodeGroupTable struct{ byID sync.Map }

func (t *nodeGroupTable) get(id ID) *nodeGroup {
	g, _ := t.byID.LoadOrStore(id, new(nodeGroup))
	return g.(*nodeGroup)
}

// mayKnowNodeGroup reports whether this PE holds the member, or the one that
// does has made it.
func (pe *PE) mayKnowNodeGroup(id ID) bool {
	ppn := pe.s.Node().Config().PPN
	return pe.id%ppn == id.creator()%ppn || pe.process.nodeGroups.get(id).started.Load()
}

// shareNodeGroup tells the other PEs of the process that the member exists.
func (c *collection) shareNodeGroup(ch *Chare) {
	c.shared.state = ch.state
	c.shared.started.Store(true)
	c.tellSiblings()
}

func (c *collection) tellSiblings() {
	for _, other := range c.pe.process.pes {
		if other != c.pe { // not by send: they may need this before any unsettled group
			c.pe.s.SendWords(other.id, sched.Head(kindShared, 0), uint64(c.ID))
		}
	}
}

// memberReady is called when the init of a group's member returns.
func (c *collection) memberReady() {
	if c.wakeAskers(); c.shared != nil {
		if c.shared.ready.Store(true); c.shared.started.Load() {
			c.tellSiblings()
		}
	}
}

func (c *collection) wakeAskers() {
	for _, asker := range c.askers {
		c.pe.s.Defer((*resumption)(asker))
	}
	c.askers = nil
}

// memberOf turns a node group's ID into one that stands for its member here.
const memberOf ID = 1 << idBits

// LocalMember returns the state of a group's member on this PE or process.
func (c *Context) LocalMember(id ID) unsafe.Pointer {
	pe := c.Check()
	g := pe.collection(id)
	if g == nil {
		if id == 0 {
			pe.s.Abort(errZero("Group"))
		}
		pe.s.Abortf("this Group has not reached the PE: its handle came through shared memory, not in a message")
	}
	g.build()
	for {
		switch {
		case c.chare.coll == g:
			return c.chare.state
		case g.shared != nil && g.shared.ready.Load() && g.shared.started.Load():
			return g.shared.state
		case g.shared == nil && g.live[0].flags&unborn == 0:
			return g.live[0].state
		}
		if c.thread == nil {
			pe.s.Abortf("Local cannot wait here for the threaded init of %s; hand out the group only after its members have told you that they are ready, with Arrive", g.typ.Name)
		}
		c.mayWait("Group.Local")
		g.askers = append(g.askers, c)
		c.wait("the init of " + g.typ.Name)
	}
}
