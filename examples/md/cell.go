package main

import "github.com/charmgo-hpc/charmgo/chare"

// A Cell owns the atoms in one cube of the box. At each step it multicasts their
// positions to its 27 pairs, and a reduction over the same section brings back
// the forces.
type Cell struct {
	box       Box
	atoms     []Atom
	pairs     chare.Section[Pair]
	step      int
	goal      Goal
	arrivals  []Atom // the next atoms, during an exchange
	senders   int    // cells that have sent theirs
	positions []Vec  `chare:"-"` // scratch: not worth moving or saving
}

// A CellSetup is what a cell is made from.
type CellSetup struct {
	Box   Box
	Pairs chare.Array[Pair]
}

// A Goal is a step to stop at. Energy gets the total on the way into it.
type Goal struct {
	Step   int
	Energy chare.Callback[float64]
}

// Arrivals are the atoms that belong to their receiver from a step on.
type Arrivals struct {
	Step  int
	Atoms []Atom
}

func init() {
	chare.Entry((*Cell).Init)
	chare.Entry((*Cell).Advance)
	chare.Entry((*Cell).Move).Borrowed()
	chare.Entry((*Cell).Report)
	chare.Entry((*Cell).Admit).WhenTag(
		func(cell *Cell) int { return cell.step },
		func(a Arrivals) int { return a.Step })
}

// Init fills the cell, and makes the section of the pairs that it is part of.
func (cell *Cell) Init(c *chare.Ctx, s CellSetup) {
	here := c.Index()
	cell.box, cell.atoms = s.Box, s.Box.lattice(here)
	var members []chare.Index
	for i, d := range offsets {
		if there := s.Box.neighbour(here, d); i < 14 {
			members = append(members, pairIndex(here, there))
		} else {
			members = append(members, pairIndex(there, here))
		}
	}
	cell.pairs = s.Pairs.Section(c, members)
}

// Advance runs up to the goal. There is no barrier between steps.
func (cell *Cell) Advance(c *chare.Ctx, goal Goal) {
	cell.goal = goal
	cell.begin(c)
}

func (cell *Cell) begin(c *chare.Ctx) {
	if cell.step%exchangeEvery != 0 {
		cell.multicast(c)
		return
	}
	groups, err := cell.box.sortOut(cell.atoms)
	if err != nil {
		c.Abort(err)
	}
	cells := chare.ArrayOf[Cell](c)
	for _, d := range offsets {
		to := cells.AtIndex(cell.box.neighbour(c.Index(), d))
		chare.Send(c, to, (*Cell).Admit, Arrivals{cell.step, groups[d]})
	}
}

// Admit takes atoms from a neighbour, or those that stay from the cell itself.
func (cell *Cell) Admit(c *chare.Ctx, a Arrivals) {
	cell.arrivals = append(cell.arrivals, a.Atoms...)
	if cell.senders++; cell.senders < len(offsets) {
		return
	}
	cell.atoms, cell.arrivals, cell.senders = cell.arrivals, nil, 0
	sortByID(cell.atoms)
	cell.multicast(c)
}

func (cell *Cell) multicast(c *chare.Ctx) {
	cell.positions = appendPositions(cell.positions[:0], cell.atoms)
	chare.Broadcast(c, cell.pairs, (*Pair).Take, Positions{chare.Self[Cell](c), cell.pairs, cell.positions})
}

// Move ends a step.
func (cell *Cell) Move(c *chare.Ctx, f Forces) {
	energy := leapfrog(cell.atoms, f)
	if cell.step++; cell.step < cell.goal.Step {
		cell.begin(c)
		return
	}
	chare.Contribute(c, energy, chare.ExactSum[float64](), cell.goal.Energy)
}

// Report gathers the atoms of all cells.
func (cell *Cell) Report(c *chare.Ctx, atoms chare.Callback[[][]Atom]) {
	chare.Gather(c, cell.atoms, atoms)
}
