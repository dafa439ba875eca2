package balancing_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/sched"
)

// stepCost is what one step took, from the first AtSync to the last resume.
type stepCost struct {
	path               time.Duration // where a hop takes a microsecond
	messages, moves    int
	busiest, mostBytes int // sent and received by any one PE
	before, after      float64
}

// timed notes when it enters and leaves AtSync.
type timed struct{ load float64 }

var watch struct {
	first, last time.Duration
	waiting     int
	moves       int
	loads       []float64
}

func init() {
	chare.Entry((*timed).Init)
	chare.Entry((*timed).Sync)
	chare.Entry((*timed).Resume)
}

// Init makes the first half of the PEs three times as heavy as the second.
func (e *timed) Init(c ctx, _ chare.None) {
	e.load = float64(3-4*c.PE()/c.NumPEs()&2) * (0.75 + float64(c.Index()[0]*7919%101)/200)
	c.SetLoad(e.load)
	watch.loads[c.PE()] += e.load
}

func (e *timed) Sync(c ctx, _ chare.None) {
	if watch.waiting++; watch.first == 0 {
		watch.first = now(c)
	}
	watch.loads[c.PE()] -= e.load
	chare.AtSync(c, (*timed).Resume)
}

func (e *timed) Arrived(ctx) { watch.moves++ }

func (e *timed) Resume(c ctx, _ chare.None) {
	watch.waiting--
	watch.last = now(c)
	watch.loads[c.PE()] += e.load
}

func measureStep(t *testing.T, strategy string, pes int) (cost stepCost) {
	opts, err := job.ParseArgs([]string{"+balancer", strategy})
	if err != nil {
		t.Fatal(err)
	}
	watch.first, watch.moves, watch.loads = 0, 0, make([]float64, pes)
	imbalance := func() float64 {
		sum := 0.0
		for _, load := range watch.loads {
			sum += load
		}
		return slices.Max(watch.loads) / sum * float64(pes)
	}
	messages, bytes := make([]int, pes), make([]int, pes)
	err = sim.Run(sim.Config{Nodes: pes, PPN: 1, Options: opts, Steady: true, OnSend: func(from, to int, m []byte) {
		// The scheduler's own kinds are the probes for quiescence.
		if kind := sched.Kind(binary.LittleEndian.Uint64(m) >> 56 & 63); watch.waiting > 0 && kind >= sched.FirstObjectKind {
			cost.messages++
			for _, pe := range []int{from, to} {
				messages[pe]++
				bytes[pe] += len(m)
			}
		}
	}}, assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		a := chare.NewArray(c, chare.Shape{8 * pes}, (*timed).Init, chare.None{}, chare.Balanced())
		nap(c, time.Millisecond)
		cost.before = imbalance()
		chare.Broadcast(c, a, (*timed).Sync, chare.None{})
		nap(c, 5*time.Millisecond)
		return nil
	}))
	if err != nil || watch.waiting != 0 {
		t.Fatalf("%s on %d PEs: %d elements wait, error %v", strategy, pes, watch.waiting, err)
	}
	cost.path, cost.moves, cost.after = watch.last-watch.first, watch.moves, imbalance()
	cost.busiest, cost.mostBytes = slices.Max(messages), slices.Max(bytes)
	t.Logf("simulated: %s, %d PEs: path %v, %d messages, %d messages and %d bytes on the busiest PE, %d moves, imbalance %.2f to %.2f",
		strategy, pes, cost.path.Round(time.Microsecond), cost.messages, cost.busiest, cost.mostBytes, cost.moves, cost.before, cost.after)
	return cost
}

func TestDistributedStepScales(t *testing.T) {
	small, medium, large := measureStep(t, "distributed", 16), measureStep(t, "distributed", 256), measureStep(t, "distributed", 4096)
	// Each size has 16 times the PEs of the last, so log P grows by equal steps.
	if first, second := medium.path-small.path, large.path-medium.path; second > first*3/2 {
		t.Errorf("the path grew by %v and then by %v", first, second)
	}
	if large.busiest > medium.busiest*5/4 || large.mostBytes > medium.mostBytes*5/4 {
		t.Errorf("the busiest PE's share grew from %+v to %+v", medium, large)
	}
	if large.before < 1.5 || large.after > 1.2 {
		t.Errorf("the imbalance went from %.2f to %.2f", large.before, large.after)
	}
	if central := measureStep(t, "refine", 256); central.mostBytes < 4*medium.mostBytes {
		t.Errorf("the measure does not show what a central strategy gathers: %+v", central)
	}
}
