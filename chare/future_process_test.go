package chare_test

import (
	"os"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// No entry has a stranger in its argument or its result, so a process meets the type only if it
// makes one.
type stranger struct{ Counts []int }

var (
	awaitStranger = callable(func(_ *mover, c *ctx, _ none) chare.Future[stranger] { return chare.NewFuture[stranger](c) })
	addStranger   = entry(func(_ *mover, c *ctx, to chare.Callback[stranger]) {
		chare.Contribute(c, stranger{[]int{1, c.Index()[0]}}, chare.Sum[stranger](), to)
	})
)

func init() {
	programs["strangers"] = func() { // each run takes one step, and saves in the folder of its argument
		chare.Main(func(c *ctx) error {
			var s struct {
				Run        int
				Movers     chare.Array[mover]
				One, Total chare.Future[stranger]
			}
			chare.Restored(c, &s)
			switch s.Run++; s.Run {
			case 1:
				s.Movers = chare.NewArray(c, chare.Shape{2}, idle, none{})
				s.One = chare.Call(c, s.Movers.At(1), awaitStranger, none{}).Get(c)
				s.Total = chare.Call(c, s.Movers.At(1), awaitStranger, none{}).Get(c)
				chare.Send(c, s.Movers.At(0), addStranger, s.Total.Callback())
			case 2:
				s.One.Callback().Send(c, stranger{[]int{7}})
			default:
				chare.Send(c, s.Movers.At(1), addStranger, s.Total.Callback())
				expect(c, "the futures", []stranger{s.One.Get(c), s.Total.Get(c)}, []stranger{{[]int{7}}, {[]int{2, 1}}})
			}
			return chare.Checkpoint(c, os.Args[1], s)
		})
	}
}

func TestAProcessSavesFuturesOfATypeThatItHasNeverMet(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{{"+p2"}, {"+p2", "+restart", dir}, {"+p3", "+restart", dir}} {
		jobtest.Run(t, jobtest.Job{Program: "strangers", Args: append(args, dir)}).OK(t)
	}
}
