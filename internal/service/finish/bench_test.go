package finish_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// A load has empty methods, so that its time is all in its messages. It tells done when it has ended.
type load struct {
	all  chare.Array[load]
	done chare.Callback[none]
	left int
}

const (
	loadElements = 256
	window       = 48
)

func init() {
	chare.Entry((*load).Init)
	chare.Entry((*load).Ping)
	chare.Entry((*load).Flood)
	chare.Entry((*load).Sink)
	chare.Entry((*load).Wave)
	chare.Entry((*load).Ask).Threaded()
	chare.Callable((*load).Answer)
	chare.Callable((*load).Sent)
	chare.Entry((*tree).Init)
	chare.Entry((*tree).Ended)
}

func (l *load) Init(c *ctx, done chare.Callback[none]) { l.all, l.done = chare.ArrayOf[load](c), done }

func (l *load) opposite(c *ctx) int { return (c.Index()[0] + loadElements/2) % loadElements }

func (l *load) Ping(c *ctx, left int) {
	if left == 0 {
		l.done.Send(c, none{})
		return
	}
	chare.Send(c, l.all.At(l.opposite(c)), (*load).Ping, left-1)
}

type flood struct {
	Rounds   int
	Priority int64
}

// Flood sends a window of messages to the other half of the array, and then itself.
func (l *load) Flood(c *ctx, f flood) {
	if f.Rounds == 0 {
		l.done.Send(c, none{})
		return
	}
	other := l.opposite(c)
	for i := range window {
		if f.Priority == 0 {
			chare.Send(c, l.all.At(other+i), (*load).Sink, i)
		} else {
			chare.Send(c, l.all.At(other+i), (*load).Sink, i, chare.Priority(f.Priority))
		}
	}
	f.Rounds--
	chare.Send(c, chare.Self[load](c), (*load).Flood, f, chare.Priority(f.Priority))
}

func (l *load) Sink(_ *ctx, n int) { l.left += n }

// Wave is a broadcast that a reduction sends again.
func (l *load) Wave(c *ctx, sum int) {
	if left := sum / loadElements; left > 0 {
		chare.Contribute(c, left-1, chare.Sum[int](), chare.ToAll(l.all, (*load).Wave))
	} else {
		chare.Arrive(c, l.done)
	}
}

func (l *load) Ask(c *ctx, calls int) {
	other := l.all.At(l.opposite(c))
	for i := range calls {
		chare.Call(c, other, (*load).Answer, i).Get(c)
	}
	l.done.Send(c, none{})
}

func (*load) Answer(_ *ctx, n int) int { return n }

func (*load) Sent(c *ctx, _ none) uint64 { return (*object.Context)(c).Check().Sched().Counters().Sent }

// sent returns how many messages the job has sent, the runtime's own too.
func sent(c *ctx, all chare.Array[load]) (n uint64) {
	for pe := range c.NumPEs() {
		n += chare.Call(c, all.At(pe*loadElements/2), (*load).Sent, none{}).Get(c)
	}
	return n
}

type tree struct {
	parent chare.Callback[none]
	ended  int
}

type branch struct {
	Depth  int
	Parent chare.Callback[none]
}

func (t *tree) Init(c *ctx, b branch) {
	t.parent = b.Parent
	if b.Depth == 0 {
		t.end(c)
		return
	}
	for range 2 {
		chare.New(c, (*tree).Init, branch{b.Depth - 1, chare.To(chare.Self[tree](c), (*tree).Ended)})
	}
}

func (t *tree) Ended(c *ctx, _ none) {
	t.ended++
	if t.ended == 2 {
		t.end(c)
	}
}

func (t *tree) end(c *ctx) {
	t.parent.Send(c, none{})
	c.Destroy()
}

// BenchmarkFinish runs each load with and without a Finish around it, in turns, and reports the median
// ratio of their times, and that of their numbers of messages. The target for both is at most 1.25.
func BenchmarkFinish(b *testing.B) {
	for _, l := range []struct {
		name  string
		start func(c *ctx, all chare.Array[load], done chare.Callback[none])
	}{
		{"ping-pong", func(c *ctx, all chare.Array[load], _ chare.Callback[none]) {
			chare.Send(c, all.At(0), (*load).Ping, 20_000)
		}},
		{"stream", func(c *ctx, all chare.Array[load], _ chare.Callback[none]) {
			chare.Send(c, all.At(0), (*load).Flood, flood{10_000, 0})
		}},
		{"priority", func(c *ctx, all chare.Array[load], _ chare.Callback[none]) {
			chare.Send(c, all.At(0), (*load).Flood, flood{3_000, -1})
		}},
		{"calls", func(c *ctx, all chare.Array[load], _ chare.Callback[none]) {
			chare.Send(c, all.At(0), (*load).Ask, 8_000)
		}},
		{"collectives", func(c *ctx, all chare.Array[load], _ chare.Callback[none]) {
			chare.Broadcast(c, all, (*load).Wave, 2_000*loadElements)
		}},
		{"tree", func(c *ctx, _ chare.Array[load], done chare.Callback[none]) {
			chare.New(c, (*tree).Init, branch{15, done})
		}},
	} {
		for _, pes := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/p%d", l.name, pes), func(b *testing.B) {
				var ratios []float64
				var plain time.Duration
				var messages [2]uint64 // without, and with
				err := chare.Run(chare.Config{PEs: pes}, func(c *ctx) error {
					timed := func(around func(*ctx, func()), messages *uint64) time.Duration {
						done := chare.NewFuture[none](c)
						all := chare.NewArray(c, chare.Shape{loadElements}, (*load).Init, done.Callback())
						chare.WaitQuiescence(c)
						*messages -= sent(c, all)
						began := time.Now()
						around(c, func() { l.start(c, all, done.Callback()) })
						done.Get(c)
						took := time.Since(began)
						chare.WaitQuiescence(c)
						*messages += sent(c, all)
						all.Destroy(c)
						return took
					}
					for range b.N {
						without := timed(func(_ *ctx, start func()) { start() }, &messages[0])
						plain += without
						ratios = append(ratios, float64(timed(chare.Finish, &messages[1]))/float64(without))
					}
					return nil
				})
				if err != nil {
					b.Fatal(err)
				}
				slices.Sort(ratios)
				b.ReportMetric(ratios[len(ratios)/2], "time-ratio")
				b.ReportMetric(float64(messages[1])/float64(messages[0]), "message-ratio")
				b.ReportMetric(float64(plain)/float64(b.N), "ns/op")
			})
		}
	}
}
