package main

import (
	"math"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestAnyOrderOfDelivery(t *testing.T) {
	cfg := charetest.Config{PEs: 5, Seeds: 3, Migrate: 0.02, Args: []string{"+balancer", "random"}}
	charetest.Run(t, cfg, func(c *chare.Ctx) error {
		s := newSimulation(c, Box{Cells: 3, Atoms: 3})
		s.advance(c, 4)
		s.balance(c)
		s.advance(c, 22)
		return s.compare(c)
	})
}

// The sequential run shares its kernel and its cells with the parallel one. This
// checks both against the textbook formula over all pairs of atoms.
func TestForcesMatchAllPairs(t *testing.T) {
	box := Box{Cells: 3, Atoms: 3}
	atoms, err := simulateSequentially(box, 25)
	if err != nil {
		t.Fatal(err)
	}
	var positions, got []Vec
	moved, potential := 0, 0.0
	for i, f := range allForces(box, atoms) {
		cell := box.cells()[i]
		for _, a := range atoms[i] {
			positions = append(positions, a.Position.plus(box.shift(Offset(cell[:3]))))
			if a.ID/27 != i {
				moved++
			}
		}
		got, potential = append(got, f.On...), potential+f.Potential
	}
	if len(positions) != 729 || moved == 0 {
		t.Fatalf("%d atoms, of which %d have changed cell; want 729, and some", len(positions), moved)
	}

	side, cutoff := 3*box.cellWidth(), box.cellWidth()-margin
	lennardJones := func(r float64) float64 { return 4 * (math.Pow(r, -12) - math.Pow(r, -6)) }
	for i, p := range positions {
		var want Vec
		for j, q := range positions {
			d := p.minus(q)
			d = d.minus(Vec{math.Round(d.X / side), math.Round(d.Y / side), math.Round(d.Z / side)}.times(side))
			if r := math.Sqrt(d.lengthSquared()); i != j && r < cutoff {
				want = want.plus(d.times(48*math.Pow(r, -14) - 24*math.Pow(r, -8)))
				potential -= (lennardJones(r) - lennardJones(cutoff)) / 2
			}
		}
		if want.minus(got[i]).lengthSquared() > 1e-14 {
			t.Fatalf("the force at %v is %v, want %v", p, got[i], want)
		}
	}
	if math.Abs(potential) > 1e-6 {
		t.Errorf("the potential is off by %g", potential)
	}
}
