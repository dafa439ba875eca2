package collectives_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// volley has each member contribute under some tags, without waiting.
type volley struct {
	FirstTag int
	Sums     []chare.Callback[int]
}

var fire = entry(func(_ *cell, c *ctx, v volley) {
	for i, sum := range v.Sums {
		chare.Contribute(c, 1<<c.Index()[0], chare.Sum[int](), sum, chare.Tag(v.FirstTag+i))
	}
})

// The root admits each guest just as it retires the tags of the last volley, half of which the guest has
// used already.
func TestGuestsJoinTagsThatAreBeingRetired(t *testing.T) {
	const guests, tags = 6, 24
	charetest.Run(t, charetest.Config{Migrate: 0.3, Seeds: 40}, func(c *ctx) error {
		a := chare.NewSparseArray[cell](c, chare.Shape{guests})
		for guest := range guests {
			v, sums := volley{FirstTag: 1 + guest*tags/2}, make([]chare.Future[int], tags)
			for i := range sums {
				sums[i] = chare.NewFuture[int](c)
				v.Sums = append(v.Sums, sums[i].Callback())
			}
			chare.Insert(c, a.At(guest), fire, v)
			a.DoneInserting(c)
			for member := range guest {
				chare.Send(c, a.At(member), fire, v)
			}
			for _, sum := range sums {
				expect(c, "the members", sum.Get(c), 2<<guest-1)
			}
		}
		return nil
	})
}
