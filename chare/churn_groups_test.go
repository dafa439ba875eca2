package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has groups and node groups. A restart changes their sizes, and may come
// before or after a given act, so no fact depends on the size.

var (
	churnCensuses       = newChurnKind("census of the groups")
	churnNewGroups      = newChurnKind("group made in mid-run")
	churnMemberMail     = newChurnKind("message held by a member")
	churnMemberTours    = newChurnKind("method that waits in a node group")
	churnRestartHelpers = newChurnKind("collection made in Arrived")
)

func (s *churnScript) usesGroups() bool {
	return s.Uses[churnCensuses] || s.Uses[churnMemberMail] || s.Uses[churnGroupChannel] || s.Uses[churnMemberTours]
}

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnCensuses, draw: drawChurnCensus, run: (*churnCell).countMainGroup},
		churnTaskType{kind: churnNewGroups, draw: drawChurnCensus, run: (*churnCell).makeGroup},
		churnTaskType{kind: churnMemberMail, draw: drawChurnMail, run: (*churnCell).sendMail},
		churnTaskType{kind: churnMemberTours, draw: drawChurnTour, run: (*churnCell).startTour},
	)
	chare.Entry((*churnCell).CountGroup)
	chare.Entry((*churnCell).Counted)
	chare.Entry((*churnMember).Init)
	chare.Entry((*churnMember).Count)
	chare.Entry((*churnMember).Mail).When(func(m *churnMember, _ churnTask) bool { return m.closed })
	chare.Entry((*churnMember).Close)
	chare.Entry((*churnMember).Write)
	chare.Entry((*churnMember).Read).Threaded()
	chare.Entry((*churnNodeMember).Init)
	chare.Entry((*churnNodeMember).InitLate)
	chare.Entry((*churnNodeMember).Count)
	chare.Entry((*churnNodeMember).Mail).When(func(m *churnNodeMember, _ churnTask) bool { return m.closed })
	chare.Entry((*churnNodeMember).Close)
	chare.Entry((*churnNodeMember).Tour).Threaded()
	chare.Callable((*churnNodeMember).Bounce)
	chare.Entry((*churnHelper).Init)
}

// The variants of a task.
const (
	churnOfPEs = iota
	churnOfNodes
)

type churnMember struct {
	churnNotebook
	index int // plus one, to tell it from a member that has not run
}

type churnNodeMember struct {
	churnMember
	main bool // it is member 0 of the node group that the body made
}

func (m *churnMember) Init(c *ctx, _ none)  { m.index = c.Index()[0] + 1 }
func (m *churnMember) Close(c *ctx, _ none) { m.close(c) }

func (m *churnMember) Regroup(c *ctx, saved []churnMember) {
	m.Init(c, none{})
	for _, old := range saved {
		m.tallies = append(m.tallies, old.tallies...)
	}
}

func (m *churnNodeMember) InitLate(c *ctx, _ none) { m.churnMember.Init(c, none{}) }

func (m *churnNodeMember) Init(c *ctx, _ none) {
	m.InitLate(c, none{})
	m.main = c.Node() == 0
}

func (m *churnNodeMember) Regroup(c *ctx, saved []churnNodeMember) {
	m.InitLate(c, none{})
	for _, old := range saved {
		m.tallies = append(m.tallies, old.tallies...)
		m.main = m.main || old.main
	}
}

// A churnHelper is made after each restart, before the job is fully awake.
type churnHelper struct{}

func (m *churnNodeMember) Arrived(c *ctx) {
	switch {
	case !m.main:
	case churnScriptOf(c).HelperIsGroup:
		chare.NewGroup(c, (*churnHelper).Init, none{})
	default:
		chare.NewArray(c, chare.Shape{3}, (*churnHelper).Init, none{})
	}
}

func (*churnHelper) Regroup(*ctx, []churnHelper) {}

func (*churnHelper) Init(c *ctx, _ none) {
	if c.Index()[0] == 0 {
		churnReport(c, churnRestartHelpers, 0)
	}
}

// In a census a permanent cell looks at its local member, and broadcasts to the
// group, whose members reduce to the cell.

// churnCensus has the one handle that its task's variant asks for.
type churnCensus struct {
	Task      churnTask
	Group     chare.Group[churnMember]
	NodeGroup chare.Group[churnNodeMember]
}

// churnCount is summed over the members. Only member 0 names the task.
type churnCount struct {
	Kind              churnKind
	ID, Variant       int
	Members, Checksum int
}

func drawChurnCensus(g *churnGenerator, _ int, t *churnTask) bool {
	t.To = g.permanentKey()
	t.Variant = g.IntN(2)
	g.expect(t.Kind, t.ID, t.To)
	return true
}

func (cell *churnCell) countMainGroup(c *ctx, t churnTask) {
	world := churnWorldOf(c)
	cell.CountGroup(c, churnCensus{t, world.Group, world.NodeGroup})
}

