package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// inBubble runs a test on a clock that passes only when everything is blocked. So a sleep there
// returns when the job has done all that it can.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// later runs f on a goroutine.
func later(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func mustWait(t *testing.T, what string, result <-chan error) {
	t.Helper()
	time.Sleep(time.Minute)
	select {
	case err := <-result:
		t.Fatalf("%s should wait, but returned %v", what, err)
	default:
	}
}

func mustBe(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func askHeld(ctx context.Context, cl *chare.Client, to chare.Proxy[counter]) <-chan error {
	return later(func() error {
		_, err := chare.Ask(ctx, cl, to, (*counter).AddOnceOpen, 1)
		return err
	})
}

func nothing(*ctx) error { return nil }

func TestCallersGetTheirOwnAnswers(t *testing.T) {
	const goroutines, asks = 40, 100
	for pes := 1; pes <= 3; pes++ {
		cl, counters := startCounters(t, pes)
		seen := make([][]int, goroutines)
		var all sync.WaitGroup
		for g := range goroutines {
			all.Go(func() {
				to := counters.At(g % numCounters)
				for i := range asks {
					var n int
					var err error
					switch i % 4 {
					case 0:
						n, err = chare.Ask(background, cl, to, (*counter).AddAndMove, 1)
					case 1:
						n, err = chare.Ask(background, cl, to, (*counter).Add, 1, chare.Priority(int64(g%5-2)))
					case 2:
						err = cl.Do(background, func(c *ctx) error {
							n = chare.Call(c, to, (*counter).Add, 1).Get(c)
							return nil
						})
					default:
						n, err = chare.Ask(background, cl, to, (*counter).Add, 1)
					}
					if err != nil {
						t.Error(err)
					}
					seen[g] = append(seen[g], n)
				}
			})
		}
		all.Wait()
		must(t, cl.Close())
		for k := range numCounters {
			var counts []int
			for g := k; g < goroutines; g += numCounters {
				counts = append(counts, seen[g]...)
			}
			slices.Sort(counts)
			for i, n := range counts {
				if n != i+1 {
					t.Fatalf("on %d PEs, counter %d gave %d in place of %d", pes, k, n, i+1)
				}
			}
		}
	}
}

type mirror struct{}

type parcel struct {
	Words map[string][]byte
	Err   error
	Any   any
}

func init() {
	chare.Entry((*mirror).Init)
	chare.Callable((*mirror).Reflect).Threaded()
	chare.Callable((*mirror).Local)
	chare.Callable((*mirror).Panic)
}

func (*mirror) Init(*ctx, none) {}

func (*mirror) Reflect(c *ctx, p parcel) parcel {
	return chare.Go(c, func() parcel { return p }).Get(c)
}

func (*mirror) Local(c *ctx, g chare.Group[counter]) bool { return g.Local(c) != nil }

func (*mirror) Panic(*ctx, none) none { panic("broken glass") }

func (*mirror) Forgotten(*ctx, none) none { return none{} }

func newMirror(t *testing.T, cl *chare.Client, pe int) (m chare.Proxy[mirror]) {
	do(t, cl, func(c *ctx) { m = chare.New(c, (*mirror).Init, none{}, chare.OnPE(pe)) })
	return m
}

func TestValuesOfAnySizeAreCopied(t *testing.T) {
	cl := start(t, 2)
	m := newMirror(t, cl, 1)
	var all []parcel
	sizes := []int{0, 1, 31, 33, 3000, 1 << 20, 5, 70_000, 2}
	for i, size := range sizes {
		got, err := chare.Ask(background, cl, m, (*mirror).Reflect, parcel{Words: map[string][]byte{"w": slices.Repeat([]byte{byte(i)}, size)}, Err: io.EOF})
		must(t, err)
		all = append(all, got)
	}
	for i, got := range all { // no later call has written to an earlier result
		if !slices.Equal(got.Words["w"], slices.Repeat([]byte{byte(i)}, sizes[i])) || !errors.Is(got.Err, io.EOF) {
			t.Errorf("the value of %d bytes came back changed", sizes[i])
		}
	}
}

func TestDoReturnsTheErrorOfItsFunction(t *testing.T) {
	cl := start(t, 1)
	mustBe(t, cl.Do(background, func(*ctx) error { return io.EOF }), io.EOF)
	must(t, cl.Do(background, nothing))
	must(t, cl.Close())
}

func TestAnAskFindsANewGroup(t *testing.T) {
	cl := start(t, 3)
	m := newMirror(t, cl, 2)
	for range 200 {
		var g chare.Group[counter]
		do(t, cl, func(c *ctx) { g = chare.NewGroup(c, (*counter).Init, none{}) })
		if found, err := chare.Ask(background, cl, m, (*mirror).Local, g); !found {
			t.Fatal(err)
		}
	}
}

func TestIdleJob(t *testing.T) {
	inBubble(t, "is no deadlock until its last client closes", func(t *testing.T) {
		clients := make(chan *chare.Client, 2)
		ended := later(func() error {
			return chare.Run(chare.Config{PEs: 3}, func(c *ctx) error {
				clients <- chare.NewClient(c)
				clients <- chare.NewClient(c)
				chare.WaitQuiescence(c)
				clients <- nil
				chare.NewFuture[none](c).Get(c)
				return nil
			})
		})
		first, second := <-clients, <-clients
		<-clients // they did not prevent quiescence
		mustWait(t, "the job", ended)
		must(t, first.Close())
		mustWait(t, "the job", ended)
		must(t, second.Do(background, nothing))
		must(t, second.Close())
		closed := time.Now()
		mustBe(t, <-ended, chare.ErrDeadlock)
		if waited := time.Since(closed); waited > time.Second {
			t.Errorf("the deadlock was reported %v after Close", waited)
		}
	})
	inBubble(t, "still has its faults found", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		time.Sleep(time.Minute)
		do(t, cl, func(c *ctx) { chare.Insert(c, counters.At(3), (*counter).Init, none{}) })
		time.Sleep(time.Minute)
		mustSay(t, cl.Close(), "duplicate insert")
	})
}

func TestContextEnds(t *testing.T) {
	inBubble(t, "before the call", func(t *testing.T) {
		cl := start(t, 1)
		over, cancel := context.WithCancel(background)
		cancel()
		mustBe(t, cl.Do(over, func(*ctx) error { panic("it ran") }), context.Canceled)
		must(t, cl.Close())
	})
	inBubble(t, "while its PE is busy", func(t *testing.T) {
		cl, counters := startCounters(t, 1, "+warn-after", "0")
		busy := later(func() error { return cl.Do(background, func(*ctx) error { time.Sleep(time.Minute); return nil }) })
		time.Sleep(time.Second)
		brief, cancel := context.WithTimeout(background, time.Second)
		defer cancel()
		function := later(func() error { return cl.Do(brief, func(*ctx) error { panic("it ran") }) })
		_, err := chare.Ask(brief, cl, counters.At(0), (*counter).Add, 1)
		mustBe(t, err, context.DeadlineExceeded)
		mustBe(t, <-function, context.DeadlineExceeded)
		must(t, <-busy)
		if n, err := chare.Ask(background, cl, counters.At(0), (*counter).Add, 0); n != 0 || err != nil {
			t.Errorf("the counter has %d, %v", n, err)
		}
	})
	inBubble(t, "after its work has begun", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		to, finished := counters.At(7), make(chan int, 1)
		brief, cancel := context.WithTimeout(background, time.Second)
		defer cancel()
		ask := askHeld(brief, cl, to)
		mustBe(t, cl.Do(brief, func(c *ctx) error {
			finished <- chare.Call(c, to, (*counter).AddOnceOpen, 10).Get(c)
			return io.EOF
		}), context.DeadlineExceeded)
		mustBe(t, <-ask, context.DeadlineExceeded)
		do(t, cl, func(c *ctx) { chare.Send(c, to, (*counter).Open, none{}) })
		<-finished
		if n, err := chare.Ask(background, cl, to, (*counter).Add, 0); n != 11 || err != nil {
			t.Errorf("the counter has %d, %v; want 11", n, err)
		}
	})
}

