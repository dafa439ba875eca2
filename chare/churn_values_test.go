package chare_test

// This file has the values that are hard to copy. A permanent cell keeps them in its state, and
// uses them at each step, so that it notices if a move or a restart has changed them.

var churnJoined = newChurnKind("slices and pointers into one array")

// churnGrid reaches the same memory in several ways.
type churnGrid struct {
	rows   [][]int // they overlap
	flat   []int
	centre *int
	root   churnBranch
}

// A churnBranch lies in its parent's slice, and points back at it.
type churnBranch struct {
	parent   *churnBranch
	children []churnBranch
	weight   int // of its subtree
}

const (
	churnGridRows  = 3
	churnGridWidth = 4
	churnGridDepth = 2
)

func newChurnGrid() *churnGrid {
	grid := &churnGrid{flat: make([]int, churnGridRows*churnGridWidth)}
	for row := range churnGridRows {
		grid.rows = append(grid.rows, grid.flat[row*(churnGridWidth-1):][:churnGridWidth])
	}
	grid.centre = &grid.rows[1][1]
	grid.root.grow(churnGridDepth)
	return grid
}

func (b *churnBranch) grow(depth int) {
	if depth == 0 {
		return
	}
	b.children = []churnBranch{{parent: b}, {parent: b}}
	for i := range b.children {
		b.children[i].grow(depth - 1)
	}
}

// use writes by some ways, and returns a hash of what it reads by others.
func (grid *churnGrid) use(step int) int {
	grid.rows[step%churnGridRows][step%churnGridWidth] += 1 + step
	*grid.centre++
	leaf := &grid.root
	for path := step; len(leaf.children) > 0; path /= 2 {
		leaf = &leaf.children[path%2]
	}
	for b := leaf; b != nil; b = b.parent {
		b.weight++
	}
	return churnHash(churnHash(grid.flat...), churnHash(grid.rows[1]...), grid.root.weight, grid.root.children[0].weight)
}

// expectValues follows the steps with values that stay where they are.
func (g *churnGenerator) expectValues() {
	for key := range g.script.Permanent {
		var values churnValues
		for step := range g.script.Steps {
			values.use(&g.script, step, func(kind churnKind, hash int) { g.expect(kind, key, step, hash) })
		}
	}
}

// churnValues has those that the script uses.
type churnValues struct {
	grid *churnGrid
}

func (v *churnValues) use(s *churnScript, step int, note func(kind churnKind, hash int)) {
	if s.Uses[churnJoined] {
		if step == 0 {
			v.grid = newChurnGrid()
		}
		note(churnJoined, v.grid.use(step))
	}
}

func (cell *churnCell) useValues(c *ctx, step int) {
	cell.values.use(churnScriptOf(c), step, func(kind churnKind, hash int) { cell.note(c, kind, cell.key, step, hash) })
}
