package chare_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand"
	"strconv"
	"unique"

	"github.com/charmgo-hpc/charmgo/chare"
)

// This file has the values that are hard to copy. A permanent cell keeps them in its state, and
// uses them at each step, so that it notices if a move or a restart has changed them.

var (
	churnJoined     = newChurnKind("slices and pointers into one array")
	churnKeptCurios = newChurnKind("curio in a state")
	churnSentCurios = newChurnKind("curio in an argument")
)

// This comes before every init, since those register the cells' entries.
var _ = registerChurnCodec()

func init() {
	addChurnTaskTypes(churnTaskType{kind: churnSentCurios, draw: drawChurnCurio, run: (*churnCell).sendCurio})
	chare.Entry((*churnCell).Curio).When(func(cell *churnCell, g churnGift) bool { return cell.next >= g.Task.NotBefore })
}

// churnForeign can travel only by its codec.
type churnForeign struct{ text func() []byte }

func registerChurnCodec() bool {
	chare.RegisterCodec(
		func(f *churnForeign) ([]byte, error) { return f.text(), nil },
		func(text []byte, f *churnForeign) error {
			f.text = func() []byte { return text }
			return nil
		})
	return true
}

// A churnCurio has values that a plain copy would change or refuse.
type churnCurio struct {
	id            int
	foreign       *churnForeign
	random        *rand.Rand
	name          unique.Handle[string]
	end, wrapsEnd error
}

func newChurnCurio(id int) *churnCurio {
	return &churnCurio{
		id: id, foreign: &churnForeign{func() []byte { return churnPayload(uint16(id), 9) }},
		random: rand.New(rand.NewSource(int64(id))), name: unique.Make(strconv.Itoa(id)),
		end: io.EOF, wrapsEnd: fmt.Errorf("curio: %w", io.EOF),
	}
}

// use returns the generator's next number, or else which value has changed.
func (v *churnCurio) use() int {
	switch {
	case !bytes.Equal(v.foreign.text(), churnPayload(uint16(v.id), 9)):
		return -1
	case v.name != unique.Make(strconv.Itoa(v.id)):
		return -2
	case v.end != io.EOF || !errors.Is(v.wrapsEnd, io.EOF): //nolint:errorlint // it must be the very same value
		return -3
	}
	return v.random.Int()
}

// A churnGift is held until a later step, so it moves and is saved.
type churnGift struct {
	Task  churnTask
	Curio *churnCurio
}

func drawChurnCurio(g *churnGenerator, _ int, t *churnTask) bool {
	t.NotBefore = min(t.NotBefore, g.now+3) // it is dear to move
	g.expect(t.Kind, t.ID, t.To, newChurnCurio(t.ID).use())
	return true
}

func (cell *churnCell) sendCurio(c *ctx, t churnTask) {
	gift := churnGift{t, newChurnCurio(t.ID)}
	chare.Send(c, churnCellAt(c, t.To), (*churnCell).Curio, gift, churnPriority(t.Priority)...)
	gift.Curio.use() // the receiver's generator is its own
}

func (cell *churnCell) Curio(c *ctx, g churnGift) {
	cell.note(c, g.Task.Kind, g.Task.ID, cell.key, g.Curio.use())
}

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
	grid  *churnGrid
	curio *churnCurio
}

func (v *churnValues) use(s *churnScript, step int, note func(kind churnKind, hash int)) {
	if s.Uses[churnJoined] {
		if step == 0 {
			v.grid = newChurnGrid()
		}
		note(churnJoined, v.grid.use(step))
	}
	if s.Uses[churnKeptCurios] {
		if step == 0 {
			v.curio = newChurnCurio(s.Keys)
		}
		note(churnKeptCurios, v.curio.use())
	}
}

func (cell *churnCell) useValues(c *ctx, step int) {
	cell.values.use(churnScriptOf(c), step, func(kind churnKind, hash int) { cell.note(c, kind, cell.key, step, hash) })
}
