package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// shape is a simulated job, and the numbers in each result.
type shape struct{ processes, ppn, perPE, length int }

func (s shape) members() int { return s.processes * s.ppn * s.perPE }

type cost struct {
	path      time.Duration // until the last member has its result
	mostBytes int           // that any process sent to others
	mostToOne int           // messages that any process sent to any other
}

// member has a vector as long as a result.
type member struct {
	vector []float64
	all    chare.Section[member]
}

type operation struct {
	name string
	run  func(m *member, c *chare.Ctx)
	// callsBack is set if the result is given to Done.
	callsBack bool
}

var (
	sum      = chare.Sum[[]float64]()
	exactSum = chare.ExactSum[[]float64]()
)

var operations = []operation{
	{name: "Allreduce", run: func(m *member, c *chare.Ctx) { chare.Allreduce(c, m.vector, sum) }},
	{name: "AllreduceInto", run: func(m *member, c *chare.Ctx) { chare.AllreduceInto(c, &m.vector, sum) }},
	{name: "Allreduce ExactSum", run: func(m *member, c *chare.Ctx) { chare.Allreduce(c, m.vector, exactSum) }},
	{name: "Contribute", callsBack: true, run: func(m *member, c *chare.Ctx) { m.contribute(c, sum) }},
	{name: "Contribute ExactSum", callsBack: true, run: func(m *member, c *chare.Ctx) { m.contribute(c, exactSum) }},
	{name: "Broadcast", callsBack: true, run: func(m *member, c *chare.Ctx) { m.broadcast(c, chare.ArrayOf[member](c)) }},
	{name: "Broadcast section", callsBack: true, run: func(m *member, c *chare.Ctx) { m.broadcast(c, m.all) }},
	{name: "Share", run: func(m *member, c *chare.Ctx) { chare.Share(c, 1, &m.vector) }},
	{name: "Allgather", run: withParts(allgather[float64], allgather[[]float64])},
	{name: "Allgather from 1", run: func(m *member, c *chare.Ctx) { m.allgatherFrom(c, 1) }},
	{name: "Allgather from 1/8", run: func(m *member, c *chare.Ctx) { m.allgatherFrom(c, max(1, meter.members()/8)) }},
	{name: "Alltoall", run: withParts(alltoall[float64], alltoall[[]float64])},
	{name: "ReduceScatter", run: withParts(reduceScatter[float64], reduceScatter[[]float64])},
	{name: "Scan", run: func(m *member, c *chare.Ctx) { chare.Scan(c, m.vector, sum) }},
	{name: "Barrier", run: func(_ *member, c *chare.Ctx) { chare.Barrier(c) }},
}

// withParts returns an operation that is given a part of the vector for each rank: one number, or a slice of more.
func withParts(small func(*chare.Ctx, []float64), large func(*chare.Ctx, [][]float64)) func(*member, *chare.Ctx) {
	return func(m *member, c *chare.Ctx) {
		if n := meter.members(); meter.length <= n {
			small(c, slices.Repeat(m.vector[:1], n))
		} else {
			large(c, slices.Repeat([][]float64{m.vector[:meter.length/n]}, n))
		}
	}
}

func allgather[V any](c *chare.Ctx, parts []V)     { chare.Allgather(c, parts[0]) }
func alltoall[V any](c *chare.Ctx, parts []V)      { chare.Alltoall(c, parts) }
func reduceScatter[V any](c *chare.Ctx, parts []V) { chare.ReduceScatter(c, parts, chare.Sum[V]()) }

// allgatherFrom is an Allgather in which only the first n members have numbers.
func (m *member) allgatherFrom(c *chare.Ctx, n int) {
	var part []float64
	if c.Index()[0] < n {
		part = m.vector[:meter.length/n]
	}
	chare.Allgather(c, part)
}

func (m *member) contribute(c *chare.Ctx, op chare.Reducer[[]float64]) {
	chare.Contribute(c, m.vector, op, chare.ToAll(chare.ArrayOf[member](c), (*member).Done))
}

func (m *member) broadcast(c *chare.Ctx, to chare.Collection[member]) {
	if c.Index()[0] == 1 {
		chare.Broadcast(c, to, (*member).Done, m.vector)
	}
}

// meter is shared by all the virtual PEs, which run on one goroutine.
var meter struct {
	shape
	operation
	now      func() time.Duration
	began    time.Duration
	finished int
	cost     cost
	bytes    []int          // by process
	pairs    map[[2]int]int // messages
}

func count(from, to int, message []byte) {
	from, to = from/meter.ppn, to/meter.ppn
	if from != to && meter.now() >= meter.began && meter.finished < meter.members() {
		meter.bytes[from] += len(message)
		meter.pairs[[2]int{from, to}]++
		meter.cost.mostToOne = max(meter.cost.mostToOne, meter.pairs[[2]int{from, to}])
	}
}

func init() {
	chare.Entry((*member).Init)
	chare.Entry((*member).Arm)
	chare.Entry((*member).Run).Threaded()
	chare.Entry((*member).Done)
}

func (*member) Init(*chare.Ctx, chare.None) {}

// Arm fills the vector with numbers of either sign, over six orders of magnitude, that use all their bits.
func (m *member) Arm(c *chare.Ctx, all chare.Section[member]) {
	m.all = all
	m.vector = make([]float64, meter.length)
	for i := range m.vector {
		m.vector[i] = math.Sin(float64(1+i+c.Index()[0]*meter.length)) * math.Pow10((i+c.Index()[0])%7-3)
	}
	c.After(meter.began-meter.now(), chare.To(chare.Self[member](c), (*member).Run))
}

func (m *member) Run(c *chare.Ctx, _ chare.None) {
	meter.run(m, c)
	if !meter.callsBack {
		m.Done(c, nil)
	}
}

func (*member) Done(*chare.Ctx, []float64) {
	meter.finished++
	meter.cost.path = meter.now() - meter.began
}

// measure returns the costs of an operation when it is first called, and when it is called again.
func measure(s shape, op operation) (costs [2]cost, err error) {
	const notice = 2 * time.Millisecond // for all to be armed
	meter.shape, meter.operation, meter.finished = s, op, s.members()
	app := assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		a := chare.NewArray(c, chare.Shape{s.members()}, (*member).Init, chare.None{})
		indexes := make([]chare.Index, s.members())
		for i := range indexes {
			indexes[i][0] = i
		}
		all := a.Section(c, indexes)
		for i := range costs {
			chare.WaitQuiescence(c)
			meter.began, meter.finished, meter.cost = meter.now()+notice, 0, cost{}
			meter.bytes, meter.pairs = make([]int, s.processes), map[[2]int]int{}
			chare.Broadcast(c, a, (*member).Arm, all)
			chare.NewFuture[chare.None](c).GetWithin(c, 2*notice) // the search for quiescence would be counted
			chare.WaitQuiescence(c)
			if meter.finished != s.members() {
				return fmt.Errorf("%s reached %d of %d members", op.name, meter.finished, s.members())
			}
			costs[i] = meter.cost
			costs[i].mostBytes = slices.Max(meter.bytes)
		}
		return nil
	})
	defaults, _, err := options.Parse(nil)
	if err != nil {
		return costs, err
	}
	err = sim.Run(sim.Config{
		Nodes: s.processes, PPN: s.ppn, Options: defaults, Steady: true,
		OnStart: func(now func() time.Duration) { meter.now = now }, OnSend: count,
	}, app)
	return costs, err
}
