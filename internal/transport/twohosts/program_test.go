//go:build ibverbs && linux

package twohosts_test

import (
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/charmgo-hpc/charmgo/chare"
)

// In each step every cell sends small messages with priorities and a large one, puts, gets
// and adds remotely, contributes to a sum, and moves. All that it was given goes into its block.
const (
	cells      = 4
	blockWords = 16 << 10 // far above the size for a rendezvous
	notes      = 12       // small messages to each cell
	savedAt    = 1        // the step after which the checkpoint is written
	steps      = 3
)

// The parts of a cell's exposed memory.
const (
	blockAt   = 0
	putAt     = blockWords
	counterAt = 2 * blockWords
)

func firstBlock(i int) []uint64 {
	block := make([]uint64, blockWords)
	for w := range block {
		block[w] = uint64(i*blockWords + w)
	}
	return block
}

// fold changes a block by all that its cell was given in a step, and returns its sum.
func fold(block, sent, put, got []uint64, noted, counter uint64) (sum uint64) {
	for w := range block {
		x := (block[w] + 3*sent[w] + 5*put[w] + 7*got[w] + 11*noted + 13*counter) * 0x9e3779b97f4a7c15
		block[w] = x ^ x>>29
		sum += block[w]
	}
	return sum
}

// answer returns the sum of each step, without the runtime.
func answer() (sums []uint64) {
	var blocks [cells][]uint64
	for i := range blocks {
		blocks[i] = firstBlock(i)
	}
	for range steps {
		var sum, noted, counter uint64
		old := blocks
		for _, block := range old {
			counter += block[0]
			for _, word := range block[:notes] {
				noted += word
			}
		}
		for i := range blocks {
			blocks[i] = slices.Clone(old[i])
			sum += fold(blocks[i], old[(i+cells-1)%cells], old[(i+cells-2)%cells], old[(i+3)%cells], noted, counter)
		}
		sums = append(sums, sum)
	}
	return sums
}

type cell struct {
	exposed   []uint64
	sent, got []uint64
	noted     uint64
}

type regions = []chare.Region[uint64]

func init() {
	chare.Entry((*cell).init)
	chare.Entry((*cell).expose)
	chare.Entry((*cell).exchange)
	chare.Entry((*cell).note)
	chare.Entry((*cell).take)
	chare.Entry((*cell).fold)
}

func (x *cell) block() []uint64 { return x.exposed[blockAt:][:blockWords] }

func (x *cell) init(c *chare.Ctx, _ chare.None) {
	x.exposed = make([]uint64, counterAt+1)
	copy(x.block(), firstBlock(c.Index()[0]))
}

func (x *cell) expose(c *chare.Ctx, to chare.Callback[regions]) {
	chare.Gather(c, chare.Expose(c, x.exposed), to)
}

func (x *cell) exchange(c *chare.Ctx, all regions) {
	i, array := c.Index()[0], chare.ArrayOf[cell](c)
	x.got = make([]uint64, blockWords)
	chare.Send(c, array.At((i+1)%cells), (*cell).take, x.block(), chare.Priority(int64(i-1)))
	all[(i+2)%cells].Put(c, putAt, x.block(), chare.Callback[error]{})
	all[(i+3)%cells].Get(c, blockAt, x.got, chare.Callback[error]{})
	for to, region := range all {
		chare.FetchAdd(c, region, counterAt, x.block()[0], chare.Callback[chare.Fetched[uint64]]{})
		for n, word := range x.block()[:notes] {
			chare.Send(c, array.At(to), (*cell).note, word, chare.Priority(int64(n-notes/2)))
		}
	}
}

func (x *cell) note(_ *chare.Ctx, word uint64)    { x.noted += word }
func (x *cell) take(_ *chare.Ctx, block []uint64) { x.sent = block }

func (x *cell) fold(c *chare.Ctx, to chare.Callback[uint64]) {
	put := x.exposed[putAt:][:blockWords]
	chare.Contribute(c, fold(x.block(), x.sent, put, x.got, x.noted, x.exposed[counterAt]), chare.Sum[uint64](), to)
	clear(x.exposed[putAt:])
	*x = cell{exposed: x.exposed}
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
}

type witness struct{}

func init() { chare.Entry((*witness).init) }

func (*witness) init(c *chare.Ctx, _ chare.None) {
	host, err := os.Hostname()
	if err != nil {
		c.Abort(err)
	}
	fmt.Printf("pid %d on %s\n", os.Getpid(), host)
	c.Destroy()
}

// program prints the sum of each step. One that saves itself goes on until it is killed.
func program() {
	folder := flag.String("save", "", "the folder for the checkpoint")
	flag.Parse()
	chare.Main(func(c *chare.Ctx) error {
		var s struct {
			Cells chare.Array[cell]
			Sums  []uint64
		}
		if !chare.Restored(c, &s) {
			s.Cells = chare.NewArray(c, chare.Shape{cells}, (*cell).init, chare.None{})
		}
		for pe := range c.NumPEs() {
			chare.New(c, (*witness).init, chare.None{}, chare.OnPE(pe))
		}
		fmt.Println("begins after step", len(s.Sums))
		for len(s.Sums) < steps || *folder != "" {
			all, sum := chare.NewFuture[regions](c), chare.NewFuture[uint64](c)
			chare.Broadcast(c, s.Cells, (*cell).expose, all.Callback())
			chare.Broadcast(c, s.Cells, (*cell).exchange, all.Get(c))
			chare.WaitQuiescence(c)
			chare.Broadcast(c, s.Cells, (*cell).fold, sum.Callback())
			s.Sums = append(s.Sums, sum.Get(c))
			chare.WaitQuiescence(c)
			if len(s.Sums) == savedAt {
				if err := chare.Checkpoint(c, *folder, s); err != nil {
					return err
				}
				fmt.Println("saved")
			}
		}
		fmt.Println("sums", s.Sums)
		return nil
	})
}
