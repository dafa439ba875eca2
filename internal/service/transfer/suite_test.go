package transfer_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// suite holds bodies that must pass on two or more PEs, over any transport. Each
// runs on heap memory and on allocated memory.
var suite = map[string]func(c *chare.Ctx, allocate bool){
	"accesses": accesses, "refusals": refusals, "quiescence": quiescence,
	"owner moves": ownerMoves, "origin moves": originMoves, "owner dies": ownerDies, "owner is busy": ownerIsBusy,
	"direct": directStream, "direct ends move": directEndsMove,
	"unread puts move": unreadPutsMove, "puts race with moves": putsRaceWithMoves, "an heir starts ready": heirStartsReady,
	"joining a leaving site": joiningALeavingSite,
	"loan":                   loan, "broadcast loan": broadcastLoan,
}

func whole(c *chare.Ctx) error {
	for _, name := range slices.Sorted(maps.Keys(suite)) {
		suite[name](c, false)
		suite[name](c, true)
		fmt.Println("passed", name)
	}
	return nil
}

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){
		"suite":    func() { chare.Main(whole) },
		"stalls":   func() { chare.Main(stall) },
		"no Ready": func() { chare.Main(moveWithoutReady) },
	})
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func TestInOneProcess(t *testing.T) {
	for name, test := range suite {
		body := func(c *chare.Ctx) error {
			test(c, false)
			test(c, true)
			return nil
		}
		t.Run(name, func(t *testing.T) {
			if err := chare.Run(chare.Config{PEs: 3}, body); err != nil {
				t.Fatal(err)
			}
		})
		t.Run(name+" simulated", func(t *testing.T) { charetest.Run(t, charetest.Config{PEsPerNode: 2, Seeds: 10}, body) })
	}
}

func TestAcrossProcesses(t *testing.T) {
	for _, transport := range jobtest.Transports() {
		for _, layout := range []string{"+p3", "+p4 ++ppn 2"} {
			t.Run(transport+layout, func(t *testing.T) {
				out := jobtest.Run(t, jobtest.Job{Program: "suite", Args: strings.Fields(layout + " +transport " + transport)}).OK(t)
				if got := strings.Count(out, "passed"); got != len(suite) {
					t.Errorf("%d of %d passed:\n%s", got, len(suite), out)
				}
			})
		}
	}
}

// expect panics, which ends the job with the caller's stack.
func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Errorf(format, args...))
	}
}

func is(err, want error) { expect(errors.Is(err, want), "got %v, want %v", err, want) }

// await returns what start sends to its callback.
func await[V any](c *chare.Ctx, start func(chare.Callback[V])) V {
	f := chare.NewFuture[V](c)
	start(f.Callback())
	return f.Get(c)
}

type (
	region = chare.Region[int64]
	done   = chare.Callback[error]
	none   = chare.None
)

func put(c *chare.Ctx, r region, at int, src ...int64) error {
	return await(c, func(cb done) { r.Put(c, at, src, cb) })
}

func get(c *chare.Ctx, r region, at int, dst []int64) error {
	return await(c, func(cb done) { r.Get(c, at, dst, cb) })
}

func add(c *chare.Ctx, r region, at int, delta int64) chare.Fetched[int64] {
	return await(c, func(cb chare.Callback[chare.Fetched[int64]]) { chare.FetchAdd(c, r, at, delta, cb) })
}

func ramp(from int64, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = from + int64(i)
	}
	return s
}

func words(c *chare.Ctx, n int, allocate bool) (region, []int64) {
	if allocate {
		return chare.Allocate[int64](c, n)
	}
	mem := make([]int64, n)
	return chare.Expose(c, mem), mem
}

// owner has some words, which it exposes again wherever it arrives.
type owner struct {
	words  []int64
	region region
	direct chare.Direct[int64]
	source chare.Source
}

type spec struct {
	n        int
	allocate bool
}

type view struct {
	pe     int
	region region
	words  []int64
}

func init() {
	chare.Entry((*owner).init)
	chare.Entry((*owner).withdraw)
	chare.Entry((*owner).die)
	chare.Callable((*owner).move)
	chare.Callable((*owner).view)
}

func newOwner(c *chare.Ctx, n int, allocate bool) (chare.Proxy[owner], region) {
	o := chare.New(c, (*owner).init, spec{n, allocate}, chare.OnPE(c.NumPEs()-1))
	return o, look(c, o).region
}

func look(c *chare.Ctx, o chare.Proxy[owner]) view {
	return chare.Call(c, o, (*owner).view, none{}).Get(c)
}

// lookAt returns the view of o once it has reached a PE.
func lookAt(c *chare.Ctx, o chare.Proxy[owner], pe int) view {
	for {
		if v := look(c, o); v.pe == pe {
			return v
		}
	}
}

func (o *owner) init(c *chare.Ctx, s spec)      { o.region, o.words = words(c, s.n, s.allocate) }
func (o *owner) Arrived(c *chare.Ctx)           { o.region = chare.Expose(c, o.words) }
func (o *owner) withdraw(c *chare.Ctx, cb done) { o.region.Withdraw(c, cb) }
func (o *owner) die(c *chare.Ctx, _ none)       { c.Destroy() }
func (o *owner) view(c *chare.Ctx, _ none) view { return view{c.PE(), o.region, o.words} }
func (o *owner) move(c *chare.Ctx, pe int) none {
	c.MigrateTo(pe)
	return none{}
}
