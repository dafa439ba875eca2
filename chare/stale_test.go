package chare_test

import (
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A tourist leaves each PE of its route as soon as it arrives. Its report to its
// home is batched and its large state is not, so the next report can overtake.
type tourist struct {
	route   []int
	baggage [400]int
}

func init() {
	chare.Entry((*tourist).Tour)
	chare.Callable((*tourist).Where).When(func(t *tourist, _ none) bool { return len(t.route) == 0 })
}

func (t *tourist) Tour(c *ctx, route []int) {
	t.route = route
	t.Arrived(c)
}

func (t *tourist) Arrived(c *ctx) {
	for len(t.route) > 0 && t.route[0] == c.PE() {
		t.route, t.baggage[0] = t.route[1:], t.baggage[0]+1
	}
	if len(t.route) > 0 {
		c.MigrateTo(t.route[0])
	}
}

func (t *tourist) Where(c *ctx, _ none) [2]int { return [2]int{c.PE(), t.baggage[0]} }

// A home that believed a stale report would send a call astray, and then park it
// for ever.
func init() {
	const tourists, stops = 32, 4
	atZero := chare.NewPlacement(func(chare.Index, chare.Shape, int) int { return 0 })
	scenarios["stale location updates arrive out of order"] = func(c *ctx) {
		stop := func(i, n int) int { return (1 + (i+n)%max(c.NumPEs()-1, 1)) % c.NumPEs() } // never the home
		a := chare.NewArray(c, chare.Shape{tourists}, (*tourist).Tour, nil, chare.Placed(atZero))
		for round := range 5 {
			for i := range tourists {
				var route []int
				for n := range stops {
					route = append(route, stop(i, round*stops+n))
				}
				chare.Send(c, a.At(i), (*tourist).Tour, route)
			}
			if round%2 == 1 {
				time.Sleep(time.Millisecond) // the reports pile up, and are read peer by peer
			}
			chare.WaitQuiescence(c)
			var replies [tourists]chare.Future[[2]int]
			for i := range replies {
				replies[i] = chare.Call(c, a.At(i), (*tourist).Where, none{})
			}
			for i, reply := range replies {
				done := (round + 1) * stops
				expect(c, "PE and stops", reply.Get(c), [2]int{stop(i, done-1), done})
			}
		}
	}
}
