package chare_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// bin is made on demand, and counts what reaches it.
type bin struct {
	inits, hits int
	emptied     bool
}

func init() {
	chare.Entry((*bin).Init)
	chare.Entry((*bin).InitSlowly).Threaded()
	chare.Entry((*bin).InitAndRoam)
	chare.Entry((*bin).Hit)
	chare.Entry((*bin).Total)
	chare.Callable((*bin).Hits)
	chare.Callable((*bin).Empty)
	chare.Callable((*bin).Where)
	chare.Callable((*bin).Read).Threaded()
}

func (b *bin) Init(*ctx, none) { b.inits++ }

func (b *bin) InitSlowly(c *ctx, _ none) {
	echo := chare.NewFuture[none](c)
	echo.Callback().Send(c, none{})
	b.Init(c, echo.Get(c))
}

func (b *bin) InitAndRoam(c *ctx, _ none) {
	b.inits++
	c.MigrateTo((c.PE() + 1) % c.NumPEs())
}

func (b *bin) Hit(c *ctx, _ none) {
	expect(c, "inits", b.inits, 1)
	if b.emptied { // a held message that gave way to Empty still runs
		chare.Send(c, chare.Self[bin](c), (*bin).Hit, none{})
		return
	}
	b.hits++
}

func (b *bin) Hits(*ctx, none) int    { return b.hits }
func (*bin) Where(c *ctx, _ none) int { return c.PE() }

func (b *bin) Empty(c *ctx, _ none) int {
	b.emptied = true
	c.Destroy()
	return b.hits
}

func (b *bin) Total(c *ctx, to chare.Callback[int]) {
	chare.Contribute(c, b.hits, chare.Sum[int](), to)
}

func (*bin) Read(c *ctx, from chare.Proxy[mover]) int {
	return chare.NewChannel[int](c, from, 0).Recv(c)
}

const binsHit = 4

var (
	hitBins = entry(func(_ *mover, c *ctx, bins chare.Array[bin]) {
		for i := range binsHit {
			chare.Send(c, bins.At(i), (*bin).Hit, none{})
			chare.To(bins.At(i), (*bin).Hit, chare.Priority(int64(i-1))).Send(c, none{})
		}
	})
	writeToBin = entry(func(_ *mover, c *ctx, to chare.Proxy[bin]) { chare.NewChannel[int](c, to, 0).Send(c, 7) })
)

func newBins(c *ctx, init func(*bin, *ctx, none), opts ...chare.Option) chare.Array[bin] {
	return chare.NewSparseArray[bin](c, chare.Shape{tempSize}, append(opts, chare.OnDemand(init))...)
}

func totalHits(c *ctx, bins chare.Array[bin]) int {
	bins.DoneInserting(c)
	total := chare.NewFuture[int](c)
	chare.Broadcast(c, bins, (*bin).Total, total.Callback())
	return total.Get(c)
}

// raceForBins has every PE hit each bin twice, while the body destroys them.
func raceForBins(c *ctx, bins chare.Array[bin]) {
	const rounds = 3
	hits := 0
	for range rounds {
		chare.NewGroup(c, hitBins, bins).Destroy(c)
		for i := range binsHit {
			hits += chare.Call(c, bins.At(i), (*bin).Empty, none{}).Get(c)
		}
	}
	chare.NewGroup(c, hitBins, bins).Destroy(c)
	chare.WaitQuiescence(c)
	expect(c, "hits", hits+totalHits(c, bins), (rounds+1)*2*binsHit*c.NumPEs())
	bins.Destroy(c)
}

var demandRaces = map[string]func(c *ctx){
	"":                    func(c *ctx) { raceForBins(c, newBins(c, (*bin).Init)) },
	", whose init waits":  func(c *ctx) { raceForBins(c, newBins(c, (*bin).InitSlowly)) },
	", whose init moves":  func(c *ctx) { raceForBins(c, newBins(c, (*bin).InitAndRoam)) },
	", beside bound ones": func(c *ctx) { raceForBins(c, newBins(c, (*bin).InitAndRoam, chare.BoundTo(temps(c)))) },
}

