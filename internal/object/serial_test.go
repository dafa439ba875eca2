package object_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// badge knows which array it is of.
type badge struct{ number int }

func init() {
	chare.Entry((*badge).Init)
	chare.Entry((*badge).Show)
}

func (b *badge) Init(c *chare.Ctx, number int) {
	b.number = number
	c.MigrateTo(number % c.NumPEs())
}

func (b *badge) Show(c *chare.Ctx, to chare.Callback[int]) {
	chare.Contribute(c, b.number, chare.Sum[int](), to)
}

const badgesEach, fewSerials = 3, 15

func limitSerials(c *chare.Ctx) { (*object.Context)(c).Check().LimitSerials(fewSerials) }

func newBadges(c *chare.Ctx, number int) chare.Array[badge] {
	return chare.NewArray(c, chare.Shape{badgesEach}, (*badge).Init, number)
}

func retire(c *chare.Ctx, a chare.Array[badge], number int) {
	sum := chare.NewFuture[int](c)
	chare.Broadcast(c, a, (*badge).Show, sum.Callback())
	a.Destroy(c)
	if got := sum.Get(c); got != number*badgesEach {
		c.Abort(fmt.Errorf("array %d gave %d", number, got))
	}
	chare.WaitQuiescence(c)
}

func TestSerialsGoRoundAnArrayThatLivesOn(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 6}, func(c *chare.Ctx) error {
		limitSerials(c)
		old, handles := newBadges(c, 1000), map[chare.Array[badge]]bool{}
		for n := range 3 * fewSerials {
			a := newBadges(c, n)
			handles[a] = true
			retire(c, a, n)
		}
		retire(c, old, 1000)
		if len(handles) != fewSerials-1 || handles[old] {
			return fmt.Errorf("the arrays had %d IDs", len(handles))
		}
		return nil
	})
}

// The old array ends just as the round comes back to it, and the job restarts on other PEs.
func TestTheSerialOfALongLivedArrayRestsOverARestart(t *testing.T) {
	dir := t.TempDir()
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 1}, func(c *chare.Ctx) error {
		limitSerials(c)
		old := newBadges(c, 1000)
		for n := range fewSerials - 1 {
			retire(c, newBadges(c, n), n)
		}
		retire(c, old, 1000)
		return chare.Checkpoint(c, dir, old)
	})
	err := charetest.Simulate(charetest.Config{PEs: 2, Args: []string{"+restart", dir}}, 1, func(c *chare.Ctx) error {
		var old chare.Array[badge]
		chare.Restored(c, &old)
		limitSerials(c)
		for n := range fewSerials / 2 {
			newBadges(c, n)
		}
		chare.Send(c, old.At(0), (*badge).Init, 0)
		chare.WaitQuiescence(c)
		return nil
	})
	if want := "a message for badge.Init came after its array was destroyed"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestTooManyLivingCollectionsAbort(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
		limitSerials(c)
		for n := range fewSerials + 1 {
			newBadges(c, n)
		}
		return nil
	})
	if want := "no more arrays or groups while 15 that it has made live"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
