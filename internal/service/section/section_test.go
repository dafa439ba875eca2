package section_test

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// cell does as it is told. The simulator's PEs share one memory.
type cell struct{}

var deeds []func(*chare.Ctx)

func do(f func(*chare.Ctx)) int {
	deeds = append(deeds, f)
	return len(deeds) - 1
}

var nothing = do(func(*chare.Ctx) {})

func init() {
	chare.Entry((*cell).Do)
	chare.Entry((*cell).Hear)
}

func (*cell) Do(c *chare.Ctx, deed int) { deeds[deed](c) }
func (*cell) Hear(*chare.Ctx, string)   {}

// cells returns an array with an element on each PE, and a section of it.
func cells(c *chare.Ctx, members ...int) (chare.Array[cell], chare.Section[cell]) {
	a := chare.NewArray(c, chare.Shape{c.NumPEs()}, (*cell).Do, nothing)
	var indices []chare.Index
	for _, i := range members {
		indices = append(indices, chare.Index{i})
	}
	return a, a.Section(c, indices)
}

// tell has a cell do something, and waits for what follows from it.
func tell(c *chare.Ctx, to chare.Proxy[cell], f func(*chare.Ctx)) {
	chare.Send(c, to, (*cell).Do, do(f))
	chare.WaitQuiescence(c)
}

func TestABroadcastEntersOnlyItsMembersProcessesAndEachOnce(t *testing.T) {
	const ppn, text = 4, "a text that no other message has"
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	entered := map[int]int{}
	err = sim.Run(sim.Config{Nodes: 6, PPN: ppn, Options: opts, Steady: true, OnSend: func(from, to int, m []byte) {
		if from/ppn != to/ppn && bytes.Contains(m, []byte(text)) {
			entered[to/ppn]++
		}
	}}, assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		_, s := cells(c, 23, 2, 4, 5, 6, 7, 13, 15, 20, 21)
		chare.Broadcast(c, s, (*cell).Hear, text)
		chare.WaitQuiescence(c)
		return nil
	}))
	if want := map[int]int{1: 1, 3: 1, 5: 1}; err != nil || !maps.Equal(entered, want) {
		t.Errorf("it entered the processes %v times, want %v; error %v", entered, want, err)
	}
}

func TestFreeDoesNotOvertakeItsPEsBroadcasts(t *testing.T) {
	charetest.Run(t, charetest.Config{}, func(c *chare.Ctx) error {
		a, s := cells(c, 1, 3)
		runs := make([]int, c.NumPEs())
		tell(c, a.At(2), func(c *chare.Ctx) { // not on the root, so both must travel there
			for range 5 {
				chare.Broadcast(c, s, (*cell).Do, do(func(c *chare.Ctx) { runs[c.Index()[0]]++ }))
			}
			s.Free(c)
		})
		if !slices.Equal(runs, []int{0, 5, 0, 5}) {
			t.Errorf("the elements ran %v broadcasts", runs)
		}
		return nil
	})
}

func TestTheNextElementAtAnIndexTakesItsTurnInReductions(t *testing.T) {
	charetest.Run(t, charetest.Config{Migrate: 0.3}, func(c *chare.Ctx) error {
		a, s := cells(c, 1, 3)
		first, second := chare.NewFuture[int](c), chare.NewFuture[int](c)
		add := func(n int, to chare.Future[int]) func(*chare.Ctx) {
			return func(c *chare.Ctx) { chare.Contribute(c, n, chare.Sum[int](), to.Callback(), chare.Over(s)) }
		}
		tell(c, a.At(1), add(1, first))
		tell(c, a.At(1), (*chare.Ctx).Destroy)
		chare.Insert(c, a.At(1), (*cell).Do, do(add(10, second)), chare.OnPE(2))
		a.DoneInserting(c)
		tell(c, a.At(3), add(2, first))
		tell(c, a.At(3), add(20, second))
		if x, y := first.Get(c), second.Get(c); x != 3 || y != 30 {
			t.Errorf("got the sums %d and %d, want 3 and 30", x, y)
		}
		return nil
	})
}

func TestFreeDuringAReductionAborts(t *testing.T) {
	err := charetest.Simulate(charetest.Config{}, 1, func(c *chare.Ctx) error {
		a, s := cells(c, 1, 3)
		done := chare.NewFuture[chare.None](c).Callback()
		tell(c, a.At(1), func(c *chare.Ctx) { chare.Arrive(c, done, chare.Over(s)) })
		s.Free(c)
		chare.WaitQuiescence(c)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "a Section was freed during reduction 1") {
		t.Errorf("got %v", err)
	}
}
