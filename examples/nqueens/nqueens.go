// Nqueens counts the ways to place n queens on a chessboard so that none attacks
// another. The search tree is irregular and nobody keeps track of it: each chare
// adds to a counter on its own PE, and Finish tells when the search is over.
//
//	go run ./charmrun +p2 ./examples/nqueens -n 14
package main

import (
	"flag"
	"fmt"
	"iter"
	"math/bits"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Board has queens in its first rows. Each field has one bit for each square
// of the next row.
type Board struct {
	Empty       uint32 // columns without a queen
	Left, Right uint32 // squares attacked along a diagonal
}

// moves yields the boards that have one more queen.
func (b Board) moves() iter.Seq[Board] {
	return func(yield func(Board) bool) {
		for safe := b.Empty &^ (b.Left | b.Right); safe != 0; safe &= safe - 1 {
			queen := safe & -safe
			if !yield(Board{b.Empty &^ queen, (b.Left | queen) << 1, (b.Right | queen) >> 1}) {
				return
			}
		}
	}
}

func (b Board) rowsLeft() int { return bits.OnesCount32(b.Empty) }

func (b Board) solutions() (n int64) {
	if b.Empty == 0 {
		return 1
	}
	for next := range b.moves() {
		n += next.solutions()
	}
	return n
}

// A Counter holds the number of solutions found on one PE.
type Counter struct {
	found int64
}

// A Task is a branch of the search.
type Task struct {
	Board    Board
	Grain    int // this many rows are not worth a chare
	Counters chare.Group[Counter]
}

// A Searcher lives for one task.
type Searcher struct{}

func init() {
	chare.Entry((*Counter).Init)
	chare.Entry((*Counter).Report)
	chare.Entry((*Searcher).Search)
}

// Init has nothing to do: a zero Counter is ready.
func (*Counter) Init(*chare.Ctx, chare.None) {}

// Report sums the counters of all PEs.
func (n *Counter) Report(c *chare.Ctx, total chare.Callback[int64]) {
	chare.Contribute(c, n.found, chare.Sum[int64](), total)
}

// Search solves a small task, and splits a large one.
func (*Searcher) Search(c *chare.Ctx, t Task) {
	c.Destroy() // takes effect when the method returns
	if t.Board.rowsLeft() <= t.Grain {
		t.Counters.Local(c).found += t.Board.solutions()
		return
	}
	for next := range t.Board.moves() {
		chare.New(c, (*Searcher).Search, Task{next, t.Grain, t.Counters})
	}
}

// count returns the number of solutions for n queens.
func count(c *chare.Ctx, n, grain int) int64 {
	counters := chare.NewGroup(c, (*Counter).Init, chare.None{})
	chare.Finish(c, func() {
		chare.New(c, (*Searcher).Search, Task{Board{Empty: 1<<n - 1}, grain, counters})
	})

	total := chare.NewFuture[int64](c)
	chare.Broadcast(c, counters, (*Counter).Report, total.Callback())
	return total.Get(c)
}

func main() {
	n := flag.Int("n", 14, "queens, from 1 to 27")
	grain := flag.Int("grain", 10, "rows that one chare searches alone")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		if *n < 1 || *n > 27 {
			return fmt.Errorf("-n %d: want 1 to 27", *n)
		}
		if *grain < 0 {
			return fmt.Errorf("-grain %d: want at least 0", *grain)
		}
		fmt.Printf("%d queens: %d solutions\n", *n, count(c, *n, *grain))
		return nil
	})
}
