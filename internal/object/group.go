package object

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/raw"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// group is what a collection needs only if it is a group or a node group.
type group struct {
	shared       *sharedMember // nil except in a node group
	seat         *seat         // nil except in a node group that several PEs share
	root         *sharedRoot   // nil unless the collection is one
	awaitingInit []*Context    // wait in Local for the member's init
}

// NewGroup makes a group with a member on each PE, or in each process.
func (c *Context) NewGroup(inEachProcess bool, init *Entry, arg []byte) ident.ID {
	if inEachProcess {
		return c.Check().create(ident.ClassNodeGroup, Spec{Placement: ident.PerNode}, init, arg)
	}
	return c.Check().create(ident.ClassGroup, Spec{Placement: ident.Blocks}, init, arg)
}

// installGroup also has this PE's messages wait for the group, until a roll call finds that every
// PE has it. Package message says why.
func (c *Collection) installGroup() {
	pe := c.pe
	if c.ID.Class() == ident.ClassNodeGroup {
		c.group.shared = pe.process.nodeGroups.member(c.ID)
	}
	if pe.Shares(c.ID) {
		c.addSeat()
	}
	if len(pe.process.pes) > 1 {
		pe.noteGroup(c.ID)
	}
	if c.unbuilt != nil && pe.pes > 1 {
		pe.port.AddNewGroup(c.ID)
		pe.collections.groupCalls.Answer(message.RollCall{ID: c.ID, Root: int64(c.ID.Creator())}, 0)
	}
}

func (pe *PE) announceGroupEverywhere(call message.RollCall, _ uint64) {
	message.Send(&pe.port, control(message.EveryPE, labelGroupEverywhere), call.ID)
}

func (pe *PE) onGroupEverywhere(m message.Message) {
	pe.port.RemoveNewGroup(raw.Load[ident.ID](m.Body))
}

// hasGroup is [PE.Known] for the port. It builds nothing, since the message may not be about the group.
func (pe *PE) hasGroup(id ident.ID, m message.Message) bool {
	if pe.Collection(id) != nil {
		return true
	}
	if pe.sharing.takingIn {
		pe.keepUntilAnyKnows(id, m, func(kept message.Message) {
			message.StopAwaiting(id, kept)
			pe.port.PassOn(pe.anyPEHere(), kept)
		})
		return false
	}
	kept := pe.port.Keep(m)
	pe.WhenSettled(id, func(ended bool) {
		if ended {
			message.StopAwaiting(id, kept)
		}
		pe.port.Requeue(kept)
	})
	return false
}

// memberOf returns an ID that stands for this process's member of a node group, in [PE.WhenKnown].
func memberOf(id ident.ID) ident.ID { return id | 1<<ident.IDBits }

// mayKnowNodeGroup reports whether this PE is to make the member, or another has made it.
func (pe *PE) mayKnowNodeGroup(id ident.ID) bool {
	m := pe.process.nodeGroups.member(id)
	return m.started.Load() || m.claimInit(pe)
}

// shareMember lets the other PEs of the process see a node group's member.
func (c *Collection) shareMember(ch *Chare) {
	c.group.shared.state = ch.state
	c.group.shared.started.Store(true)
	c.tellSiblings()
}

// tellSiblings says that the member has started, is ready or has ended. It goes around the port, since
// the other PEs may need this to get a new group.
func (c *Collection) tellSiblings() {
	for _, other := range c.pe.process.pes {
		if other != c.pe {
			c.pe.s.SendWords(other.id, sched.Head(kindControl, labelMemberMade), uint64(c.ID))
		}
	}
}

func (pe *PE) onMemberMade(m message.Message) {
	id := ident.ID(sched.Word(m.Body, 0))
	pe.nowKnown(memberOf(id))
	if c := pe.Collection(id); c != nil {
		c.wakeAwaitingInit()
		if c.Ending() {
			c.answerSoon()
		}
	}
}

// memberReady is called when the init of a group's member returns.
func (c *Collection) memberReady() {
	c.wakeAwaitingInit()
	if shared := c.group.shared; shared != nil {
		shared.ready.Store(true)
		if shared.started.Load() {
			c.tellSiblings()
		}
	}
}

func (c *Collection) wakeAwaitingInit() {
	for _, waiter := range c.group.awaitingInit {
		c.pe.s.Defer(waiter.Waker())
	}
	c.group.awaitingInit = nil
}

// sharesMember reports whether c is a node group that is shared, and the process's member has yet to end.
func (c *Collection) sharesMember() bool { return c.group.seat != nil && !c.group.seat.ended.Load() }

func (c *Collection) memberHasEnded() bool {
	if c.group.seat != nil {
		return !c.sharesMember()
	}
	return c.endIsLogged() && len(c.live) == 0
}

func (c *Collection) dropNodeGroup() {
	if s := c.group.seat; s != nil && s.chare.extra != nil { // it may have a Binding part
		s.chare.flags |= lastOfIndex
		s.chare.endParts()
	}
	g := &c.pe.process.nodeGroups
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.members, c.ID)
	g.offered = slices.DeleteFunc(g.offered, (*sharedMember).withdrawIfServed)
}

// awaitStart returns when no other PE is in the init of a node group. Only the group's creator can
// have its handle before then, and would have run the init itself had it come first.
func (c *Collection) awaitStart(caller *Context) {
	s := c.group.seat
	if s == nil || s.started.Load() || s.chare.flags&vacant == 0 {
		return
	}
	for polls := 0; !s.started.Load(); polls++ {
		if caller.s.Node().Ended() {
			caller.s.Exit(1) // the result is decided already
		}
		caller.s.Linger(polls)
	}
}

// LocalMember returns the state of a group's member on this PE or process.
func (c *Context) LocalMember(id ident.ID) raw.Pointer {
	g := c.Check().Collection(id)
	switch {
	case id == 0:
		c.s.Abort(ident.ErrZero("Group"))
	case g == nil:
		c.s.Abortf("this Group has been destroyed, or has not reached the PE: its handle came through shared memory, not in a message")
	}
	g.Build()
	g.awaitStart(c)
	for {
		switch shared := g.group.shared; {
		case c.chare.coll == g:
			return c.chare.state
		case g.memberHasEnded():
			c.pe.refuseLate(id, Use{What: "Local"})
		case shared != nil && shared.ready.Load() && shared.started.Load():
			return shared.state
		case shared == nil && g.live[0].flags&unborn == 0:
			return g.live[0].state
		case !c.IsThreaded():
			c.s.Abortf("Local cannot wait here for the threaded init of %s; hand out the group only after its members have told you that they are ready, with Arrive", g.typ.Name)
		}
		c.MayWait("Group.Local")
		g.group.awaitingInit = append(g.group.awaitingInit, c)
		c.Wait("the init of " + g.typ.Name)
	}
}
