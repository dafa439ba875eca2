package shuffle_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

type walker struct{}

// The simulator's PEs share one memory.
var moves, lastPE int

func init() {
	chare.Entry((*walker).Stay)
	chare.Entry((*walker).Go)
}

func (*walker) Stay(*chare.Ctx, chare.None) {}
func (*walker) Go(c *chare.Ctx, pe int)     { c.MigrateTo(pe) }
func (*walker) Arrived(c *chare.Ctx)        { moves, lastPE = moves+1, c.PE() }

const calls = 40

// movesOf counts the moves of a chare over some calls.
func movesOf(c *chare.Ctx, w chare.Proxy[walker]) int {
	chare.WaitQuiescence(c)
	moves = 0
	for range calls {
		chare.Send(c, w, (*walker).Stay, chare.None{})
		chare.WaitQuiescence(c)
	}
	return moves
}

func element(c *chare.Ctx) chare.Proxy[walker] {
	return chare.NewArray(c, chare.Shape{1}, (*walker).Stay, chare.None{}).At(0)
}

func TestElementsMoveAsOftenAsAsked(t *testing.T) {
	for _, want := range []struct {
		chance      float64
		least, most int
	}{{0, 0, 0}, {0.2, 1, calls / 2}, {1, calls / 2, calls}} { // a draw may be of the PE that it is on
		charetest.Run(t, charetest.Config{PEs: 8, Seeds: 3, Migrate: want.chance}, func(c *chare.Ctx) error {
			if n := movesOf(c, element(c)); n < want.least || n > want.most {
				t.Errorf("%d moves in %d calls, want %+v", n, calls, want)
			}
			return nil
		})
	}
}

func TestOtherCharesStay(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 3, Migrate: 1}, func(c *chare.Ctx) error {
		single := movesOf(c, chare.New(c, (*walker).Stay, chare.None{}))
		member := movesOf(c, chare.NewGroup(c, (*walker).Stay, chare.None{}).At(1))
		if single != 0 || member != 0 {
			t.Errorf("a single chare moved %d times, and a group's member %d", single, member)
		}
		return nil
	})
}

func TestTheProgramsOwnMoveWins(t *testing.T) {
	charetest.Run(t, charetest.Config{Migrate: 1}, func(c *chare.Ctx) error {
		moves = 0
		a := chare.NewSparseArray[walker](c, chare.Shape{1})
		chare.Insert(c, a.At(0), (*walker).Go, 2, chare.OnPE(1))
		chare.WaitQuiescence(c)
		if moves != 1 || lastPE != 2 {
			t.Errorf("%d moves, the last to PE %d; want one, to PE 2", moves, lastPE)
		}
		return nil
	})
}
