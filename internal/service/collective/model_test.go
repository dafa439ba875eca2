package collective_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/base/mix"
	"github.com/charmgo-hpc/charmgo/internal/harness/collectivetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// A play is random collectives among some members, in bursts. A member may move between two bursts.
type play struct {
	Seed          uint64
	Members       []chare.Proxy[cell]        // by rank
	Section       chare.Section[cell]        // or zero
	Fixed         map[chare.Proxy[cell]]bool // the members of groups
	Longest, Roam int                        // one burst in Roam ends with a move
}

type burst struct {
	Play      play
	Rank      int
	Next, End int
	Done      done
}

// Who the members are.
const (
	inBlocks = iota
	inTurns
	inGroup
	inNodeGroup
	inSection
	inSparseSection
	inMixedArrays
	inMixedAnything
	casts
)

func newPlay(c *ctx, seed uint64, cast int) play {
	r := rand.New(rand.NewPCG(seed, 3))
	p, n := play{Seed: seed, Longest: 1 + r.IntN(400), Roam: 1 + r.IntN(30)}, 1+r.IntN(2*c.NumPEs()+1)
	add := func(n int, at func(int) chare.Proxy[cell]) {
		for i := range n {
			p.Members = append(p.Members, at(i))
		}
	}
	p.Fixed = map[chare.Proxy[cell]]bool{}
	group := func(n int, g chare.Group[cell]) {
		add(n, g.At)
		for i := range n {
			p.Fixed[g.At(i)] = true
		}
	}
	array := func(opts ...chare.Option) {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{}, opts...)
		add(n, func(i int) chare.Proxy[cell] { return a.At(i) })
	}
	if cast == inBlocks || cast == inSection || cast >= inMixedArrays {
		array()
	}
	if cast == inTurns || cast == inMixedArrays {
		array(chare.Placed(chare.RoundRobin()))
	}
	if cast == inGroup || cast == inMixedAnything {
		group(c.NumPEs(), chare.NewGroup(c, idle, none{}))
	}
	if cast == inNodeGroup || cast == inMixedAnything && r.IntN(2) == 0 {
		group(c.NumNodes(), chare.NewNodeGroup(c, idle, none{}))
	}
	if cast == inSparseSection {
		sparse := chare.NewSparseArray[cell](c, chare.Shape{1 << 30}, chare.OnDemand(idle))
		add(n, func(i int) chare.Proxy[cell] { return sparse.At(1000 * i) })
	}
	if cast >= inSection {
		r.Shuffle(len(p.Members), func(i, j int) { p.Members[i], p.Members[j] = p.Members[j], p.Members[i] })
		p.Members = p.Members[:1+r.IntN(len(p.Members))]
		p.Section = chare.NewSection(c, p.Members)
	}
	return p
}

func (p play) options(tag int) []chare.Option {
	if p.Section == (chare.Section[cell]{}) {
		return []chare.Option{chare.Tag(tag)}
	}
	return []chare.Option{chare.Tag(tag), chare.Over(p.Section)}
}

func (p play) call(rank int, dice uint64, tag int) collectivetest.Call {
	return collectivetest.Call{Dice: dice, Rank: rank, Size: len(p.Members), Longest: p.Longest, Options: p.options(tag)}
}

// run has the members do some bursts, and waits for them.
func (p play) run(c *ctx, first, end int) {
	chare.Finish(c, func() {
		all := chare.NewFuture[none](c)
		for rank, member := range p.Members {
			chare.Send(c, member, (*cell).Play, burst{p, rank, first, end, all.Callback()})
		}
		all.Get(c)
	})
}

var (
	// beside runs on a method of its own, under its own tag, while its member goes on.
	beside   = threaded(func(_ *cell, c *ctx, b burst) { b.Play.call(b.Rank, b.Play.Seed+uint64(b.Next), 1000+b.Next).Do(c) })
	checkSum = entry(func(_ *cell, c *ctx, sum [2]int) { expect(c, "a sum among collectives", sum[1], sum[0]*(sum[0]-1)/2) })
)

func init() { chare.Entry((*cell).Play).Threaded() }

