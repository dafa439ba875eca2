package collectives_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

var (
	onOddPEs = chare.NewPlacement(func(i chare.Index, _ chare.Shape, pes int) int { return odd(i[0], pes) })
	onPE0    = chare.NewPlacement(func(chare.Index, chare.Shape, int) int { return 0 })
)

func odd(i, pes int) int { return 1 + 2*(i%(pes/2)) }

// A crowd has so many members, and all are on odd PEs.
type crowd struct {
	Name string
	scope
	Members int
}

func oddIndices(n int) (indices []int) {
	for i := 1; i < n; i += 2 {
		indices = append(indices, i)
	}
	return indices
}

func moveToOddPEs(c *ctx, a chare.Array[cell], shift int) {
	for i := range a.Shape()[0] {
		chare.Send(c, a.At(i), moveTo, odd(i+shift, c.NumPEs()))
	}
	chare.WaitQuiescence(c)
}

// histories bring an array's members to the odd PEs, given one index for each PE. They return it, a
// section that they made on the way, and the number of members of each.
var histories = map[string]func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int){
	"placed": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{}, chare.Placed(onOddPEs))
		return a, sectionOf(c, a, oddIndices(n)...), n, n / 2
	},
	"inserted": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		a := chare.NewSparseArray[cell](c, chare.Shape{n})
		s := sectionOf(c, a, oddIndices(n)...)
		for i := range n {
			chare.Insert(c, a.At(i), idle, none{}, chare.OnPE(odd(i, n)))
		}
		a.DoneInserting(c)
		return a, s, n, n / 2
	},
	"moved": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{})
		s := sectionOf(c, a, 0, 2, n-1)
		moveToOddPEs(c, a, 0)
		return a, s, n, 3
	},
	"moved twice, and then listed": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{}, chare.Placed(onPE0))
		moveToOddPEs(c, a, 0)
		s := sectionOf(c, a, oddIndices(n)...)
		chare.WaitQuiescence(c)
		moveToOddPEs(c, a, 1)
		return a, s, n, n / 2
	},
	"bound to what has moved": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		leader := chare.NewArray(c, chare.Shape{n}, idle, none{})
		moveToOddPEs(c, leader, 0)
		a := chare.NewArray(c, chare.Shape{n}, idle, none{}, chare.BoundTo(leader))
		return a, sectionOf(c, a, 0, 1, 2), n, 3
	},
	"thinned": func(c *ctx, n int) (chare.Array[cell], chare.Section[cell], int, int) {
		a := chare.NewArray(c, chare.Shape{n}, idle, none{})
		for i := 0; i < n; i += 2 {
			chare.Send(c, a.At(i), die, none{})
		}
		return a, sectionOf(c, a, oddIndices(n)...), n / 2, n / 2
	},
}

// newCrowds makes several of each history, since an array's first root is drawn from its number.
func newCrowds(c *ctx, each int) (all []crowd) {
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		for range each {
			a, s, inArray, inSection := histories[name](c, c.NumPEs())
			all = append(all, crowd{name, scope{Array: a}, inArray}, crowd{name + ", section", scope{a, s}, inSection})
		}
	}
	chare.WaitQuiescence(c)
	return all
}

type roll struct {
	scope
	Members int
	Ballast []byte
	Keys    chare.Callback[[]int]
}

var callRoll = threaded(func(_ *cell, c *ctx, r roll) {
	expect(c, "Allreduce", chare.Allreduce(c, 1, chare.Sum[int](), r.options(0)...), r.Members)
	chare.Gather(c, c.Index()[0], r.Keys, r.options(7)...)
})

// use broadcasts to a crowd, and waits for two reductions of its members.
func (w crowd) use(c *ctx, ballast int) {
	keys := chare.NewFuture[[]int](c)
	chare.Broadcast(c, w.members(), callRoll, roll{w.scope, w.Members, make([]byte, ballast), keys.Callback()})
	expect(c, w.Name, len(keys.Get(c)), w.Members)
}

// silence watches a simulated job of one PE in each process.
type silence struct {
	t        *testing.T
	during   string // what is in use, or ""
	audience func(pe int) bool
	messages int
}

// The simulator's PEs share one memory.
var quiet silence

var useQuietly = threaded(func(_ *cell, c *ctx, all []crowd) {
	chare.NewFuture[none](c).GetWithin(c, time.Millisecond) // until the waves of quiescence have ended
	for _, w := range all {
		quiet.during = w.Name
		w.use(c, 0)
		w.use(c, 8<<10)
	}
	quiet.during = ""
})

// inSilence runs body, and fails if a PE without members sends to one that has some while a crowd is in use.
func inSilence(t *testing.T, pes int, args string, audience func(pe int) bool, body func(c *ctx) []crowd) {
	t.Helper()
	opts, err := job.ParseArgs(strings.Fields(args))
	if err != nil {
		t.Fatal(err)
	}
	quiet = silence{t: t, audience: audience}
	err = sim.Run(sim.Config{Nodes: pes, PPN: 1, Options: opts, Steady: true, OnSend: quiet.hear}, assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		chare.New(c, useQuietly, body(c), chare.OnPE(1))
		chare.NewFuture[none](c).GetWithin(c, 15*time.Millisecond) // less than the pause between two waves
		return nil
	}))
	if err != nil || quiet.during != "" || quiet.messages == 0 {
		t.Errorf("on %d PEs: error %v, during %q, after %d messages", pes, err, quiet.during, quiet.messages)
	}
}

