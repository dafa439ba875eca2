package main

import (
	"sync"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Pair computes the forces between two cells, or within one. Its index is
// those of both, so the array of pairs has six dimensions and is almost empty.
// Nearly all of the work is here, and it differs from pair to pair.
type Pair struct {
	PairSetup
	waiting  bool
	first    Positions // of the cell that came first, while waiting for the other
	balanced chare.Callback[chare.None]
}

// A PairSetup is what a pair is made from.
type PairSetup struct {
	Box    Box
	Offset Offset // from the first cell of the index to the second
}

// Positions are those of one cell's atoms.
type Positions struct {
	Cell  chare.Proxy[Cell]
	Pairs chare.Section[Pair]
	At    []Vec
}

func init() {
	chare.Entry((*Pair).Init)
	chare.Entry((*Pair).Take).Borrowed()
	chare.Entry((*Pair).Balance)
	chare.Entry((*Pair).Resume)
}

func pairIndex(a, b chare.Index) chare.Index {
	return chare.Index{a[0], a[1], a[2], b[0], b[1], b[2]}
}

// Init keeps the setup.
func (p *Pair) Init(_ *chare.Ctx, s PairSetup) { p.PairSetup = s }

// scratch holds force buffers. Sharing a few keeps them in the CPU's cache.
var scratch = sync.Pool{New: func() any { return new([2]Forces) }}

// Take computes once it has the positions of both cells. Neither can be a step
// ahead, for it needs this pair's forces to go on.
func (p *Pair) Take(c *chare.Ctx, b Positions) {
	alone := p.Offset == Offset{}
	if !alone && !p.waiting {
		// The slice is borrowed, so keeping it takes a copy.
		p.first, p.waiting = Positions{b.Cell, b.Pairs, append(p.first.At[:0], b.At...)}, true
		return
	}
	p.waiting = false

	f := scratch.Get().(*[2]Forces)
	defer scratch.Put(f)
	if alone {
		p.Box.interact(b.At, b.At, p.Offset, &f[0], &f[1])
		f[0].add(f[1])
		b.answer(c, f[0])
		return
	}
	a := p.first
	if pairIndex(a.Cell.Index(), b.Cell.Index()) != c.Index() {
		a, b = b, a
	}
	p.Box.interact(a.At, b.At, p.Offset, &f[0], &f[1])
	a.answer(c, f[0])
	b.answer(c, f[1])
}

// answer adds f to the sum over the pairs of the cell.
func (from Positions) answer(c *chare.Ctx, f Forces) {
	chare.Contribute(c, f, chare.Sum[Forces](), chare.To(from.Cell, (*Cell).Move), chare.Over(from.Pairs))
}

// Balance lets the runtime move pairs, by the time that each has taken.
func (p *Pair) Balance(c *chare.Ctx, done chare.Callback[chare.None]) {
	p.balanced = done
	chare.AtSync(c, (*Pair).Resume)
}

// Resume runs after balancing, perhaps on another PE.
func (p *Pair) Resume(c *chare.Ctx, _ chare.None) { chare.Arrive(c, p.balanced) }
