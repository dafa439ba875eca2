package job_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/sched"
	"github.com/charmgo-hpc/charmgo/runtime"
)

func inGoroutines(n int, f func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(f)
	}
	all.Wait()
}

func exitWith(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// These have data races, so they run in processes of their own.
func init() {
	withCtx := func(use func(c *ctx, to chare.Proxy[cell])) func() {
		return func() {
			exitWith(chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
				to := chare.New(c, (*cell).Add, none{}, lastPE(c))
				inGoroutines(4, func() { use(c, to) })
				return nil
			}))
		}
	}
	programs["endless sends"] = withCtx(func(c *ctx, to chare.Proxy[cell]) {
		for {
			chare.Send(c, to, (*cell).Add, none{})
		}
	})
	programs["one future each"] = withCtx(func(c *ctx, _ chare.Proxy[cell]) { chare.NewFuture[int](c) })
	programs["endless active messages"] = func() {
		exitWith(runtime.Run(runtime.Config{PEs: 2}, func(pe *runtime.PE) error {
			h := runtime.NewHandler(pe, func(runtime.Message[int]) {})
			inGoroutines(4*pe.ID(), func() {
				for {
					h.Send(runtime.ToPE(0), 0, nil)
				}
			})
			return nil
		}))
	}
}

func TestGoroutinesThatShareAPEEndTheJob(t *testing.T) {
	tests := map[string]string{"endless sends": "Ctx", "endless active messages": "runtime.PE"}
	if sched.Race {
		tests["one future each"] = "Ctx"
	}
	for program, handle := range tests {
		r := runProgram(t, program, nil)
		r.Fails(t, "a "+handle+" was used on another goroutine")
		if sched.Race { // otherwise the race may crash the process first
			r.Fails(t, "a "+handle+" was used by two goroutines at once")
		}
	}
}

func TestGoroutinesThatTakeTurnsGetAWarning(t *testing.T) {
	var w warnings
	err := job.Run(2, nil, w.app(0, func(c *ctx) {
		to := chare.New(c, (*cell).Add, none{}, lastPE(c))
		var turn sync.Mutex
		inGoroutines(4, func() {
			for range 2000 {
				c.PE() // reading needs no turn
				turn.Lock()
				chare.Send(c, to, (*cell).Add, none{})
				turn.Unlock()
			}
		})
		chare.WaitQuiescence(c)
		if n := chare.Call(c, to, (*cell).Count, none{}).Get(c); n != 8001 {
			t.Errorf("counted %d", n)
		}
	}))
	if err != nil {
		t.Error(err)
	}
	expectWarnings(t, w.list(), `^a Ctx was used on another goroutine, near `)
}

func TestAPEsOwnThreadsAreNotWarnedOf(t *testing.T) {
	var w warnings
	var descend func(c *ctx, to chare.Proxy[cell], depth int)
	descend = func(c *ctx, to chare.Proxy[cell], depth int) {
		if depth > 0 {
			descend(c, to, depth-1)
		}
		if depth%50 == 0 {
			chare.Call(c, to, (*cell).Count, none{}).Get(c)
		}
	}
	if err := job.Run(2, nil, w.app(0, func(c *ctx) { descend(c, chare.New(c, (*cell).Add, none{}, lastPE(c)), 300) })); err != nil {
		t.Error(err)
	}
	expectWarnings(t, w.list())
}

func TestAnAbortOnAnotherGoroutineKeepsItsCause(t *testing.T) {
	cause := errors.New("failed")
	var w warnings
	err := job.Run(2, nil, w.app(0, func(c *ctx) {
		inGoroutines(1, func() {
			to := chare.New(c, (*cell).Add, none{}, lastPE(c))
			for range 2000 {
				chare.Send(c, to, (*cell).Add, none{})
			}
			c.Abort(cause)
		})
	}))
	if !errors.Is(err, cause) || !regexp.MustCompile(`the cause may be that a Ctx .* another goroutine`).MatchString(err.Error()) {
		t.Errorf("got %v", err)
	}
}