func TestClose(t *testing.T) {
	inBubble(t, "waits for callers, and refuses later ones", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		var other *chare.Client
		do(t, cl, func(c *ctx) { other = chare.NewClient(c) })
		ask := askHeld(background, cl, counters.At(7))
		mustWait(t, "Ask", ask)
		first, second := later(cl.Close), later(cl.Close)
		mustWait(t, "Close", first)
		mustWait(t, "a second Close", second)
		mustBe(t, cl.Do(background, nothing), chare.ErrClosed)
		do(t, other, func(c *ctx) { chare.Send(c, counters.At(7), (*counter).Open, none{}) })
		must(t, errors.Join(<-ask, <-first, <-second, cl.Close()))
		mustBe(t, other.Do(background, nothing), chare.ErrClosed)
		must(t, other.Close())
	})
	inBubble(t, "waits until a caller gives up", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		patient, cancel := context.WithCancel(background)
		ask := askHeld(patient, cl, counters.At(7))
		mustWait(t, "Ask", ask)
		closed := later(cl.Close)
		mustWait(t, "Close", closed)
		cancel()
		mustBe(t, <-ask, context.Canceled)
		must(t, <-closed)
	})
	inBubble(t, "is a deadlock if a caller would wait for ever", func(t *testing.T) {
		cl, counters := startCounters(t, 2)
		ask := askHeld(background, cl, counters.At(7))
		function := later(func() error {
			return cl.Do(background, func(c *ctx) error { return chare.NewFuture[error](c).Get(c) })
		})
		mustWait(t, "Ask", ask)
		err := cl.Close()
		mustSay(t, err, "a client's Ask waits for counter[7].AddOnceOpen", "a function of Client.Do waits for a Future", "counter[7] holds a message")
		for _, err := range []error{err, <-ask, <-function, cl.Do(background, nothing)} {
			mustBe(t, err, chare.ErrDeadlock)
		}
	})
	inBubble(t, "is not needed for the body to end the job", func(t *testing.T) {
		var cl *chare.Client
		var ask <-chan error
		must(t, chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
			cl = chare.NewClient(c)
			ask = askHeld(background, cl, newCounters(c).At(0))
			chare.NewFuture[none](c).GetWithin(c, time.Second)
			return nil
		}))
		mustBe(t, <-ask, chare.ErrClosed)
		must(t, cl.Close())
	})
}

