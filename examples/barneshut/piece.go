package main

import "github.com/charmgo-hpc/charmgo/chare"

// Whatever makes another PE wait goes first, and the work that needs no message
// fills the gaps.
var (
	urgent = chare.Priority(-1) // requests for nodes, and their replies
	remote = chare.Priority(1)  // walks over other pieces' trees, which make requests
	local  = chare.Priority(2)  // walks over a piece's own tree
)

// A Piece owns some of the bodies, and a tree over them.
type Piece struct {
	PieceSetup
	tree   Tree
	paused map[Ref][]int // the buckets that need the contents of a node to go on
}

// A PieceSetup is what a piece is made from.
type PieceSetup struct {
	Bodies []Body
	Theta  float64
	Caches chare.Group[Cache]
}

// A Request asks a piece to open one of its nodes.
type Request struct {
	Ref   Ref
	Reply chare.Callback[Opened]
}

func init() {
	chare.Entry((*Piece).Init)
	chare.Entry((*Piece).Build)
	chare.Entry((*Piece).WalkRemote)
	chare.Entry((*Piece).WalkLocal)
	chare.Entry((*Piece).Open)
	chare.Entry((*Piece).Resume).Borrowed()
	chare.Entry((*Piece).Move)
	chare.Entry((*Piece).Report)
}

// Init takes the piece's bodies.
func (p *Piece) Init(_ *chare.Ctx, s PieceSetup) {
	p.PieceSetup, p.paused = s, map[Ref][]int{}
}

// Build begins a step. Once all trees stand, every piece gets their roots.
func (p *Piece) Build(c *chare.Ctx, _ chare.None) {
	for i := range p.Bodies {
		p.Bodies[i].Acceleration = [3]float64{}
	}
	p.tree = newTree(c.Index()[0], p.Bodies)
	chare.Gather(c, p.tree.Root, chare.ToAll(chare.ArrayOf[Piece](c), (*Piece).WalkRemote, remote))
	chare.Send(c, chare.Self[Piece](c), (*Piece).WalkLocal, 0, local)
}

// WalkRemote starts each bucket on the trees of the other pieces.
func (p *Piece) WalkRemote(c *chare.Ctx, roots []Node) {
	own := c.Index()[0]
	for bucket := range p.tree.Buckets {
		p.walk(c, bucket, roots[:own])
		p.walk(c, bucket, roots[own+1:])
	}
}

// WalkLocal takes one bucket through the piece's own tree, then lets more urgent
// messages run.
func (p *Piece) WalkLocal(c *chare.Ctx, bucket int) {
	p.walk(c, bucket, []Node{p.tree.Root})
	if bucket+1 < len(p.tree.Buckets) {
		chare.Send(c, chare.Self[Piece](c), (*Piece).WalkLocal, bucket+1, local)
	}
}

// Open answers a cache.
func (p *Piece) Open(c *chare.Ctx, r Request) {
	r.Reply.Send(c, Opened{r.Ref, p.tree.Contents[r.Ref.Node]})
}

// Resume goes on with the walks that needed a node.
func (p *Piece) Resume(c *chare.Ctx, o Opened) {
	buckets := p.paused[o.Ref]
	delete(p.paused, o.Ref)
	for _, bucket := range buckets {
		p.walk(c, bucket, o.Contents)
	}
}

// walk adds the pull of nodes to a bucket's bodies, opening those that are near.
func (p *Piece) walk(c *chare.Ctx, bucket int, nodes []Node) {
	b := &p.tree.Buckets[bucket]
	for i := range nodes {
		n := &nodes[i]
		if n.farFrom(b, p.Theta) {
			attract(p.Bodies[b.First:b.End], n.Centre, n.Mass)
		} else if contents := p.open(c, n.Ref); contents != nil {
			p.walk(c, bucket, contents)
		} else {
			p.paused[n.Ref] = append(p.paused[n.Ref], bucket)
		}
	}
}

// open returns the contents of a node, or nil if they are on their way.
func (p *Piece) open(c *chare.Ctx, ref Ref) []Node {
	switch {
	case ref.Piece == p.tree.Root.Ref.Piece:
		return p.tree.Contents[ref.Node]
	case p.paused[ref] != nil:
		return nil
	}
	return p.Caches.Local(c).lookUp(c, ref, p.Caches)
}

// Move ends a step.
func (p *Piece) Move(*chare.Ctx, chare.None) {
	for i := range p.Bodies {
		b := &p.Bodies[i]
		for axis, a := range b.Acceleration {
			b.Velocity[axis] += a * timeStep
			b.Position[axis] += b.Velocity[axis] * timeStep
		}
	}
}

// Report gathers the bodies of all pieces.
func (p *Piece) Report(c *chare.Ctx, bodies chare.Callback[[][]Body]) {
	chare.Gather(c, p.Bodies, bodies)
}
