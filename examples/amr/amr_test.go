package main

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestAnyOrderOfDelivery(t *testing.T) {
	const depth, epochs = 3, 12
	want := solveSequentially(depth, epochs)
	for _, migrate := range []float64{0, 0.05} {
		charetest.Run(t, charetest.Config{PEs: 5, Seeds: 4, Migrate: migrate}, func(c *chare.Ctx) error {
			if got, _ := solve(c, depth, epochs); !slices.Equal(got, want) {
				return errors.New("the mesh differs from the sequential run's")
			}
			return nil
		})
	}
}

func TestDyeMovesWithTheWind(t *testing.T) {
	const depth, epochs = 4, 16
	before, after := centre(initialPatches(root, depth)), centre(solveSequentially(depth, epochs))
	for axis := range 2 {
		moved, want := after[axis]-before[axis], float64(epochs*remeshEvery/stepsPerCell)
		if math.Abs(moved-want) > 0.03*want {
			t.Errorf("the dye moved %.2f cells along axis %d, want %v", moved, axis, want)
		}
	}
}

func centre(mesh []Patch) (mean [2]float64) {
	var total float64
	for _, p := range mesh {
		corner := p.Key.square(p.Depth).corner
		for x, column := range p.Dye {
			for y, dye := range column {
				for axis, i := range []int{x, y} {
					mean[axis] += float64(dye) * (float64(corner[axis]) + (float64(i)+0.5)*float64(p.cellWidth()))
				}
			}
		}
		total += float64(p.total())
	}
	return [2]float64{mean[0] / total, mean[1] / total}
}

func TestKeysReachLevel31(t *testing.T) {
	for quadrant := range 4 {
		k := root
		for level := 1; level <= 31; level++ {
			child := k.child(quadrant)
			if child <= 0 || child.level() != level || child.parent() != k || child.quadrant() != quadrant {
				t.Fatalf("child %d of %#x is %#x", quadrant, k, child)
			}
			k = child
		}
	}
}