func TestAnAbortIsEveryCallsError(t *testing.T) {
	cl, counters := startCounters(t, 2)
	waiting := askHeld(background, cl, counters.At(0))
	_, err := chare.Ask(background, cl, newMirror(t, cl, 1), (*mirror).Panic, none{})
	for _, err := range []error{err, <-waiting, cl.Do(background, nothing), cl.Close(), cl.Close(), cl.Do(background, nothing)} {
		if p, ok := errors.AsType[*chare.PanicError](err); !ok || p.Value != "broken glass" {
			t.Fatalf("got %v", err)
		}
	}
}

func TestMistakesAbort(t *testing.T) {
	asking := func(ask func(*chare.Client, chare.Proxy[mirror]) error) func(*testing.T, *chare.Client) error {
		return func(t *testing.T, cl *chare.Client) error { return ask(cl, newMirror(t, cl, 1)) }
	}
	doing := func(f func(*ctx, *chare.Client)) func(*testing.T, *chare.Client) error {
		return func(_ *testing.T, cl *chare.Client) error {
			return cl.Do(background, func(c *ctx) error { f(c, cl); return nil })
		}
	}
	for want, mistake := range map[string]func(*testing.T, *chare.Client) error{
		"chare.Callable((*mirror).Forgotten)": asking(func(cl *chare.Client, m chare.Proxy[mirror]) error {
			_, err := chare.Ask(background, cl, m, (*mirror).Forgotten, none{})
			return err
		}),
		"Tag does not apply to Ask": asking(func(cl *chare.Client, m chare.Proxy[mirror]) error {
			_, err := chare.Ask(background, cl, m, (*mirror).Reflect, parcel{}, chare.Tag(1))
			return err
		}),
		"cannot be sent to mirror.Reflect": asking(func(cl *chare.Client, m chare.Proxy[mirror]) error {
			_, err := chare.Ask(background, cl, m, (*mirror).Reflect, parcel{Any: cl})
			return err
		}),
		"zero Proxy": asking(func(cl *chare.Client, _ chare.Proxy[mirror]) error {
			_, err := chare.Ask(background, cl, chare.Proxy[mirror]{}, (*mirror).Reflect, parcel{})
			return err
		}),
		"in a function of Client.Do: panic: oops": doing(func(*ctx, *chare.Client) { panic("oops") }),
		"a function of Client.Do cannot be moved": doing(func(c *ctx, _ *chare.Client) { c.MigrateTo(1) }),
		"Do blocks its goroutine":                 doing(func(_ *ctx, cl *chare.Client) { _ = cl.Do(background, nothing) }),
		"Close blocks its goroutine":              doing(func(_ *ctx, cl *chare.Client) { _ = cl.Close() }),
		"Ask blocks its goroutine": doing(func(c *ctx, cl *chare.Client) {
			_, _ = chare.Ask(background, cl, newCounters(c).At(0), (*counter).Add, 1)
		}),
	} {
		inBubble(t, want, func(t *testing.T) {
			cl := start(t, 2)
			mustSay(t, mistake(t, cl), want)
			mustSay(t, cl.Close(), want)
		})
	}
}

