package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

const (
	elementsPerPE = 8
	// window is the virtual time that an operation has to itself. It is less
	// than the pause between the waves that look for deadlocks.
	window = 4 * time.Millisecond
)

type cost struct {
	path               time.Duration
	messages           int
	busiest, mostBytes int   // sent and received by any one PE
	fromProcess        []int // sent to other processes
}

type result struct {
	pes           int
	costs         [len(operations)]cost
	bytesPerPE    int
	before, after float64 // the heaviest PE's load over the mean
}

// targets both have every element.
type targets struct {
	array   chare.Array[element]
	section chare.Section[element]
}

// An operation is started either by the body, or by every element at once.
var operations = [...]struct {
	name    string
	body    func(*chare.Ctx, targets)
	element func(*element, *chare.Ctx, chare.None)
}{
	{name: "broadcast", body: func(c *chare.Ctx, t targets) { chare.Broadcast(c, t.array, (*element).Done, chare.None{}) }},
	{name: "multicast", body: func(c *chare.Ctx, t targets) { chare.Broadcast(c, t.section, (*element).Done, chare.None{}) }},
	{name: "reduction", element: (*element).Contribute},
	{name: "quiescence", body: func(c *chare.Ctx, _ targets) { chare.WaitQuiescence(c); meter.finish(meter.elements) }},
	{name: "balancing", element: (*element).Sync},
}

// meter is shared by all the virtual PEs, which run on one goroutine.
var meter stopwatch

type stopwatch struct {
	now               func() time.Duration
	ppn, elements     int
	began             time.Duration // 0 between operations
	finished          int           // elements
	cost              cost
	messages, payload []int // by PE
	loads             []float64
}

func (m *stopwatch) start(at time.Duration) {
	m.began, m.finished, m.cost = at, 0, cost{fromProcess: make([]int, len(m.messages)/m.ppn)}
	clear(m.messages)
	clear(m.payload)
}

func (m *stopwatch) count(from, to int, message []byte) {
	if m.began == 0 || m.now() < m.began {
		return
	}
	m.cost.messages++
	for _, pe := range [...]int{from, to} {
		m.messages[pe]++
		m.payload[pe] += len(message)
	}
	if from/m.ppn != to/m.ppn {
		m.cost.fromProcess[from/m.ppn]++
	}
}

func (m *stopwatch) finish(elements int) {
	m.finished += elements
	m.cost.path = m.now() - m.began
}

func (m *stopwatch) stop() cost {
	m.began, m.cost.busiest, m.cost.mostBytes = 0, slices.Max(m.messages), slices.Max(m.payload)
	return m.cost
}

func (m *stopwatch) imbalance() float64 {
	total := 0.0
	for _, load := range m.loads {
		total += load
	}
	return slices.Max(m.loads) * float64(len(m.loads)) / total
}

type element struct{ load float64 }

type alarm struct {
	Operation int
	At        time.Duration
}

func init() {
	chare.Entry((*element).Init)
	chare.Entry((*element).Arm)
	chare.Entry((*element).Done)
	chare.Entry((*element).Contribute)
	chare.Entry((*element).Counted)
	chare.Entry((*element).Sync)
	chare.Entry((*element).Resume)
}

// Init makes the first half of the PEs about three times as heavy as the rest.
func (e *element) Init(c *chare.Ctx, _ chare.None) {
	e.load = 0.75 + float64(c.Index()[0]*7919%101)/200
	if c.PE() < c.NumPEs()/2 {
		e.load *= 3
	}
	c.SetLoad(e.load)
	meter.loads[c.PE()] += e.load
}

func (*element) Arm(c *chare.Ctx, a alarm) {
	c.After(a.At-meter.now(), chare.To(chare.Self[element](c), operations[a.Operation].element))
}

func (*element) Done(*chare.Ctx, chare.None) { meter.finish(1) }
func (*element) Counted(_ *chare.Ctx, n int) { meter.finish(n) }

func (*element) Contribute(c *chare.Ctx, _ chare.None) {
	chare.Contribute(c, 1, chare.Sum[int](), chare.To(chare.ArrayOf[element](c).At(0), (*element).Counted))
}

func (e *element) Sync(c *chare.Ctx, _ chare.None) {
	meter.loads[c.PE()] -= e.load
	chare.AtSync(c, (*element).Resume)
}

func (e *element) Resume(c *chare.Ctx, _ chare.None) {
	meter.loads[c.PE()] += e.load
	meter.finish(1)
}

func measure(pes int, opts *options.Set) (result, error) {
	r, ppn := result{pes: pes}, options.PPN.In(opts)
	meter = stopwatch{ppn: ppn, elements: elementsPerPE * pes, messages: make([]int, pes), payload: make([]int, pes), loads: make([]float64, pes)}
	var heap int
	app := assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		a := chare.NewArray(c, chare.Shape{meter.elements}, (*element).Init, chare.None{}, chare.Balanced())
		all := make([]chare.Index, meter.elements)
		for i := range all {
			all[i][0] = i
		}
		t := targets{a, a.Section(c, all)}
		chare.WaitQuiescence(c)
		r.before = meter.imbalance()
		for i, op := range operations {
			if op.body != nil {
				meter.start(meter.now())
				op.body(c, t)
			} else {
				meter.start(meter.now() + window/2)
				chare.Broadcast(c, a, (*element).Arm, alarm{i, meter.began})
			}
			chare.NewFuture[chare.None](c).GetWithin(c, window)
			r.costs[i] = meter.stop()
			if meter.finished != meter.elements {
				return fmt.Errorf("on %d PEs, %s reached %d of %d elements in %v", pes, op.name, meter.finished, meter.elements, window/2)
			}
			chare.WaitQuiescence(c)
		}
		r.after, r.bytesPerPE = meter.imbalance(), (liveHeap()-heap)/pes
		return nil
	})
	heap = liveHeap()
	err := sim.Run(sim.Config{
		Nodes: pes / ppn, PPN: ppn, Options: opts, Steady: true,
		OnStart: func(now func() time.Duration) { meter.now = now }, OnSend: meter.count,
	}, app)
	return r, err
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}
