package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
)

// sloth takes 10 ms of the bubble's time for each message.
type sloth struct{}

var slothsWork atomic.Int64

func init() {
	chare.Entry((*sloth).Init)
	chare.Entry((*sloth).Work)
	chare.Entry((*sloth).Toil)
	chare.Callable((*sloth).Answer)
	chare.Callable((*sloth).Nap).Threaded()
}

func (*sloth) Init(*ctx, none) {}

func (*sloth) Work(*ctx, []byte) {
	time.Sleep(10 * time.Millisecond)
	slothsWork.Add(1)
}

func (s *sloth) Answer(c *ctx, b []byte) int64 {
	s.Work(c, b)
	return slothsWork.Load()
}

// Nap leaves its PE free.
func (*sloth) Nap(c *ctx, d time.Duration) none {
	chare.NewFuture[none](c).GetWithin(c, d)
	slothsWork.Add(1)
	return none{}
}

// Toil never ends.
func (s *sloth) Toil(c *ctx, priority int64) {
	s.Work(c, nil)
	chare.Send(c, chare.Self[sloth](c), (*sloth).Toil, priority, chare.Priority(priority))
}

func startSloth(t *testing.T, pe int) (*chare.Client, chare.Proxy[sloth]) {
	return startSlothAmong(t, 2, pe)
}

// startLoneSloth is for the limit on overdue calls, which each PE has for itself.
func startLoneSloth(t *testing.T) (*chare.Client, chare.Proxy[sloth]) {
	return startSlothAmong(t, 1, 0)
}

func startSlothAmong(t *testing.T, pes, pe int) (cl *chare.Client, s chare.Proxy[sloth]) {
	slothsWork.Store(0)
	cl = start(t, pes, "+warn-after", "0")
	do(t, cl, func(c *ctx) { s = chare.New(c, (*sloth).Init, none{}, chare.OnPE(pe)) })
	return cl, s
}

func briefly(d time.Duration, call func(context.Context) error) error {
	brief, cancel := context.WithTimeout(background, d)
	defer cancel()
	if err := call(brief); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// backlog returns the work that is left when the callers stop.
func backlog(t *testing.T, cl *chare.Client) int64 {
	before := slothsWork.Load()
	time.Sleep(time.Hour)
	must(t, cl.Close())
	return slothsWork.Load() - before
}

func TestCallersCannotOutrunTheJob(t *testing.T) {
	const calls = 3000
	inBubble(t, "by sending", func(t *testing.T) {
		cl, s := startSloth(t, 0)
		for range calls {
			do(t, cl, func(c *ctx) {
				chare.Send(c, s, (*sloth).Work, nil)
				chare.Send(c, s, (*sloth).Work, nil)
			})
		}
		if left := backlog(t, cl); left > 100 || slothsWork.Load() != 2*calls {
			t.Errorf("%d messages were left, and %d ran", left, slothsWork.Load())
		}
	})
	for name, priority := range map[string]int64{"urgent": -3, "default": 0, "lazy": 3} {
		inBubble(t, "by giving up asks/"+name, func(t *testing.T) {
			cl, s := startSloth(t, 1)
			_, err := chare.Ask(background, cl, s, (*sloth).Answer, nil) // so that the client learns its PE
			must(t, err)
			var all sync.WaitGroup
			for range 20 {
				all.Go(func() {
					for range calls / 20 {
						if err := briefly(25*time.Millisecond, func(brief context.Context) error {
							_, err := chare.Ask(brief, cl, s, (*sloth).Answer, nil, chare.Priority(priority))
							return err
						}); err != nil {
							t.Error(err)
						}
					}
				})
			}
			all.Wait()
			if left := backlog(t, cl); left > 1100 {
				t.Errorf("%d calls were left", left)
			}
		})
	}
	inBubble(t, "by giving up asks of a method that waits", func(t *testing.T) {
		cl, s := startLoneSloth(t)
		for range calls {
			must(t, briefly(time.Microsecond, func(brief context.Context) error {
				_, err := chare.Ask(brief, cl, s, (*sloth).Nap, time.Minute)
				return err
			}))
		}
		if left := backlog(t, cl); left < 1000 || left > 1100 {
			t.Errorf("%d methods were left", left)
		}
	})
	inBubble(t, "by giving up functions", func(t *testing.T) {
		cl, s := startSloth(t, 1)
		for range calls {
			must(t, briefly(time.Microsecond, func(brief context.Context) error {
				return cl.Do(brief, func(c *ctx) error { chare.Call(c, s, (*sloth).Answer, nil).Get(c); return nil })
			}))
		}
		if left := backlog(t, cl); left > 1100 {
			t.Errorf("%d functions were left", left)
		}
	})
}

func TestStuckFunctionsDoNotShutCallersOut(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		cl := start(t, 1)
		for range 1100 {
			must(t, briefly(time.Microsecond, func(brief context.Context) error {
				return cl.Do(brief, func(c *ctx) error { return chare.NewFuture[error](c).Get(c) })
			}))
		}
		must(t, errors.Join(cl.Do(background, nothing), cl.Close()))
	})
}

