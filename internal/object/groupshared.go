package object

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/mapx"
	"github.com/charmgo-hpc/charmgo/internal/object/ident"
	"github.com/charmgo-hpc/charmgo/internal/object/message"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// In a process of several PEs, nothing of a node group belongs to any one of them. Its messages go
// to the process's common inbox, and this file takes them from there. groupmail.go keeps them,
// groupseat.go and groupturn.go run the member, and grouproot.go the root of the broadcasts and reductions.

// nodeGroups is what the PEs of a process share for their node groups.
type nodeGroups struct {
	mu      sync.Mutex // also for each sharedMember and seat; it is never held during a send
	members map[ident.ID]*sharedMember
	offered []*sharedMember // those that may have work, and no PE

	// A member may have the handle of any group that a PE of the process has, and Local must then
	// find that group. So a PE that lacks one does nothing for node groups until it has come.
	groups    atomic.Uint64                  // that some PE has installed
	spreading map[ident.ID]int               // how many have each of those that not all have
	early     map[ident.ID][]message.Message // from the common inbox, for a group that none has

	submitted map[ident.ID]uint64 // the members' broadcasts to each collection
}

// sharing is one PE's part in that.
type sharing struct {
	groups   uint64 // that it has installed
	takingIn bool   // it is handling the common inbox
	seats    []*seat
	open     bundle // what it has gathered from there
	openFor  *seat  // nil if that is nothing
}

// Shares reports whether a collection is a node group that several PEs take turns at.
func (pe *PE) Shares(id ident.ID) bool {
	return id.Class() == ident.ClassNodeGroup && len(pe.process.pes) > 1
}

func (pe *PE) listenForNodeGroups() {
	pe.s.Hooks.Common = pe.lookForWork
	pe.AddHooks(Hooks{Restarted: pe.shareLoadedMembers, Ended: pe.forgetSubmitted})
}

// anyPEHere returns the number of this process's common inbox.
func (pe *PE) anyPEHere() int {
	node := pe.s.Node()
	return node.AnyPEOf(node.Config().Rank)
}

// member returns this process's member of a node group, which need not have been made.
func (g *nodeGroups) member(id ident.ID) *sharedMember {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.members[id]
	if m == nil {
		m = &sharedMember{mu: &g.mu}
		mapx.Put(&g.members, id, m)
	}
	return m
}

// noteGroup counts a group or a node group that this PE has installed.
func (pe *PE) noteGroup(id ident.ID) {
	g := &pe.process.nodeGroups
	g.mu.Lock()
	pe.sharing.groups++
	if g.spreading[id] == 0 {
		g.groups.Add(1)
	}
	mapx.Put(&g.spreading, id, g.spreading[id]+1)
	if g.spreading[id] == len(pe.process.pes) {
		delete(g.spreading, id)
	}
	early := g.early[id]
	delete(g.early, id)
	g.mu.Unlock()
	for _, m := range early {
		pe.port.PassOnKept(pe.anyPEHere(), m)
	}
	if pe.s.Node().CommonWaits() {
		pe.s.Ring()
	}
}

// LacksGroups reports whether another PE of the process has a group that this one has not.
func (pe *PE) LacksGroups() bool { return pe.sharing.groups < pe.process.nodeGroups.groups.Load() }

// keepUntilAnyKnows keeps a message from the common inbox until any PE of the process has a group, since
// a long method could hold it up on this one. If the group has been destroyed, ifEnded gets the message.
func (pe *PE) keepUntilAnyKnows(id ident.ID, m message.Message, ifEnded func(kept message.Message)) {
	g, kept := &pe.process.nodeGroups, pe.port.Keep(m)
	g.mu.Lock()
	known := g.spreading[id] > 0
	if !known {
		mapx.Put(&g.early, id, append(g.early[id], kept))
	}
	g.mu.Unlock()
	if known {
		pe.port.PassOnKept(pe.anyPEHere(), kept)
		return
	}
	outer := pe.s.Swap(sched.Token{}) // a Finish waits for the message, and not for this PE
	pe.WhenSettled(id, func(ended bool) {
		if ended {
			g.mu.Lock()
			delete(g.early, id)
			g.mu.Unlock()
			pe.s.Within(kept.Token, func() { ifEnded(kept) })
		}
	})
	pe.s.Resume(outer)
}

// lookForWork takes in the common inbox, and asks for a turn at each member that has work.
func (pe *PE) lookForWork() {
	g := &pe.process.nodeGroups
	if pe.LacksGroups() {
		return
	}
	pe.sharing.takingIn = true
	pe.s.TakeInCommon()
	pe.sharing.takingIn = false
	pe.postBundle()

	seats := pe.sharing.seats[:0]
	g.mu.Lock()
	g.offered = slices.DeleteFunc(g.offered, (*sharedMember).withdrawIfServed)
	pe.s.Node().OfferWork(len(g.offered) > 0)
	for _, m := range g.offered {
		if s := m.seats[pe.lane()]; s != nil {
			seats = append(seats, s)
		}
	}
	g.mu.Unlock()
	for _, s := range seats {
		s.askForTurn()
	}
	clear(seats)
	pe.sharing.seats = seats
}

func (pe *PE) lane() int { return pe.id - pe.process.pes[0].id }

// routeToMember is [PE.route] for a node group that is shared.
func (pe *PE) routeToMember(r ident.Ref, m message.Message) {
	c := pe.Collection(r.ID) // not Known, which may run an init
	switch {
	case c == nil:
		pe.requeueWhenKnown(r.ID, m)
	case r.Key != c.group.seat.chare.Key:
		pe.port.PassOn(c.anyPEOf(r.Key), m)
	default:
		c.group.seat.post(m)
	}
}

// anyPEOf returns where the messages for a node group's member go.
func (c *Collection) anyPEOf(key uint64) int {
	return c.pe.s.Node().AnyPEOf(c.Home(key) / len(c.pe.process.pes))
}

// submitAsMember is [PE.submit] for a node group's member. Its broadcasts must keep their order
// though they leave from several PEs, so the process is their sender.
func (pe *PE) submitAsMember(id ident.ID, s submission) {
	g := &pe.process.nodeGroups
	g.mu.Lock()
	h := broadcastHeader{ID: id, N: pe.origin + g.submitted[id], Sender: int32(pe.anyPEHere())}
	mapx.Put(&g.submitted, id, g.submitted[id]+1)
	g.mu.Unlock()
	kind, label, priority := s.kind, s.label, s.priority // apart from s, so that its arg does not escape
	pe.WithCollection(id, s.use(pe), s.arg, func(c *Collection, arg []byte) {
		submission{kind: kind, label: label, arg: arg, priority: priority}.send(&pe.port, c.root, kindSubmit, h)
	})
}

// inSharedMember reports whether the running method is one of a node group that is shared.
func (pe *PE) inSharedMember() bool {
	return pe.current != nil && pe.current.chare.coll.group.seat != nil
}

func (pe *PE) forgetSubmitted(c *Collection) {
	g := &pe.process.nodeGroups
	g.mu.Lock()
	delete(g.submitted, c.ID)
	g.mu.Unlock()
}
