package main

import "github.com/charmgo-hpc/charmgo/chare"

const (
	order = 2048 // of the matrix
	tile  = 32
)

// Setup is what a slab starts with.
type Setup struct {
	Naive bool
	Ready chare.Callback[chare.None]
}

// Pass is a number of transposes.
type Pass struct {
	Count int
	Done  chare.Callback[chare.None]
}

// Block is the square of one slab that another needs for a step.
type Block struct {
	Step, From int
	Data       []float64
}

// Slab is some rows of two matrices. Step s transposes matrix s%2 into the other.
type Slab struct {
	all                chare.Array[Slab]
	index, width, rows int
	naive              bool
	matrices           [2][]float64
	packed             []float64 // serves every send
	step, steps        int
	blocks             [2]int // that have come, for an even and an odd step
	done               chare.Callback[chare.None]
}

func init() {
	chare.Entry((*Slab).Init)
	chare.Entry((*Slab).Start)
	chare.Entry((*Slab).Take).Borrowed()
	chare.Entry((*Slab).TakeInTurn).WhenTag(func(s *Slab) int { return s.step }, func(b Block) int { return b.Step })
	chare.Entry((*Slab).Check)
}

// Init gives each entry of the first matrix its own number.
func (s *Slab) Init(c *chare.Ctx, setup Setup) {
	s.all, s.index, s.naive = chare.ArrayOf[Slab](c), c.Index()[0], setup.Naive
	s.width = s.all.Shape()[0]
	s.rows = order / s.width
	s.matrices = [2][]float64{make([]float64, s.rows*order), make([]float64, s.rows*order)}
	s.packed = make([]float64, s.rows*s.rows)
	for i := range s.matrices[0] {
		s.matrices[0][i] = float64(s.index*s.rows*order + i)
	}
	chare.Arrive(c, setup.Ready)
}

// Start begins a pass.
func (s *Slab) Start(c *chare.Ctx, pass Pass) {
	s.done = pass.Done
	s.steps += pass.Count
	s.sendBlocks(c)
	s.advance(c)
}

func (s *Slab) sendBlocks(c *chare.Ctx) {
	from := s.matrices[s.step&1]
	for i := 1; i < s.width; i++ {
		to := (s.index + i) % s.width
		packed, take := s.packed, (*Slab).Take
		if s.naive {
			packed, take = make([]float64, s.rows*s.rows), (*Slab).TakeInTurn
		}
		for row := range s.rows {
			copy(packed[row*s.rows:][:s.rows], from[row*order+to*s.rows:])
		}
		chare.Send(c, s.all.At(to), take, Block{s.step, s.index, packed})
	}
	s.place(s.step, s.index, from[s.index*s.rows:], order)
}

// Take stores a block. One that is a step early need not wait: its sender has had this
// slab's block, so the matrix that it overwrites has been sent.
func (s *Slab) Take(c *chare.Ctx, b Block) {
	s.place(b.Step, b.From, b.Data, s.rows)
	s.advance(c)
}

// TakeInTurn is Take for a copy of the block, which is held until its step.
func (s *Slab) TakeInTurn(c *chare.Ctx, b Block) { s.Take(c, b) }

// place writes the transpose of a slab's block, whose rows are stride apart.
func (s *Slab) place(step, from int, block []float64, stride int) {
	transpose(s.matrices[(step+1)&1][from*s.rows:], block, s.rows, stride)
	s.blocks[step&1]++
}

func transpose(dst, src []float64, n, stride int) {
	for top := 0; top < n; top += tile {
		for left := 0; left < n; left += tile {
			for i := top; i < top+tile; i++ {
				copyColumn((*[tile]float64)(dst[i*order+left:]), src[left*stride+i:], stride)
			}
		}
	}
}

// copyColumn is unrolled, as a C compiler unrolls the peers' loop.
func copyColumn(row *[tile]float64, src []float64, stride int) {
	for j, at := 0, 0; j <= tile-4; j, at = j+4, at+4*stride {
		row[j], row[j+1], row[j+2], row[j+3] = src[at], src[at+stride], src[at+2*stride], src[at+3*stride]
	}
}

func (s *Slab) advance(c *chare.Ctx) {
	for s.step < s.steps && s.blocks[s.step&1] == s.width {
		s.blocks[s.step&1] = 0
		if s.step++; s.step < s.steps {
			s.sendBlocks(c)
		} else {
			chare.Arrive(c, s.done)
		}
	}
}

// Check counts the wrong entries, after an odd number of steps.
func (s *Slab) Check(c *chare.Ctx, to chare.Callback[int]) {
	wrong := 0
	for at := range s.rows * order {
		i, j := s.index*s.rows+at/order, at%order
		if s.matrices[1][at] != float64(j*order+i) {
			wrong++
		}
	}
	chare.Contribute(c, wrong, chare.Sum[int](), to)
}