func init() {
	scenarios["elements on demand"] = func(c *ctx) {
		for _, name := range []string{"", ", whose init waits", ", whose init moves", ", beside bound ones"} {
			demandRaces[name](c)
		}
	}
	scenarios["what makes an element on demand"] = func(c *ctx) {
		hosts := temps(c, chare.Placed(chare.RoundRobin()))
		chare.Broadcast(c, hosts, (*temp).Roam, none{})
		chare.WaitQuiescence(c)
		bins := newBins(c, (*bin).Init, chare.BoundTo(hosts))
		expect(c, "the PE", chare.Call(c, bins.At(0), (*bin).Where, none{}).Get(c), 1%c.NumPEs())
		writer := chare.New(c, writeToBin, bins.At(1))
		chare.Broadcast(c, bins.Section(c, []chare.Index{{2}, {3}}), (*bin).Hit, none{})
		chare.WaitQuiescence(c)
		bins.DoneInserting(c)
		chare.Broadcast(c, bins, (*bin).Hit, none{}) // to four, and it makes no fifth
		expect(c, "hits", totalHits(c, bins), 2+4)
		expect(c, "the channel's value", chare.Call(c, bins.At(1), (*bin).Read, writer).Get(c), 7)
	}
}

func TestElementsOnDemandWhileTheyMove(t *testing.T) {
	for name, race := range demandRaces {
		t.Run("elements"+name, func(t *testing.T) {
			charetest.Run(t, charetest.Config{Migrate: 0.3, Seeds: 10}, succeeding(race))
		})
	}
}

func TestAnElementOnDemandJoinsAtDoneInserting(t *testing.T) {
	charetest.Run(t, charetest.Config{Seeds: 5}, succeeding(func(c *ctx) {
		bins := newBins(c, (*bin).Init)
		chare.Call(c, bins.At(0), (*bin).Hits, none{}).Get(c)
		chare.Broadcast(c, bins, (*bin).Hit, none{})
		expect(c, "hits before it was a member", totalHits(c, bins), 0)
		chare.Broadcast(c, bins, (*bin).Hit, none{})
		expect(c, "hits since", totalHits(c, bins), 1)
	}))
}

func TestOnDemandSurvivesARestart(t *testing.T) {
	dir := t.TempDir()
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 1}, func(c *ctx) error {
		bins := newBins(c, (*bin).Init)
		chare.Send(c, bins.At(0), (*bin).Hit, none{})
		return chare.Checkpoint(c, dir, bins)
	})
	charetest.Run(t, charetest.Config{PEs: 2, Seeds: 3, Args: []string{"+restart", dir}}, succeeding(func(c *ctx) {
		var bins chare.Array[bin]
		chare.Restored(c, &bins)
		chare.New(c, hitBins, bins)
		chare.WaitQuiescence(c)
		expect(c, "hits", totalHits(c, bins), 1+2*binsHit)
	}))
}

func TestMistakesWithOnDemandAbort(t *testing.T) {
	for want, body := range map[string]func(*ctx){
		`Insert does not apply to bin\[1\], since its array makes its elements OnDemand`: func(c *ctx) {
			chare.Insert(c, newBins(c, (*bin).Init).At(1), (*bin).Init, none{})
		},
		"OnDemand does not apply to NewArray": func(c *ctx) { temps(c, chare.OnDemand((*temp).Init)) },
		"OnDemand was given bin.Init, which is not a method of temp": func(c *ctx) {
			noTemps(c, chare.OnDemand((*bin).Init))
		},
		"actor.Stranger is not registered": func(*ctx) { chare.OnDemand((*actor).Stranger) },
		"a message for bin.Hit came after its array was destroyed": func(c *ctx) {
			bins := newBins(c, (*bin).Init)
			bins.Destroy(c)
			chare.WaitQuiescence(c)
			chare.Send(c, bins.At(1), (*bin).Hit, none{})
		},
	} {
		expectAbort(t, body, want)
	}
}

func TestElementsOnDemandComeAndGoInFlatMemory(t *testing.T) {
	const routeBytes = 512 << 10 // of the body's cache, which is still filling
	flat(t, routeBytes+flatSlack, func(c *ctx) func(int) {
		bins := chare.NewSparseArray[bin](c, chare.Shape{flatTotal}, chare.OnDemand((*bin).Init))
		return func(first int) {
			var hits [flatBatch]chare.Future[int]
			for i := range hits {
				hits[i] = chare.Call(c, bins.At(first+i), (*bin).Empty, none{})
			}
			for _, n := range hits {
				expect(c, "hits", n.Get(c), 0)
			}
		}
	})
}