// makeGroup sends the handle to another cell, which may get it before its PE gets the group.
func (cell *churnCell) makeGroup(c *ctx, t churnTask) {
	census := churnCensus{Task: t}
	if t.Variant == churnOfPEs {
		census.Group = chare.NewGroup(c, (*churnMember).Init, none{})
	} else {
		census.NodeGroup = chare.NewNodeGroup(c, (*churnNodeMember).InitLate, none{})
	}
	chare.Send(c, churnCellAt(c, t.To), (*churnCell).CountGroup, census, churnPriority(t.Priority)...)
}

func (cell *churnCell) CountGroup(c *ctx, census churnCensus) {
	t := census.Task
	if t.Variant == churnOfPEs {
		expect(c, "the local member", census.Group.Local(c).index, c.PE()+1)
		chare.Broadcast(c, census.Group, (*churnMember).Count, t, churnPriority(t.Priority)...)
	} else {
		expect(c, "the local member", census.NodeGroup.Local(c).index, c.Node()+1)
		chare.Broadcast(c, census.NodeGroup, (*churnNodeMember).Count, t, churnPriority(t.Priority)...)
	}
}

func (m *churnMember) Count(c *ctx, t churnTask) {
	count := churnCount{Members: 1, Checksum: churnWord(m.index-1, t.ID)}
	if c.Index()[0] == 0 {
		count = churnCount{t.Kind, t.ID, t.Variant, count.Members, count.Checksum}
	}
	to := chare.To(churnCellAt(c, t.To), (*churnCell).Counted, churnPriority(t.Priority)...)
	chare.Contribute(c, count, chare.Sum[churnCount](), to)
}

func (cell *churnCell) Counted(c *ctx, count churnCount) {
	members := c.NumPEs()
	if count.Variant == churnOfNodes {
		members = c.NumNodes()
	}
	_, checksum := churnWordsOf(upTo(members), count.ID)
	expect(c, "the members counted", count.Members, members)
	expect(c, "their checksum", count.Checksum, checksum)
	cell.note(c, count.Kind, count.ID, cell.key)
}

// A member holds its mail until the end, so Regroup must pass it on. So it must the
// fact that the sender leaves with its local member.

func drawChurnMail(g *churnGenerator, _ int, t *churnTask) bool {
	t.At = g.IntN(64)
	t.Variant = g.IntN(2)
	g.expect(t.Kind, t.ID, nobody)
	g.expect(t.Kind, t.ID, t.At)
	return true
}

func (cell *churnCell) sendMail(c *ctx, t churnTask) {
	world, opts := churnWorldOf(c), churnPriority(t.Priority)
	world.Group.Local(c).note(c, t.Kind, t.ID, nobody)
	if t.Variant == churnOfPEs {
		chare.Send(c, world.Group.At(t.At%c.NumPEs()), (*churnMember).Mail, t, opts...)
	} else {
		chare.Send(c, world.NodeGroup.At(t.At%c.NumNodes()), (*churnNodeMember).Mail, t, opts...)
	}
}

func (m *churnMember) Mail(c *ctx, t churnTask) { m.note(c, t.Kind, t.ID, t.At) }

// In a tour a node group's member waits for the next one, by a future and by a channel, while
// other PEs of its process run its other entries.

type churnBounce struct{ From, ID int }

func drawChurnTour(g *churnGenerator, _ int, t *churnTask) bool {
	t.At = g.IntN(64)
	g.expect(t.Kind, t.ID, t.ID+1, t.ID+2)
	return true
}

func (cell *churnCell) startTour(c *ctx, t churnTask) {
	chare.Send(c, churnWorldOf(c).NodeGroup.At(t.At%c.NumNodes()), (*churnNodeMember).Tour, t, churnPriority(t.Priority)...)
}

func (m *churnNodeMember) Tour(c *ctx, t churnTask) {
	next := chare.GroupOf[churnNodeMember](c).At((c.Node() + 1) % c.NumNodes())
	result := chare.Call(c, next, (*churnNodeMember).Bounce, churnBounce{c.Node(), t.ID}, churnPriority(t.Priority)...)
	value := chare.NewChannel[int](c, next, t.ID).Recv(c)
	m.note(c, t.Kind, t.ID, value, result.Get(c))
}

func (m *churnNodeMember) Bounce(c *ctx, b churnBounce) int {
	chare.NewChannel[int](c, chare.GroupOf[churnNodeMember](c).At(b.From), b.ID).Send(c, b.ID+1)
	return b.ID + 2
}

// One member writes on a channel now and then, and member 0 reads it all in the end.

func (g *churnGenerator) expectGroupValues() {
	if g.script.GroupWriter >= g.pes[g.run] {
		return // there is no naming the channel of a member that has vanished
	}
	g.script.GroupValues = g.groupValues
	for i := range g.groupValues {
		g.expect(churnGroupChannel, i, i)
	}
}

func (m *churnMember) channel(c *ctx, peer int) chare.Channel[int] {
	return chare.NewChannel[int](c, chare.GroupOf[churnMember](c).At(peer), churnChannelTag)
}

func (m *churnMember) Write(c *ctx, value int) { m.channel(c, 0).Send(c, value) }

func (m *churnMember) Read(c *ctx, values int) {
	for i := range values {
		m.note(c, churnGroupChannel, i, m.channel(c, churnScriptOf(c).GroupWriter).Recv(c))
	}
}
