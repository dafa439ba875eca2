package seed_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// events is written by one PE only.
var events []string

type sprout struct{ n int }

func init() {
	chare.Entry((*sprout).Init)
	chare.Entry((*sprout).Branch)
	chare.Entry((*sprout).Poke)
}

func (s *sprout) Init(_ *chare.Ctx, n int) {
	s.n = n
	events = append(events, fmt.Sprint(n))
}

// Branch grows a binary tree of seven, numbered by levels.
func (s *sprout) Branch(c *chare.Ctx, n int) {
	s.Init(c, n)
	if n < 4 {
		chare.New(c, (*sprout).Branch, 2*n)
		chare.New(c, (*sprout).Branch, 2*n+1)
	}
}

func (s *sprout) Poke(*chare.Ctx, chare.None) { events = append(events, fmt.Sprint("poke ", s.n)) }

func expect(t *testing.T, start func(*chare.Ctx), want ...string) func(*chare.Ctx) error {
	return func(c *chare.Ctx) error {
		events = nil
		start(c)
		chare.WaitQuiescence(c)
		if !slices.Equal(events, want) {
			t.Errorf("got %q, want %q", events, want)
		}
		return nil
	}
}

// onRealPE is for tests of priorities, since the simulator may delay a PE's messages to itself.
func onRealPE(t *testing.T, body func(*chare.Ctx) error) {
	t.Helper()
	if err := chare.Run(chare.Config{PEs: 1}, body); err != nil {
		t.Fatal(err)
	}
}

// Breadth first, a search would hold a whole level of its tree in memory.
func TestATreeGrowsDepthFirst(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 1}, expect(t, func(c *chare.Ctx) {
		chare.New(c, (*sprout).Branch, 1)
	}, "1", "3", "7", "6", "2", "5", "4"))
}

func TestPrioritiesOrderStarts(t *testing.T) {
	onRealPE(t, expect(t, func(c *chare.Ctx) {
		for _, n := range []int{1, -2, 0, 2, -1} {
			chare.New(c, (*sprout).Init, n, chare.Priority(int64(n)))
		}
	}, "-2", "-1", "0", "1", "2"))
}

func TestAMessageStartsAChareOutOfTurnAndOnlyOnce(t *testing.T) {
	onRealPE(t, expect(t, func(c *chare.Ctx) {
		oldest := chare.New(c, (*sprout).Init, 0)
		chare.New(c, (*sprout).Init, 1)
		last := chare.New(c, (*sprout).Init, 2, chare.Priority(9))
		chare.Send(c, last, (*sprout).Poke, chare.None{}, chare.Priority(-2))
		chare.Send(c, oldest, (*sprout).Poke, chare.None{}, chare.Priority(-1))
	}, "2", "poke 2", "0", "poke 0", "1"))
}

type settler struct{}

func init() { chare.Entry((*settler).Init) }

func (*settler) Init(c *chare.Ctx, pe int) {
	if c.PE() != pe {
		c.Abort(fmt.Errorf("it was made on PE %d", pe))
	}
}

func TestAPlacedChareIsNotStolen(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		for n := range 40 {
			chare.New(c, (*settler).Init, n%2, chare.OnPE(n%2))
		}
		chare.WaitQuiescence(c)
		return nil
	})
}
