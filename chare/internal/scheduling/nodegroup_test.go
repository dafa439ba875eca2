package scheduling_test

import (
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A counter is the member of a group or a node group. It tells done when it has counted to goal.
type counter struct {
	count int
	goal
}

type goal struct {
	Count int
	Done  chare.Callback[chare.None]
}

// A feeder sends to a counter from one PE.
type feeder struct{}

type feed struct {
	To    chare.Proxy[counter]
	Count int
}

func init() {
	chare.Entry((*counter).Init)
	chare.Entry((*counter).Add)
	chare.Entry((*counter).AddAgain)
	chare.Callable((*counter).Next)
	chare.Entry((*feeder).Init)
	chare.Entry((*feeder).Feed)
}

func (n *counter) Init(_ *chare.Ctx, g goal) { n.goal = g }

func (n *counter) Add(c *chare.Ctx, _ chare.None) {
	n.count++
	if n.count == n.Count {
		n.Done.Send(c, chare.None{})
	}
}

func (n *counter) AddAgain(c *chare.Ctx, _ chare.None) {
	n.Add(c, chare.None{})
	if n.count < n.Count {
		chare.Send(c, chare.Self[counter](c), (*counter).AddAgain, chare.None{})
	}
}

func (n *counter) Next(c *chare.Ctx, _ chare.None) int {
	n.Add(c, chare.None{})
	return n.count
}

func (*feeder) Init(*chare.Ctx, chare.None) {}

func (*feeder) Feed(c *chare.Ctx, f feed) {
	const window = 100
	for range window {
		chare.Send(c, f.To, (*counter).Add, chare.None{})
	}
	f.Count -= window
	if f.Count > 0 {
		chare.Send(c, chare.Self[feeder](c), (*feeder).Feed, f)
	}
}

// BenchmarkNodeGroup sends to a node group in a process of two PEs, and in turns to a group's member
// on PE 1. It reports the median time of a message, and the median ratio of the two.
func BenchmarkNodeGroup(b *testing.B) {
	const messages = 20_000
	for _, l := range []struct {
		name  string
		start func(c *chare.Ctx, to chare.Proxy[counter], feeders chare.Group[feeder])
	}{
		{"to-itself", func(c *chare.Ctx, to chare.Proxy[counter], _ chare.Group[feeder]) {
			chare.Send(c, to, (*counter).AddAgain, chare.None{})
		}},
		{"calls", func(c *chare.Ctx, to chare.Proxy[counter], _ chare.Group[feeder]) {
			for range messages {
				chare.Call(c, to, (*counter).Next, chare.None{}).Get(c)
			}
		}},
		{"stream", func(c *chare.Ctx, to chare.Proxy[counter], feeders chare.Group[feeder]) {
			chare.Send(c, feeders.At(0), (*feeder).Feed, feed{to, messages})
		}},
		{"two-streams", func(c *chare.Ctx, to chare.Proxy[counter], feeders chare.Group[feeder]) {
			chare.Broadcast(c, feeders, (*feeder).Feed, feed{to, messages / 2})
		}},
	} {
		b.Run(l.name, func(b *testing.B) {
			var times, ratios []float64
			err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
				feeders := chare.NewGroup(c, (*feeder).Init, chare.None{})
				timed := func(create func(*chare.Ctx, func(*counter, *chare.Ctx, goal), goal) chare.Group[counter], index int) float64 {
					done := chare.NewFuture[chare.None](c)
					counters := create(c, (*counter).Init, goal{messages, done.Callback()})
					defer counters.Destroy(c)
					chare.WaitQuiescence(c)
					began := time.Now()
					l.start(c, counters.At(index), feeders)
					done.Get(c)
					return float64(time.Since(began)) / messages
				}
				for range b.N {
					shared := timed(chare.NewNodeGroup[counter, goal], 0)
					times = append(times, shared)
					ratios = append(ratios, shared/timed(chare.NewGroup[counter, goal], 1))
				}
				return nil
			})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(slices.Sorted(slices.Values(times))[b.N/2], "ns/op")
			b.ReportMetric(slices.Sorted(slices.Values(ratios))[b.N/2], "of-a-group")
		})
	}
}
