package chare_test

import "github.com/charmgo-hpc/charmgo/chare"

// This file has the short-lived chares that cells make: trees of single chares,
// and elements of further bound arrays.

var (
	churnTrees   = newChurnKind("tree of single chares")
	churnVisits  = newChurnKind("insert beside a bound element")
	churnAnnexes = newChurnKind("bound array made in mid-run")
)

func init() {
	addChurnTaskTypes(
		churnTaskType{kind: churnTrees, draw: drawChurnTree, run: (*churnCell).plantTree},
		churnTaskType{kind: churnVisits, draw: drawChurnVisit, run: (*churnCell).inviteVisitor},
		churnTaskType{kind: churnAnnexes, draw: drawChurnAnnex, run: (*churnCell).buildAnnex},
	)
	chare.Entry((*churnTreeNode).InitRoot)
	chare.Entry((*churnTreeNode).Init)
	chare.Entry((*churnTreeNode).Add)
	chare.Entry((*churnCell).AddToRoot).When(func(cell *churnCell, r churnRootRequest) bool { return cell.next >= r.NotBefore })
	chare.Entry((*churnVisitor).Init).Threaded()
	chare.Entry((*churnVisitor).InitInAnnex).Threaded()
}

// churnTreeNode adds up its own value and those of the messages that it awaits.
// Then it sends the sum to its parent, and destroys itself.
type churnTreeNode struct {
	spec         churnNodeSpec
	task         churnTask // only in the root
	sum, awaited int
}

// churnNodeSpec is small and flat, as the shortest way through New requires. The
// seed decides all that the node does.
type churnNodeSpec struct {
	Parent     chare.Proxy[churnTreeNode]
	Seed       uint32
	Depth      int16
	Priorities int16 // 1 if the script uses them
}

func (s churnNodeSpec) dice(purpose, sides int) int { return churnHash(int(s.Seed), purpose) % sides }

func (s churnNodeSpec) value() int    { return s.dice(0, 1<<20) }
func (s churnNodeSpec) greeted() bool { return s.dice(1, 4) == 0 } // it gets a message before it starts
func (s churnNodeSpec) moves() bool   { return s.dice(2, 4) == 0 }
func (s churnNodeSpec) priority() int { return int(s.Priorities) * (s.dice(3, 5) - 2) }

func (s churnNodeSpec) pe() int {
	if s.dice(4, 5) == 0 {
		return s.dice(5, 64)
	}
	return nobody
}

func (s churnNodeSpec) children() (children []churnNodeSpec) {
	for i := range min(int(s.Depth), 1) * 2 {
		children = append(children, churnNodeSpec{Seed: uint32(s.dice(6+i, 1<<30)), Depth: s.Depth - 1, Priorities: s.Priorities})
	}
	return children
}

// total is the model of a node.
func (s churnNodeSpec) total() int {
	sum := s.value()
	for _, child := range s.children() {
		sum += child.total()
		if child.greeted() {
			sum += s.value()
		}
	}
	return sum
}

func (t churnTask) root() churnNodeSpec {
	return churnNodeSpec{Seed: uint32(t.At), Depth: int16(t.Size), Priorities: int16(t.Variant)}
}

func drawChurnTree(g *churnGenerator, _ int, t *churnTask) bool {
	t.At = g.IntN(1 << 30)
	t.Size = g.IntN(4)
	if g.uses(churnPriorities) {
		t.Variant = 1
	}
	g.expect(t.Kind, t.ID, t.root().total()+t.To)
	return true
}

func (cell *churnCell) plantTree(c *ctx, t churnTask) {
	root := chare.New(c, (*churnTreeNode).InitRoot, t, churnOptions(c, t.PE, t.Priority)...)
	chare.Send(c, churnCellAt(c, t.To), (*churnCell).AddToRoot, churnRootRequest{root, t.NotBefore})
}

// A churnRootRequest is held until a later step, so a root lives through checkpoints.
type churnRootRequest struct {
	Root      chare.Proxy[churnTreeNode]
	NotBefore int
}

func (cell *churnCell) AddToRoot(c *ctx, r churnRootRequest) {
	chare.Send(c, r.Root, (*churnTreeNode).Add, cell.key)
}

func (n *churnTreeNode) InitRoot(c *ctx, t churnTask) {
	n.task = t
	n.awaited++ // for AddToRoot
	n.Init(c, t.root())
}

func (n *churnTreeNode) Init(c *ctx, spec churnNodeSpec) {
	n.spec = spec
	if spec.greeted() && n.task.ID == 0 {
		n.awaited++
	}
	for _, child := range spec.children() {
		child.Parent = chare.Self[churnTreeNode](c)
		proxy := chare.New(c, (*churnTreeNode).Init, child, churnOptions(c, child.pe(), child.priority())...)
		if child.greeted() {
			chare.Send(c, proxy, (*churnTreeNode).Add, spec.value())
		}
		n.awaited++
	}
	n.awaited++
	n.Add(c, spec.value())
}

func (n *churnTreeNode) Add(c *ctx, value int) {
	n.sum += value
	n.awaited--
	if n.awaited > 0 {
		if n.spec.moves() {
			c.MigrateTo(n.spec.dice(8+n.awaited, c.NumPEs()))
		}
		return
	}
	if t := n.task; t.ID != 0 {
		t.resultTo(churnCellAt(c, t.To)).Send(c, churnResult{t.Kind, t.ID, n.sum})
	} else {
		chare.Send(c, n.spec.Parent, (*churnTreeNode).Add, n.sum, churnPriority(n.spec.priority())...)
	}
	c.Destroy()
}

// A churnVisitor is inserted beside a permanent cell, its host. It waits in its
// init, and destroys itself. The next visitor there waits for that.
type churnVisitor struct{}

func drawChurnVisit(g *churnGenerator, key int, t *churnTask) bool {
	t.To = g.permanentKey()
	if key < g.script.Permanent {
		t.To = key // its host may be about to move
	}
	g.expect(t.Kind, t.ID, t.To)
	return true
}

func (cell *churnCell) inviteVisitor(c *ctx, t churnTask) {
	chare.Insert(c, churnWorldOf(c).Visitors.At(t.To), (*churnVisitor).Init, t, churnOptions(c, t.PE, t.Priority)...)
}

func (*churnVisitor) Init(c *ctx, t churnTask) {
	t.call(c, (*churnCell).Answer).Get(c)
	host := churnCellAt(c, t.To).Local(c)
	expect(c, "the host is here", host != nil, true)
	churnReport(c, t.Kind, t.ID, host.key)
	c.Destroy()
}

// An annex is a dense array of visitors, so each is made at its home or sent after its site.

func drawChurnAnnex(g *churnGenerator, _ int, t *churnTask) bool {
	if g.annexes == 4 { // each makes every later move dearer
		return false
	}
	g.annexes++
	for key := range g.script.Permanent {
		g.expect(t.Kind, t.ID, key)
	}
	return true
}

func (cell *churnCell) buildAnnex(c *ctx, t churnTask) {
	cells := churnWorldOf(c).Cells
	chare.NewArray(c, cells.Shape(), (*churnVisitor).InitInAnnex, t, chare.BoundTo(cells))
	if cell.permanent(c) && churnScriptOf(c).Moves {
		c.MigrateTo((c.PE() + 1) % c.NumPEs()) // so its site may be sealed when the array comes
	}
}

func (v *churnVisitor) InitInAnnex(c *ctx, t churnTask) {
	t.To = c.Index()[0]
	if t.To < churnScriptOf(c).Permanent {
		v.Init(c, t)
	} else {
		c.Destroy()
	}
}