func (s *silence) hear(from, to int, _ []byte) {
	if s.during == "" {
		return
	}
	s.messages++
	if !s.audience(from) && s.audience(to) {
		s.t.Errorf("%s: PE %d, which has no member, sent to PE %d", s.during, from, to)
	}
}

func isOdd(pe int) bool { return pe%2 == 1 }

func TestNothingReachesAMemberThroughABystander(t *testing.T) {
	for pes, args := range map[int]string{4: "", 14: "+fanout 2", 22: "+tree hypercube"} {
		inSilence(t, pes, args, isOdd, func(c *ctx) []crowd { return newCrowds(c, 3) })
	}
}

func TestASmallArrayNeedsOnlyItsOwnPEs(t *testing.T) {
	const members = 7
	inSilence(t, 40, "+fanout 2", func(pe int) bool { return pe < members }, func(c *ctx) (all []crowd) {
		for range 8 {
			all = append(all, crowd{"small", scope{Array: chare.NewArray(c, chare.Shape{members}, idle, none{})}, members})
		}
		chare.WaitQuiescence(c)
		return all
	})
}

func TestBystandersStayOutAfterARestart(t *testing.T) {
	const before = 10
	dir := t.TempDir()
	err := charetest.Simulate(charetest.Config{PEs: before}, 1, func(c *ctx) error { return chare.Checkpoint(c, dir, newCrowds(c, 2)) })
	if err != nil {
		t.Fatal(err)
	}
	for _, pes := range []int{before, 16} {
		inSilence(t, pes, "+fanout 2 +restart "+dir, isOdd, func(c *ctx) (all []crowd) {
			chare.Restored(c, &all)
			chare.WaitQuiescence(c)
			if pes == before {
				return all
			}
			// The elements are back at their homes.
			return slices.DeleteFunc(all, func(w crowd) bool { return !strings.HasPrefix(w.Name, "placed") })
		})
	}
}

// Files are the signals between the processes of a job, since a busy PE gets no message.
func await(path string) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return true
		}
	}
	return false
}

func signal(c *ctx, path string) {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		c.Abort(err)
	}
}

type trial struct {
	Dir    string
	Crowds []crowd
}

func (t trial) busy(pe int) string { return filepath.Join(t.Dir, fmt.Sprint(pe)) }
func (t trial) done() string       { return filepath.Join(t.Dir, "done") }

var hog = entry(func(_ *cell, c *ctx, t trial) {
	signal(c, t.busy(c.PE()))
	if !await(t.done()) {
		c.Abort(errors.New("the collectives have waited for this PE"))
	}
})

var useBesideHogs = threaded(func(_ *cell, c *ctx, t trial) {
	for pe := 0; pe < c.NumPEs(); pe += 2 {
		chare.New(c, hog, trial{Dir: t.Dir}, chare.OnPE(pe))
	}
	for pe := 0; pe < c.NumPEs(); pe += 2 {
		expect(c, "the hog has begun", await(t.busy(pe)), true)
	}
	for _, w := range t.Crowds {
		w.use(c, 0)
	}
	for range 12 { // more than an inbox takes before its senders wait
		t.Crowds[0].use(c, 1<<20)
	}
	signal(c, t.done())
})

func besideBusyPEs(c *ctx, dir string) error {
	chare.New(c, useBesideHogs, trial{dir, newCrowds(c, 1)}, chare.OnPE(1))
	chare.WaitQuiescence(c)
	return nil
}

func TestCollectivesEndWhileBystandersAreInLongMethods(t *testing.T) {
	if err := chare.Run(chare.Config{PEs: 6}, func(c *ctx) error { return besideBusyPEs(c, t.TempDir()) }); err != nil {
		t.Error(err)
	}
	for i, transport := range jobtest.Transports() {
		layout := [][]string{{"+p6", "+fanout", "1"}, {"+p6", "++ppn", "3"}}[i%2]
		jobtest.Run(t, jobtest.Job{Program: "bystanders", Args: append(layout, "+transport", transport, t.TempDir())}).OK(t)
	}
}

var arriveWithBallast = entry(func(_ *cell, c *ctx, r roll) { chare.Gather(c, len(r.Ballast), r.Keys) })

type groupTrial struct {
	trial
	Group chare.Group[cell]
}

var broadcastBesideAHog = threaded(func(_ *cell, c *ctx, t groupTrial) {
	chare.New(c, hog, t.trial, chare.OnPE(2))
	expect(c, "the hog has begun", await(t.busy(2)), true)
	for range 12 { // more than an inbox takes before its senders wait
		sizes := chare.NewFuture[[]int](c)
		chare.Broadcast(c, t.Group, arriveWithBallast, roll{Ballast: make([]byte, 1<<20), Keys: sizes.Callback()})
		expect(c, "sizes", sizes.Get(c), []int{1 << 20})
	}
	signal(c, t.done())
})

func TestANodeGroupsBroadcastsNeedNoRoomAtABusyPE(t *testing.T) {
	err := chare.Run(chare.Config{PEs: 4}, func(c *ctx) error {
		g := chare.NewNodeGroup(c, idle, none{})
		chare.WaitQuiescence(c)
		chare.New(c, broadcastBesideAHog, groupTrial{trial{Dir: t.TempDir()}, g}, chare.OnPE(0))
		chare.WaitQuiescence(c)
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
