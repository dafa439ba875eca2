package main

import "github.com/charmgo-hpc/charmgo/chare"

const (
	order = 2048 // of the matrix
	tile  = 32
)

// Way is how the program is written.
type Way int

const (
	plain Way = iota // as its Charm++ peer: a method sends all blocks from one slice, and receivers borrow them
	paced            // likewise, but a method sends one block, as its MPI peer exchanges one at a time
	naive            // a new slice for each block, which is held until its step and then copied
)

var ways = map[string]Way{"transpose": plain, "paced": paced, "naive": naive}

// Setup is what a slab starts with.
type Setup struct {
	Way   Way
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
	way                Way
	matrices           [2][]float64
	packed             []float64 // serves every send
	step, steps        int
	blocks             [2]int // that have come, for an even and an odd step
	done               chare.Callback[chare.None]
}

func init() {
	chare.Entry((*Slab).Init)
	chare.Entry((*Slab).Start)
	chare.Entry((*Slab).SendFrom)
	chare.Entry((*Slab).Take).Borrowed()
	chare.Entry((*Slab).TakeInTurn).WhenTag(func(s *Slab) int { return s.step }, func(b Block) int { return b.Step })
	chare.Entry((*Slab).Check)
}

// Init gives each entry of the first matrix its own number.
func (s *Slab) Init(c *chare.Ctx, setup Setup) {
	s.all, s.index, s.way = chare.ArrayOf[Slab](c), c.Index()[0], setup.Way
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
	s.SendFrom(c, 1)
}

// SendFrom sends this step's blocks to the slabs from a distance on, and then places its own.
func (s *Slab) SendFrom(c *chare.Ctx, distance int) {
	for distance < s.width {
		s.sendBlock(c, (s.index+distance)%s.width)
		if distance++; s.way == paced { // the blocks that have come meanwhile run first
			chare.Send(c, s.all.At(s.index), (*Slab).SendFrom, distance)
			return
		}
	}
	s.place(c, s.step, s.index, s.matrices[s.step&1][s.index*s.rows:], order)
}

func (s *Slab) sendBlock(c *chare.Ctx, to int) {
	packed, take := s.packed, (*Slab).Take
	if s.way == naive {
		packed, take = make([]float64, s.rows*s.rows), (*Slab).TakeInTurn
	}
	from := s.matrices[s.step&1][to*s.rows:]
	for row := range s.rows {
		copy(packed[row*s.rows:][:s.rows], from[row*order:])
	}
	chare.Send(c, s.all.At(to), take, Block{s.step, s.index, packed})
}

// Take stores a block. One that is a step early need not wait: its sender has had this
// slab's block, so the square that it overwrites has been sent.
func (s *Slab) Take(c *chare.Ctx, b Block) { s.place(c, b.Step, b.From, b.Data, s.rows) }

// TakeInTurn is Take for a copy of the block, which is held until its step.
func (s *Slab) TakeInTurn(c *chare.Ctx, b Block) { s.Take(c, b) }

// place writes the transpose of a slab's block, whose rows are stride apart. The last
// of a step starts the next.
func (s *Slab) place(c *chare.Ctx, step, from int, block []float64, stride int) {
	transpose(s.matrices[(step+1)&1][from*s.rows:], block, s.rows, stride)
	if s.blocks[step&1]++; s.blocks[step&1] < s.width {
		return
	}
	s.blocks[step&1] = 0
	if s.step++; s.step < s.steps {
		s.SendFrom(c, 1)
	} else {
		chare.Arrive(c, s.done)
	}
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