func (*cell) Play(c *ctx, b burst) {
	p, self := b.Play, chare.Self[cell](c)
	for i := range uint64(4) {
		dice := mix.Nth(p.Seed<<20 + uint64(b.Next)<<4 + i)
		switch k := p.call(b.Rank, dice, 0); dice % 16 {
		case 0:
			chare.Contribute(c, [2]int{1, b.Rank}, chare.Sum[[2]int](), chare.To(p.Members[0], checkSum), k.Options...)
		case 1:
			p.call(b.Rank, dice, 1+int(dice>>8%40)).Do(c)
		case 2:
			collectivetest.SplitAndFree[cell](c, k)
		default:
			k.Do(c)
		}
	}
	if mix.Nth(p.Seed+uint64(b.Next))%4 == 0 {
		chare.Send(c, self, beside, b)
	}
	b.Next++
	if dice := int(mix.Nth(p.Seed<<20+uint64(b.Next<<8+b.Rank)) >> 34); dice%p.Roam == 0 && !p.Fixed[self] {
		c.MigrateTo(dice / p.Roam % c.NumPEs())
	}
	if b.Next < b.End {
		chare.Send(c, self, (*cell).Play, b)
	} else {
		chare.Arrive(c, b.Done, p.options(0)...)
	}
}

func seedsOr(n uint64) (first, end uint64) {
	if seed, err := strconv.ParseUint(os.Getenv("CHARETEST_SEED"), 10, 64); err == nil {
		return seed, seed + 1
	}
	if seeds, err := strconv.ParseUint(os.Getenv("CHARETEST_SEEDS"), 10, 64); err == nil {
		n = seeds
	}
	return 1, 1 + n
}

func drawJob(r *rand.Rand) charetest.Config {
	ppn := 1 + r.IntN(2)*r.IntN(4)
	return charetest.Config{PEs: ppn * (1 + r.IntN(12/ppn)), PEsPerNode: ppn, Migrate: []float64{0, 0, 0, 0.05}[r.IntN(4)], MaxSteps: 5_000_000}
}

func TestEveryCollectiveMatchesTheModelWhileMembersMove(t *testing.T) {
	first, end := seedsOr(160)
	for seed := first; seed < end; seed++ {
		r := rand.New(rand.NewPCG(seed, 4))
		cfg, cast := drawJob(r), r.IntN(casts)
		err := charetest.Simulate(cfg, seed, func(c *ctx) error {
			newPlay(c, seed, cast).run(c, 0, 6)
			chare.WaitQuiescence(c)
			return nil
		})
		if err != nil {
			t.Fatalf("CHARETEST_SEED=%d, cast %d, %+v: %v", seed, cast, cfg, err)
		}
	}
}

func TestEveryCollectiveMatchesTheModelAcrossARestart(t *testing.T) {
	first, end := seedsOr(24)
	for seed := first; seed < end; seed++ {
		r, dir := rand.New(rand.NewPCG(seed, 5)), t.TempDir()
		jobs, cast := []charetest.Config{drawJob(r), drawJob(r)}, int(seed%casts)
		switch cast {
		case inGroup, inNodeGroup: // the play is of these very members
			jobs[1] = jobs[0]
		case inMixedAnything: // its groups must keep theirs
			jobs[1] = jobs[0]
			jobs[1].PEs += jobs[0].PEsPerNode * r.IntN(3)
		}
		jobs[1].Args = []string{"+restart", dir}
		for _, cfg := range jobs {
			err := charetest.Simulate(cfg, seed, func(c *ctx) error {
				var p play
				if chare.Restored(c, &p) {
					p.run(c, 3, 6)
					return nil
				}
				p = newPlay(c, seed, cast)
				p.run(c, 0, 3)
				return chare.Checkpoint(c, dir, p)
			})
			if err != nil {
				t.Fatalf("CHARETEST_SEED=%d, cast %d, %+v: %v", seed, cast, cfg, err)
			}
		}
	}
}

// runLargePlays has values that are cut into pieces at the real sizes.
func runLargePlays(c *ctx) error {
	for cast := range casts {
		p := newPlay(c, uint64(cast+c.NumPEs()*casts), cast)
		p.Longest = 100_000 / len(p.Members)
		p.run(c, 0, 3)
	}
	fmt.Println("right")
	return nil
}

func TestEveryCollectiveMatchesTheModelInRealProcesses(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for _, layout := range []string{"+p2", "+p5", "+p6 ++ppn 2"} {
			args := append(strings.Fields(layout), "+transport", transport)
			if out := jobtest.Run(t, jobtest.Job{Program: "model", Args: args}).OK(t); out != "right\n" {
				t.Errorf("%v: %q", args, out)
			}
		}
	}
}