// giveUpNaps has so many callers at once give up an Ask each.
func giveUpNaps(t *testing.T, cl *chare.Client, s chare.Proxy[sloth], callers int, nap func(int) time.Duration) {
	var all sync.WaitGroup
	for n := range callers {
		all.Go(func() {
			if err := briefly(200*time.Millisecond, func(brief context.Context) error {
				_, err := chare.Ask(brief, cl, s, (*sloth).Nap, nap(n))
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	time.Sleep(100 * time.Millisecond) // until the PE has heard of them all; a busy one takes some of the bubble's time
}

func TestManyOverdueCalls(t *testing.T) {
	const callers = 1500
	inBubble(t, "that end one by one shut nobody out", func(t *testing.T) {
		cl, s := startLoneSloth(t)
		giveUpNaps(t, cl, s, callers, func(n int) time.Duration { return time.Duration(n+1) * time.Second / 2 })
		patient, cancel := context.WithTimeout(background, 2*time.Second)
		defer cancel()
		for range 1000 {
			must(t, cl.Do(patient, nothing))
		}
	})
	inBubble(t, "that never end grow slowly, however many call", func(t *testing.T) {
		cl, s := startLoneSloth(t)
		for range 8 {
			giveUpNaps(t, cl, s, callers, func(int) time.Duration { return time.Minute })
		}
		if left := backlog(t, cl); left <= callers || left > callers+2*128 {
			t.Errorf("%d methods were left", left)
		}
	})
}

func TestAnUrgentAskOvertakes(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		cl, s := startSloth(t, 0)
		do(t, cl, func(c *ctx) {
			for range 1000 {
				chare.Send(c, s, (*sloth).Work, nil)
			}
		})
		var all sync.WaitGroup
		for range 100 { // they fill the line of default priority
			all.Go(func() { _, _ = chare.Ask(background, cl, s, (*sloth).Answer, nil) })
		}
		time.Sleep(100 * time.Millisecond)
		if place, err := chare.Ask(background, cl, s, (*sloth).Answer, nil, chare.Priority(-1)); err != nil || place > 50 {
			t.Errorf("it ran as number %d: %v", place, err)
		}
		all.Wait()
	})
}

func TestAStarvedAskShutsNoOtherOut(t *testing.T) {
	for _, sign := range []int64{1, -1} {
		inBubble(t, fmt.Sprint(sign), func(t *testing.T) {
			cl, s := startSloth(t, 0)
			toil := 10 * sign
			do(t, cl, func(c *ctx) { chare.Send(c, s, (*sloth).Toil, toil) })
			must(t, briefly(time.Second, func(brief context.Context) error {
				_, err := chare.Ask(brief, cl, s, (*sloth).Answer, nil, chare.Priority(toil+5))
				return err
			}))
			patient, cancel := context.WithTimeout(background, time.Minute)
			defer cancel()
			for range 100 {
				_, err := chare.Ask(patient, cl, s, (*sloth).Answer, nil, chare.Priority(toil-5))
				must(t, err)
			}
		})
	}
}

func TestAFirstAskAvoidsABusyPE(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		cl, counters := startCounters(t, 2, "+warn-after", "0")
		time.Sleep(time.Second)
		busy := later(func() error { return cl.Do(background, func(*ctx) error { time.Sleep(time.Hour); return nil }) })
		time.Sleep(time.Second)
		patient, cancel := context.WithTimeout(background, time.Minute)
		defer cancel()
		for k := numCounters / 2; k < numCounters; k++ {
			_, err := chare.Ask(patient, cl, counters.At(k), (*counter).Add, 1)
			must(t, err)
			time.Sleep(time.Second)
		}
		must(t, <-busy)
	})
}

func TestCallsRunInFlatMemory(t *testing.T) {
	const slack = 3 << 20
	grows := func(t *testing.T, calls int, call func()) {
		t.Helper()
		for range calls / 10 {
			call()
		}
		before := heaptest.Live()
		for range calls {
			call()
		}
		if grown := heaptest.Live() - before; grown > slack {
			t.Errorf("%d calls left %d bytes", calls, grown)
		}
	}
	t.Run("answered", func(t *testing.T) {
		cl, counters := startCounters(t, 1)
		grows(t, 50_000, func() {
			_, err := chare.Ask(background, cl, counters.At(0), (*counter).Add, 1)
			must(t, err)
		})
	})
	t.Run("each by a client of its own", func(t *testing.T) {
		cl := start(t, 1)
		grows(t, 30_000, func() {
			var own *chare.Client
			do(t, cl, func(c *ctx) { own = chare.NewClient(c) })
			must(t, own.Close())
		})
	})
	inBubble(t, "given up at a PE that is stuck", func(t *testing.T) {
		cl, s := startSloth(t, 0)
		_, err := chare.Ask(background, cl, s, (*sloth).Answer, nil)
		must(t, err)
		stuck := later(func() error { return cl.Do(background, func(*ctx) error { time.Sleep(time.Hour); return nil }) })
		time.Sleep(time.Second)
		arg := make([]byte, 500)
		grows(t, 15_000, func() {
			must(t, briefly(time.Microsecond, func(brief context.Context) error {
				_, err := chare.Ask(brief, cl, s, (*sloth).Answer, arg)
				return err
			}))
		})
		after := askSloth(cl, s)
		must(t, errors.Join(<-stuck, <-after))
	})
}

func askSloth(cl *chare.Client, s chare.Proxy[sloth]) <-chan error {
	return later(func() error {
		_, err := chare.Ask(background, cl, s, (*sloth).Answer, nil)
		return err
	})
}
