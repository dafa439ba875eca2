package main

import "math"

const (
	patchSide    = 8       // cells along a side of a patch, at every level
	fullDensity  = 1 << 24 // units of dye in a full cell of the finest level
	stepsPerCell = 4       // the wind takes this long to cross a cell of the finest level
	remeshEvery  = 8       // steps

	// The largest jump in density between two cells decides a patch's level.
	refineAbove  = fullDensity / 25
	coarsenBelow = fullDensity / 100
)

// A Patch is the dye in one leaf of the quadtree. Dye comes in whole units, so
// none is lost to rounding and the order of additions does not matter.
type Patch struct {
	Key   Key
	Depth int                         // the finest level of the mesh
	Dye   [patchSide][patchSide]int64 // by x, then y
}

// An Outflow is what leaves a patch in one step: for each axis and each cell of
// the downwind face, the dye per unit of length.
type Outflow struct {
	From square
	Flux [2][patchSide]int64
}

// initialPatches returns leaves under k that resolve a disc of dye.
func initialPatches(k Key, depth int) (leaves []Patch) {
	p, s := Patch{Key: k, Depth: depth}, k.square(depth)
	width, domain := s.side/patchSide, float64(int(patchSide)<<depth)
	for x := range patchSide {
		for y := range patchSide {
			u, v := s.corner[0]+x*width+width/2, s.corner[1]+y*width+width/2
			if math.Hypot(float64(u)/domain-0.27, float64(v)/domain-0.22) < 0.15 {
				p.Dye[x][y] = int64(width*width) * fullDensity
			}
		}
	}
	if p.wish() <= k.level() {
		return []Patch{p}
	}
	for quadrant := range 4 {
		leaves = append(leaves, initialPatches(k.child(quadrant), depth)...)
	}
	return leaves
}

// cell returns the cell that is i along an axis and j across it.
func (p *Patch) cell(axis, i, j int) *int64 {
	if axis == 0 {
		return &p.Dye[i][j]
	}
	return &p.Dye[j][i]
}

func (p *Patch) cellWidth() int64 { return 1 << (p.Depth - p.Key.level()) }

// blow moves dye one step along the diagonal, by the upwind scheme. What crosses
// the patch's faces is returned. The walls of the domain let nothing through.
func (p *Patch) blow() Outflow {
	old, width := *p, p.cellWidth()
	out := Outflow{From: p.Key.square(p.Depth)}
	for axis := range 2 {
		wall := out.From.corner[axis]+out.From.side == patchSide<<p.Depth
		for i := range patchSide {
			for j := range patchSide {
				flux := *old.cell(axis, i, j) / (width * width * stepsPerCell)
				switch {
				case i < patchSide-1:
					*p.cell(axis, i+1, j) += flux * width
				case wall:
					continue
				default:
					out.Flux[axis][j] = flux
				}
				*p.cell(axis, i, j) -= flux * width
			}
		}
	}
	return out
}

// absorb adds the part of a neighbour's outflow that enters p. Their levels may
// differ by any amount.
func (p *Patch) absorb(in Outflow) {
	s := p.Key.square(p.Depth)
	ours, theirs := s.side/patchSide, in.From.side/patchSide
	for axis, face := range in.Flux {
		if in.From.corner[axis]+in.From.side != s.corner[axis] {
			continue
		}
		for j := range patchSide {
			for k, flux := range face {
				shared := overlap(s.corner[1-axis]+j*ours, ours, in.From.corner[1-axis]+k*theirs, theirs)
				*p.cell(axis, 0, j) += flux * int64(max(shared, 0))
			}
		}
	}
}

// wish returns the level that would suit the patch.
func (p *Patch) wish() int {
	var jump int64
	for axis := range 2 {
		for i := range patchSide - 1 {
			for j := range patchSide {
				d := *p.cell(axis, i+1, j) - *p.cell(axis, i, j)
				jump = max(jump, d, -d)
			}
		}
	}
	level, area := p.Key.level(), p.cellWidth()*p.cellWidth()
	switch {
	case jump > refineAbove*area:
		return min(level+1, p.Depth)
	case jump < coarsenBelow*area:
		return max(level-1, 0)
	}
	return level
}

// decide returns the next level of k, given its wish and those of its
// neighbours. Only four siblings that all wish it can merge.
func decide(k Key, wishes map[Key]int) int {
	if wishes[k] >= k.level() {
		return wishes[k]
	}
	for _, sibling := range k.parent().at(k.level()) {
		if wish, isLeaf := wishes[sibling]; !isLeaf || wish >= k.level() {
			return k.level()
		}
	}
	return k.level() - 1
}

// take adds the dye of from that lies in p. from is p itself at an earlier time,
// its parent or one of its children. take returns the area that they share.
func (p *Patch) take(from *Patch) (area int) {
	const half = patchSide / 2
	for x := range patchSide {
		for y := range patchSide {
			switch {
			case from.Key == p.Key:
				p.Dye[x][y] += from.Dye[x][y]
			case from.Key.level() > p.Key.level():
				q := from.Key.quadrant()
				p.Dye[q&1*half+x/2][q>>1*half+y/2] += from.Dye[x][y]
			default:
				q := p.Key.quadrant()
				// The four shares add up to the whole, whatever the remainder.
				p.Dye[x][y] += (from.Dye[q&1*half+x/2][q>>1*half+y/2] + int64(x%2+y%2*2)) / 4
			}
		}
	}
	return min(p.area(), from.area())
}

func (p *Patch) area() int {
	side := patchSide * int(p.cellWidth())
	return side * side
}

func (p *Patch) total() (dye int64) {
	for _, column := range p.Dye {
		for _, d := range column {
			dye += d
		}
	}
	return dye
}
