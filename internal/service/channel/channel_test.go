package channel_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// talker does as it is told. The simulator's PEs share one memory.
type talker struct{}

var deeds []func(*chare.Ctx)

func do(f func(*chare.Ctx)) int {
	deeds = append(deeds, f)
	return len(deeds) - 1
}

var nothing = do(func(*chare.Ctx) {})

func init() { chare.Entry((*talker).Do).Threaded() }

func (*talker) Do(c *chare.Ctx, deed int) { deeds[deed](c) }

func pair(c *chare.Ctx) chare.Array[talker] {
	return chare.NewArray(c, chare.Shape{2}, (*talker).Do, nothing)
}

func toOther(c *chare.Ctx, tag int) chare.Channel[int] {
	return chare.NewChannel[int](c, chare.ArrayOf[talker](c).At(1-c.Index()[0]), tag)
}

// tell has a talker do something, and waits for what follows from it.
func tell(c *chare.Ctx, to chare.Proxy[talker], f func(*chare.Ctx)) {
	chare.Send(c, to, (*talker).Do, do(f))
	chare.WaitQuiescence(c)
}

func TestEachWayAndTagKeepsItsOrderWhileBothEndsMove(t *testing.T) {
	const values = 8
	value := func(from, tag, n int) int { return 100*from + 10*tag + n }
	charetest.Run(t, charetest.Config{Migrate: 0.5}, func(c *chare.Ctx) error {
		a, received := pair(c), 0
		for n := range values {
			chare.Broadcast(c, a, (*talker).Do, do(func(c *chare.Ctx) {
				toOther(c, 0).Send(c, value(c.Index()[0], 0, n))
				toOther(c, 1).Send(c, value(c.Index()[0], 1, n))
			}))
		}
		chare.Broadcast(c, a, (*talker).Do, do(func(c *chare.Ctx) {
			for _, tag := range []int{1, 0} {
				for n := range values {
					if got, want := toOther(c, tag).Recv(c), value(1-c.Index()[0], tag, n); got != want {
						t.Errorf("got %d, want %d", got, want)
					}
					received++
				}
			}
		}))
		chare.WaitQuiescence(c)
		if received != 4*values {
			t.Errorf("%d of %d values came", received, 4*values)
		}
		return nil
	})
}

func TestWaitersGetValuesInTheOrderTheyAsked(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		a, got := pair(c), make([]int, 3)
		for i := range got {
			tell(c, a.At(0), func(c *chare.Ctx) { got[i] = toOther(c, 0).Recv(c) })
		}
		tell(c, a.At(1), func(c *chare.Ctx) {
			for n := range got {
				toOther(c, 0).Send(c, n+1)
			}
		})
		if !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("got %v", got)
		}
		return nil
	})
}

func TestMistakesAreNamed(t *testing.T) {
	for want, body := range map[string]func(*chare.Ctx){
		"the body is not one": func(c *chare.Ctx) { chare.NewChannel[int](c, pair(c).At(0), 0) },
		"zero Channel":        func(c *chare.Ctx) { chare.Channel[int]{}.Send(c, 1) },
		"only by the chare that made it": func(c *chare.Ctx) {
			a := pair(c)
			var ch chare.Channel[int]
			tell(c, a.At(0), func(c *chare.Ctx) { ch = toOther(c, 0) })
			tell(c, a.At(1), func(c *chare.Ctx) { ch.Send(c, 1) })
		},
		"destroyed before it received every value": func(c *chare.Ctx) {
			single := chare.New(c, (*talker).Do, nothing)
			tell(c, pair(c).At(0), func(c *chare.Ctx) { chare.NewChannel[int](c, single, 0).Send(c, 1) })
			tell(c, single, (*chare.Ctx).Destroy)
		},
	} {
		err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
			body(c)
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// The peer is on the same PE or on another, and the values are of each wire form.
func TestAReceivedValueIsTheReceiversOwn(t *testing.T) {
	ownValues(t, func(n int) []int { return []int{n, n} }, func(v []int) { clear(v) })
	ownValues(t, func(n int) [][]int { return [][]int{{n}, {n}} }, func(v [][]int) { clear(v[0]) })
	ownValues(t, func(n int) map[int][]int { return map[int][]int{0: {n}} }, func(v map[int][]int) { clear(v[0]) })
}

func ownValues[V any](t *testing.T, value func(n int) V, spoil func(V)) {
	t.Helper()
	const values = 20
	for pes := 1; pes <= 2; pes++ {
		var kept [2][]V
		err := chare.Run(chare.Config{PEs: pes}, func(c *chare.Ctx) error {
			exchange := do(func(c *chare.Ctx) { // before any talker reads deeds
				me := c.Index()[0]
				ch := chare.NewChannel[V](c, chare.ArrayOf[talker](c).At(1-me), 0)
				for n := range values {
					v := value(n)
					ch.Send(c, v)
					spoil(v)
					kept[me] = append(kept[me], ch.Recv(c))
				}
			})
			chare.Broadcast(c, pair(c), (*talker).Do, exchange)
			chare.WaitQuiescence(c)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for n, got := range slices.Concat(kept[0], kept[1]) {
			if want := value(n % values); !reflect.DeepEqual(got, want) || len(kept[0])+len(kept[1]) != 2*values {
				t.Fatalf("on %d PEs a value has become %v, want %v", pes, got, want)
			}
		}
	}
}

func TestAChareThatTalksToItselfLetsOthersRun(t *testing.T) {
	const most = 10_000
	var turns int
	var stop bool
	err := chare.Run(chare.Config{PEs: 1}, func(c *chare.Ctx) error {
		tell(c, pair(c).At(0), func(c *chare.Ctx) {
			self := chare.Self[talker](c)
			chare.Send(c, self, (*talker).Do, do(func(*chare.Ctx) { stop = true }))
			for ch := chare.NewChannel[int](c, self, 0); !stop && turns < most; turns++ {
				ch.Send(c, 0)
				ch.Recv(c)
			}
		})
		return nil
	})
	if err != nil || turns == most {
		t.Errorf("it took %d turns, and ended with %v", turns, err)
	}
}
