package task_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/charmgo-hpc/charmgo/chare"
)

func start(t *testing.T, pes int, args ...string) *chare.Client {
	t.Helper()
	cl, err := chare.Start(chare.Config{PEs: pes, Args: args})
	if err != nil {
		t.Fatal(err)
	}
	return cl
}

func do(cl *chare.Client, f func(c *ctx)) error {
	return cl.Do(context.Background(), func(c *ctx) error {
		f(c)
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestManyGoroutinesMapWhileOthersCheckpoint(t *testing.T) {
	cl, dir := start(t, 3), t.TempDir()
	var all sync.WaitGroup
	for g := range 40 {
		all.Go(func() {
			must(t, do(cl, func(c *ctx) { expectEqual(c, collect(c, square.Map(c, upTo(10*g))), squares(10*g)) }))
			must(t, do(cl, func(c *ctx) {
				expectEqual(c, slices.Sorted(values(c, fib.MapUnordered(c, upTo(6)))), []int{0, 1, 1, 2, 3, 5})
			}))
			must(t, do(cl, func(c *ctx) {
				n := 0
				for got := range square.Map(c, endless(new(int))) {
					expect(c, got == n*n, "result %d is %d", n, got)
					if n++; n == 20 && g%20 == 0 {
						must(t, chare.Checkpoint(c, dir, 7))
					} else if n == 50 {
						break
					}
				}
			}))
		})
	}
	all.Wait()
	must(t, cl.Close())

	cl = start(t, 2, "+restart", dir)
	must(t, do(cl, func(c *ctx) {
		var saved int
		expect(c, chare.Restored(c, &saved) && saved == 7, "%d was restored", saved)
		recursion(c)
	}))
	must(t, cl.Close())
}

// A bubble does not end while one of its goroutines is left.
func TestCloseEndsAMapWhoseCallerHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cl := start(t, 2)
		impatient, cancel := context.WithCancel(context.Background())
		err := cl.Do(impatient, func(c *ctx) error {
			for range fib.Map(c, func(yield func(int) bool) {
				for yield(8) {
				}
			}) {
				cancel()
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("Do returned %v", err)
		}
		must(t, do(cl, eachInputOnce))
		must(t, cl.Close())
	})
}

func TestCloseWaitsForAMapWhoseCallerWaits(t *testing.T) {
	cl, closed := start(t, 2), make(chan error)
	must(t, do(cl, func(c *ctx) {
		go func() { closed <- cl.Close() }()
		for !errors.Is(chare.Go(c, func() error { return do(cl, func(*ctx) {}) }).Get(c), chare.ErrClosed) {
		}
		eachInputOnce(c)
	}))
	must(t, <-closed)
}

func TestATaskThatPanicsFailsDoAndClose(t *testing.T) {
	script = func(*ctx, int) int { panic("oops") }
	cl := start(t, 2)
	for _, err := range []error{do(cl, func(c *ctx) { collect(c, scripted.Map(c, upTo(9))) }), cl.Close()} {
		if _, ok := errors.AsType[*chare.PanicError](err); !ok || !strings.Contains(fmt.Sprint(err), "task.runScript") {
			t.Errorf("got %v", err)
		}
	}
}
