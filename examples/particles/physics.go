package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	neighbours = 9    // of a cell, itself included
	drift      = 0.02 // cells in a step
	repulsion  = 1e-8
	softening  = 1e-3
)

// Particle has its position within its cell, from 0 to 1.
type Particle struct {
	ID           int
	X, Y, VX, VY float64
}

// scatter returns a cell's share of a cloud in one corner of the grid.
func scatter(x, y, side, most int) []Particle {
	dx, dy := (float64(x)+0.5)/float64(side)-0.2, (float64(y)+0.5)/float64(side)-0.2
	particles := make([]Particle, 1+int(float64(most-1)*math.Exp(-25*(dx*dx+dy*dy))))
	r := rand.New(rand.NewPCG(uint64(x), uint64(y)))
	for i := range particles {
		particles[i] = Particle{(x*side+y)*most + i, r.Float64(), r.Float64(), drift, drift * r.Float64()}
	}
	return particles
}

// advance has the particles of one cell repel each other for a step, and sorts
// them by the neighbour that they end up in.
func advance(particles []Particle) (to [neighbours][]Particle) {
	// One order of summing gives one result, whatever order they arrived in.
	slices.SortFunc(particles, func(a, b Particle) int { return cmp.Compare(a.ID, b.ID) })
	for _, p := range particles {
		for _, q := range particles {
			dx, dy := p.X-q.X, p.Y-q.Y
			r2 := dx*dx + dy*dy + softening
			push := repulsion / (r2 * math.Sqrt(r2))
			p.VX, p.VY = p.VX+push*dx, p.VY+push*dy
		}
		x, y := p.X+min(max(p.VX, -0.5), 0.5), p.Y+min(max(p.VY, -0.5), 0.5)
		p.X, p.Y = x-math.Floor(x), y-math.Floor(y)
		i := 3*int(math.Floor(x)+1) + int(math.Floor(y)+1)
		to[i] = append(to[i], p)
	}
	return to
}

// neighbour returns the index of a cell's ith neighbour.
func neighbour(x, y, i, side int) (int, int) {
	return (x + i/3 - 1 + side) % side, (y + i%3 - 1 + side) % side
}

func checksum(particles []Particle) (sum uint64) {
	for _, p := range particles {
		sum += uint64(2*p.ID+1) * (math.Float64bits(p.X) + 3*math.Float64bits(p.Y))
	}
	return sum
}
