package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// All quantities are in reduced Lennard-Jones units.
const (
	spacing       = 1.1 // of the first lattice
	temperature   = 1.0
	timeStep      = 0.004
	margin        = 0.6 // a cell is this much wider than the cutoff, so that atoms may stray
	exchangeEvery = 10  // steps between handing strays to their new cells
)

// A Vec is a position, a velocity or a force.
type Vec struct{ X, Y, Z float64 }

func (a Vec) plus(b Vec) Vec         { return Vec{a.X + b.X, a.Y + b.Y, a.Z + b.Z} }
func (a Vec) minus(b Vec) Vec        { return Vec{a.X - b.X, a.Y - b.Y, a.Z - b.Z} }
func (a Vec) times(s float64) Vec    { return Vec{a.X * s, a.Y * s, a.Z * s} }
func (a Vec) lengthSquared() float64 { return a.X*a.X + a.Y*a.Y + a.Z*a.Z }

// An Atom's position is relative to the corner of its cell.
type Atom struct {
	ID                 int
	Position, Velocity Vec
}

// Forces are those on the atoms of one cell.
type Forces struct {
	On        []Vec
	Potential float64 // the cell's share
}

// A Box is a periodic cube of cells.
type Box struct {
	Cells int // along a side of the box
	Atoms int // along a side of a cell, at the start
}

// An Offset leads from a cell to one of the 27 around it, itself included.
type Offset [3]int

// offsets is symmetric about its middle, so offsets[:14] name each pair of cells once.
var offsets = func() (all []Offset) {
	for i := range 27 {
		all = append(all, Offset{i/9 - 1, i/3%3 - 1, i%3 - 1})
	}
	return all
}()

func (b Box) cellWidth() float64 { return spacing * float64(b.Atoms) }

// cells returns the index of every cell, in row-major order.
func (b Box) cells() (all []chare.Index) {
	for i := range b.Cells * b.Cells * b.Cells {
		all = append(all, chare.Index{i / b.Cells / b.Cells, i / b.Cells % b.Cells, i % b.Cells})
	}
	return all
}

func (b Box) number(cell chare.Index) int { return (cell[0]*b.Cells+cell[1])*b.Cells + cell[2] }

func (b Box) neighbour(cell chare.Index, d Offset) chare.Index {
	for axis := range d {
		cell[axis] = (cell[axis] + d[axis] + b.Cells) % b.Cells
	}
	return cell
}

func (b Box) shift(d Offset) Vec {
	return Vec{float64(d[0]), float64(d[1]), float64(d[2])}.times(b.cellWidth())
}

// lattice returns the first atoms of a cell.
func (b Box) lattice(cell chare.Index) []Atom {
	random := rand.New(rand.NewPCG(1, uint64(b.number(cell))))
	n := b.Atoms
	atoms := make([]Atom, n*n*n)
	for i := range atoms {
		atoms[i] = Atom{
			ID:       b.number(cell)*len(atoms) + i,
			Position: Vec{float64(i / n / n), float64(i / n % n), float64(i % n)}.times(spacing),
			Velocity: Vec{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}.times(math.Sqrt(temperature)),
		}
	}
	return atoms
}

// interact sets fp and fq to the forces between the atoms at p and those at q,
// whose cell is at offset d. With no offset, they are the same atoms and only
// their sum has meaning.
func (b Box) interact(p, q []Vec, d Offset, fp, fq *Forces) {
	fp.reset(len(p))
	fq.reset(len(q))
	cutoff2 := (b.cellWidth() - margin) * (b.cellWidth() - margin)
	atCutoff := 1 / (cutoff2 * cutoff2 * cutoff2)
	atCutoff *= atCutoff - 1
	shift, potential := b.shift(d), 0.0
	for i, at := range p {
		others := q
		if d == (Offset{}) {
			others = q[:i]
		}
		at = at.minus(shift)
		on, reactions := Vec{}, fq.On[:len(others)]
		for j, other := range others {
			r := at.minus(other)
			if r2 := r.lengthSquared(); r2 < cutoff2 {
				inverse2 := 1 / r2
				inverse6 := inverse2 * inverse2 * inverse2
				f := r.times(inverse2 * inverse6 * (48*inverse6 - 24))
				on, reactions[j] = on.plus(f), reactions[j].minus(f)
				potential += 4 * (inverse6*(inverse6-1) - atCutoff)
			}
		}
		fp.On[i] = on
	}
	fp.Potential = potential
	fp.round()
	fq.round()
}

func (f *Forces) reset(atoms int) {
	f.On, f.Potential = slices.Grow(f.On[:0], atoms)[:atoms], 0
	clear(f.On)
}

// round keeps 30 binary places. Sums of such numbers are exact, in any order, so
// the chaotic trajectory is the same on any number of PEs.
func (f *Forces) round() {
	const big = 3 << 21 // its last bit is worth 2^-30
	for i, v := range f.On {
		f.On[i] = Vec{v.X + big - big, v.Y + big - big, v.Z + big - big}
	}
	f.Potential = f.Potential + big - big
}

func (f *Forces) add(other Forces) {
	for i, v := range other.On {
		f.On[i] = f.On[i].plus(v)
	}
	f.Potential += other.Potential
}

// leapfrog moves atoms one step, and returns their energy before it.
func leapfrog(atoms []Atom, f Forces) float64 {
	energy := f.Potential
	for i := range atoms {
		a := &atoms[i]
		energy += a.Velocity.plus(f.On[i].times(timeStep/2)).lengthSquared() / 2
		a.Velocity = a.Velocity.plus(f.On[i].times(timeStep))
		a.Position = a.Position.plus(a.Velocity.times(timeStep))
	}
	return energy
}

// sortOut groups the atoms of a cell by the offset of the cell that they are in now.
func (b Box) sortOut(atoms []Atom) (map[Offset][]Atom, error) {
	groups := map[Offset][]Atom{}
	for _, a := range atoms {
		var d Offset
		for axis, x := range [3]float64{a.Position.X, a.Position.Y, a.Position.Z} {
			if !(x > -margin/2 && x < b.cellWidth()+margin/2) {
				return nil, fmt.Errorf("atom %d has strayed beyond the margin, to %v", a.ID, a.Position)
			}
			d[axis] = int(math.Floor(x / b.cellWidth()))
		}
		a.Position = a.Position.minus(b.shift(d))
		groups[d] = append(groups[d], a)
	}
	return groups, nil
}

func sortByID(atoms []Atom) {
	slices.SortFunc(atoms, func(a, b Atom) int { return cmp.Compare(a.ID, b.ID) })
}

func appendPositions(positions []Vec, atoms []Atom) []Vec {
	for _, a := range atoms {
		positions = append(positions, a.Position)
	}
	return positions
}
