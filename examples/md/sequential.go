package main

// simulateSequentially returns the atoms of each cell after some steps.
func simulateSequentially(box Box, steps int) ([][]Atom, error) {
	cells := box.cells()
	atoms := make([][]Atom, len(cells))
	for i, cell := range cells {
		atoms[i] = box.lattice(cell)
	}
	for step := range steps {
		if step%exchangeEvery == 0 {
			var err error
			if atoms, err = exchange(box, atoms); err != nil {
				return nil, err
			}
		}
		for i, f := range allForces(box, atoms) {
			leapfrog(atoms[i], f)
		}
	}
	return atoms, nil
}

func exchange(box Box, atoms [][]Atom) ([][]Atom, error) {
	next := make([][]Atom, len(atoms))
	for i, cell := range box.cells() {
		groups, err := box.sortOut(atoms[i])
		if err != nil {
			return nil, err
		}
		for d, group := range groups {
			j := box.number(box.neighbour(cell, d))
			next[j] = append(next[j], group...)
		}
	}
	for _, cell := range next {
		sortByID(cell)
	}
	return next, nil
}

func allForces(box Box, atoms [][]Atom) []Forces {
	positions, forces := make([][]Vec, len(atoms)), make([]Forces, len(atoms))
	for i, cell := range atoms {
		positions[i] = appendPositions(make([]Vec, 0, len(cell)), cell)
		forces[i].reset(len(cell))
	}
	var fi, fj Forces
	for i, cell := range box.cells() {
		for _, d := range offsets[:14] {
			j := box.number(box.neighbour(cell, d))
			box.interact(positions[i], positions[j], d, &fi, &fj)
			forces[i].add(fi)
			forces[j].add(fj)
		}
	}
	return forces
}
