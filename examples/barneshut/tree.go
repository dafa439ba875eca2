package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	softening  = 0.02 // keeps close encounters finite, and a body's pull on itself zero
	bucketSize = 16   // the most bodies in a leaf
	timeStep   = 0.01
)

// A Body is a star. All of them together have mass 1.
type Body struct {
	Position, Velocity, Acceleration [3]float64
	Mass                             float64
}

// A Ref names a node of one piece's tree.
type Ref struct{ Piece, Node int }

// A Node is what a set of bodies looks like from afar. A single body has radius 0.
type Node struct {
	Centre       [3]float64
	Mass, Radius float64
	Ref          Ref
}

// A Tree is a k-d tree over the bodies of one piece.
type Tree struct {
	Root     Node
	Contents [][]Node // by Ref.Node: two subtrees, or the bodies of a leaf
	Buckets  []Bucket
}

// A Bucket is the bodies of a leaf. They walk the trees together.
type Bucket struct {
	First, End int
	Low, High  [3]float64 // the box around them
}

// plummer returns a star cluster that is dense in the middle.
func plummer(n int) []Body {
	random := rand.New(rand.NewPCG(1, 2))
	bodies := make([]Body, n)
	for i := range bodies {
		b := &bodies[i]
		b.Mass = 1 / float64(n)
		r := 1 / math.Sqrt(math.Pow(0.99*random.Float64(), -2.0/3)-1)
		dispersion := math.Sqrt(1 / (6 * math.Hypot(1, r)))
		direction := [3]float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}
		for axis, x := range direction {
			b.Position[axis] = r * x / distance(direction, [3]float64{})
			b.Velocity[axis] = dispersion * random.NormFloat64()
		}
	}
	return bodies
}

func bounds(bodies []Body) (low, high [3]float64) {
	low, high = bodies[0].Position, bodies[0].Position
	for _, b := range bodies {
		for axis, x := range b.Position {
			low[axis], high[axis] = min(low[axis], x), max(high[axis], x)
		}
	}
	return low, high
}

// sortAlongWidest orders bodies along the axis on which they spread most.
func sortAlongWidest(bodies []Body) {
	low, high := bounds(bodies)
	widest := 0
	for axis := range low {
		if high[axis]-low[axis] > high[widest]-low[widest] {
			widest = axis
		}
	}
	slices.SortFunc(bodies, func(a, b Body) int { return cmp.Compare(a.Position[widest], b.Position[widest]) })
}

// divide cuts bodies into n compact groups of nearly equal size.
func divide(bodies []Body, n int) [][]Body {
	if n == 1 {
		return [][]Body{bodies}
	}
	sortAlongWidest(bodies)
	cut := len(bodies) * (n / 2) / n
	return append(divide(bodies[:cut], n/2), divide(bodies[cut:], n-n/2)...)
}

// newTree reorders bodies so that those of a bucket are next to each other.
func newTree(piece int, bodies []Body) (t Tree) {
	var build func(first, end int) Node
	build = func(first, end int) Node {
		node := summarise(bodies[first:end])
		var contents []Node
		if end-first > bucketSize {
			sortAlongWidest(bodies[first:end])
			middle := (first + end) / 2
			contents = []Node{build(first, middle), build(middle, end)}
		} else {
			for _, b := range bodies[first:end] {
				contents = append(contents, Node{Centre: b.Position, Mass: b.Mass})
			}
			low, high := bounds(bodies[first:end])
			t.Buckets = append(t.Buckets, Bucket{first, end, low, high})
		}
		node.Ref = Ref{piece, len(t.Contents)}
		t.Contents = append(t.Contents, contents)
		return node
	}
	t.Root = build(0, len(bodies))
	return t
}

func summarise(bodies []Body) (n Node) {
	for _, b := range bodies {
		n.Mass += b.Mass
	}
	for _, b := range bodies {
		for axis, x := range b.Position {
			n.Centre[axis] += x * (b.Mass / n.Mass)
		}
	}
	for _, b := range bodies {
		n.Radius = max(n.Radius, distance(b.Position, n.Centre))
	}
	return n
}

// farFrom reports whether n's radius looks smaller than the angle theta from all of b.
func (n *Node) farFrom(b *Bucket, theta float64) bool {
	if n.Radius == 0 {
		return true
	}
	var nearest [3]float64
	for axis, x := range n.Centre {
		nearest[axis] = min(max(x, b.Low[axis]), b.High[axis])
	}
	return n.Radius < theta*distance(n.Centre, nearest)
}

// attract adds the pull of a point mass to the accelerations of bodies.
func attract(bodies []Body, at [3]float64, mass float64) {
	for i := range bodies {
		b := &bodies[i]
		x, y, z := at[0]-b.Position[0], at[1]-b.Position[1], at[2]-b.Position[2]
		r2 := x*x + y*y + z*z + softening*softening
		pull := mass / (r2 * math.Sqrt(r2))
		b.Acceleration[0] += pull * x
		b.Acceleration[1] += pull * y
		b.Acceleration[2] += pull * z
	}
}

func distance(a, b [3]float64) float64 {
	x, y, z := a[0]-b[0], a[1]-b[1], a[2]-b[2]
	return math.Sqrt(x*x + y*y + z*z)
}