func TestAMethodCallsInsideGo(t *testing.T) {
	must(t, chare.Run(chare.Config{PEs: 1}, func(c *ctx) error {
		cl, counters := chare.NewClient(c), newCounters(c)
		return chare.Go(c, func() error {
			n, err := chare.Ask(background, cl, counters.At(1), (*counter).Add, 5)
			if n != 5 {
				return fmt.Errorf("got %d, %w", n, err)
			}
			return cl.Close()
		}).Get(c)
	}))
}

func TestClientsAreRefused(t *testing.T) {
	_, err := chare.Start(chare.Config{Args: []string{"+nonsense"}})
	mustSay(t, err, "+nonsense")
	_, err = chare.Start(chare.Config{Args: []string{"+restart", t.TempDir()}})
	mustSay(t, err, "cannot restart from")
	mustSay(t, charetest.Simulate(charetest.Config{}, 1, func(c *ctx) error { return chare.NewClient(c).Close() }), "a Client cannot enter a simulated job")

	panicOf := func(f func()) (err error) {
		defer func() { err, _ = recover().(error) }()
		f()
		return nil
	}
	mustSay(t, panicOf(func() { _ = new(chare.Client).Close() }), "must come from NewClient or Start")
	mustSay(t, panicOf(func() { chare.Entry(func(*mirror, *ctx, *chare.Client) {}) }), "type *chare.Client cannot be copied")
}

func TestCallsAreTraced(t *testing.T) {
	file := filepath.Join(t.TempDir(), "trace.json")
	cl, counters := startCounters(t, 2, "+trace", file)
	_, err := chare.Ask(background, cl, counters.At(7), (*counter).Add, 1)
	must(t, errors.Join(err, cl.Close()))
	trace, err := os.ReadFile(file)
	must(t, err)
	for _, name := range []string{"a function of Client.Do", "send counter.Add"} {
		if !strings.Contains(string(trace), name) {
			t.Errorf("the trace lacks %s", name)
		}
	}
}
