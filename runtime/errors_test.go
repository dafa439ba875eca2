package runtime_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/runtime"
)

func byteRegion(pe *runtime.PE) runtime.Region[byte] {
	r, err := runtime.Expose(pe, make([]byte, 8))
	ok(err)
	return r
}

func ignore(pe *runtime.PE) runtime.Handler[int] {
	return runtime.NewHandler(pe, func(runtime.Message[int]) {})
}

func TestMistakesEndTheJob(t *testing.T) {
	id := runtime.ID{}
	for want, body := range map[string]func(pe *runtime.PE){
		"panic: boom": func(*runtime.PE) { panic("boom") },
		"PE 1: out of cheese": func(pe *runtime.PE) {
			if pe.ID() == 1 {
				pe.Abort(errors.New("out of cheese"))
			}
		},
		"exited with code 3": func(pe *runtime.PE) { pe.Exit(3) },
		"PE 1: the body waits in Until": func(pe *runtime.PE) {
			pe.Until(func() bool { return pe.ID() == 0 })
		},
		"in handler 0 (": func(pe *runtime.PE) {
			runtime.NewHandler(pe, func(runtime.Message[int]) { panic("boom") }).Send(runtime.ToPE(0), 0, nil)
		},
		"Barrier waits, which only the body may do": func(pe *runtime.PE) {
			runtime.NewHandler(pe, func(runtime.Message[int]) { pe.Barrier() }).Send(runtime.ToPE(0), 0, nil)
		},
		"Yield waits, which only the body may do": func(pe *runtime.PE) {
			pe.Until(func() bool { pe.Yield(); return true })
		},
		"arguments of another type": func(pe *runtime.PE) {
			if pe.ID() == 0 {
				ignore(pe).Send(runtime.ToPE(1), 0, nil)
			}
			runtime.NewHandler(pe, func(runtime.Message[uint]) {})
		},
		"handlers that this PE has not made": func(pe *runtime.PE) {
			if pe.ID() == 0 {
				ignore(pe).Send(runtime.ToPE(1), 0, nil)
			}
		},
		"the PEs disagree": func(pe *runtime.PE) {
			if pe.ID() == 0 {
				pe.Barrier()
			}
			runtime.Allgather(pe, 1)
		},
		"nobody asked; the first: put of 1 bytes at byte 8 of 8": func(pe *runtime.PE) {
			byteRegion(pe).Put(pe, 8, []byte{1})
		},
		"added to a Group twice": func(pe *runtime.PE) {
			var g runtime.Group
			op := byteRegion(pe).Put(pe, 9, nil)
			g.Add(op)
			g.Add(op)
		},
		"PE 2 is out of range":   func(pe *runtime.PE) { ignore(pe).Send(runtime.ToTeam(0, 2), 0, nil) },
		"PE -1 is out of range":  func(pe *runtime.PE) { ignore(pe).TrySend(runtime.ToPE(-1), 0, nil) },
		"node 1 is out of range": func(pe *runtime.PE) { ignore(pe).Send(runtime.ToNode(1), 0, nil) },
		"zero Handler":           func(*runtime.PE) { runtime.Handler[int]{}.Send(runtime.ToAll(), 0, nil) },
		"nil func":               func(pe *runtime.PE) { runtime.NewHandler[int](pe, nil) },
		"string holds pointers":  func(pe *runtime.PE) { runtime.NewHandler(pe, func(runtime.Message[string]) {}) },
		"[]int holds pointers":   func(pe *runtime.PE) { runtime.Allgather(pe, []int{}) },
		"zero Option":            func(pe *runtime.PE) { byteRegion(pe).Put(pe, 0, nil, runtime.Option{}) },
		"does not apply to a get": func(pe *runtime.PE) {
			byteRegion(pe).Get(pe, 0, nil, ignore(pe).Long(0))
		},
		"only one of RemoteID and Handler.Long": func(pe *runtime.PE) {
			byteRegion(pe).Put(pe, 0, nil, runtime.RemoteID(id), ignore(pe).Long(0))
		},
		"only one LocalID": func(pe *runtime.PE) {
			byteRegion(pe).Put(pe, 0, nil, runtime.LocalID(id), runtime.LocalID(id))
		},
		"65 bytes, and the limit is 64": func(pe *runtime.PE) {
			byteRegion(pe).Put(pe, 0, nil, runtime.RemoteID(runtime.ID{Text: strings.Repeat("x", 65)}))
		},
		"completions have not been probed, which is over +queue-limit": func(pe *runtime.PE) {
			for r := byteRegion(pe); ; {
				r.Put(pe, 0, nil, runtime.LocalID(id))
			}
		},
	} {
		if err := attempt(2, body, "+queue-limit", "1M"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBodyError(t *testing.T) {
	cause := errors.New("no input")
	err := runtime.Run(runtime.Config{PEs: 3}, func(pe *runtime.PE) error {
		if pe.ID() == 2 {
			return cause
		}
		pe.Barrier()
		return nil
	})
	if !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestEndsAcrossProcesses(t *testing.T) {
	args := "+p3 +transport " + jobtest.Transports()[0]
	if r := launch(t, "exit", args); r.Code != 7 {
		t.Errorf("Exit(7) gave %v", r)
	}
	launch(t, "deadlock", args).Fails(t, "deadlock", "PE 1: the body waits in Barrier", "PE 2: the body has returned")
}

func TestHandlersRunAfterTheBodies(t *testing.T) {
	last := 0
	run(t, 3, func(pe *runtime.PE) {
		var relay runtime.Handler[int]
		relay = runtime.NewHandler(pe, func(m runtime.Message[int]) {
			last = m.Args
			if last < 1000 {
				relay.Send(runtime.ToPE(next(pe)), last+1, nil)
			}
		})
		if pe.ID() == 0 {
			relay.Send(runtime.ToPE(0), 1, nil)
		}
	})
	if last != 1000 {
		t.Errorf("the job ended after %d messages", last)
	}
}

func refuses[T any](t *testing.T, pe *runtime.PE, want string) {
	_, exposing := runtime.Expose(pe, make([]T, 1))
	_, _, allocating := runtime.Allocate[T](pe, 1)
	for _, err := range []error{exposing, allocating} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUnfitRegionsAreRefused(t *testing.T) {
	type nested struct {
		N    int
		Tags [2]struct{ Name string }
	}
	run(t, 1, func(pe *runtime.PE) {
		refuses[*int](t, pe, "holds pointers")
		refuses[any](t, pe, "holds pointers")
		refuses[map[int]int](t, pe, "holds pointers")
		refuses[nested](t, pe, "nested.Tags[0].Name is a string")
		refuses[struct{}](t, pe, "has no size")
		for _, n := range []int{-1, math.MaxInt / 8, math.MaxInt} {
			if _, _, err := runtime.Allocate[int64](pe, n); err == nil {
				t.Errorf("allocated %d words", n)
			}
		}
		empty, mem, err := runtime.Allocate[int64](pe, 0)
		expect(err == nil && len(mem) == 0, "an empty region: %v", err)
		ok(empty.Put(pe, 0, nil).Wait())
	})
}

func TestHandleOfAnotherJobIsStale(t *testing.T) {
	var old [3]runtime.Region[byte]
	run(t, 3, func(pe *runtime.PE) { old[pe.ID()] = byteRegion(pe) })
	run(t, 2, func(pe *runtime.PE) {
		byteRegion(pe)
		for _, r := range old {
			is(r.Put(pe, 0, []byte{1}).Wait(), runtime.ErrStale)
		}
	})
}

func TestLongMessageOutlivesItsRegion(t *testing.T) {
	payload := []byte("not run")
	run(t, 1, func(pe *runtime.PE) {
		r, h := byteRegion(pe), runtime.NewHandler(pe, func(m runtime.Message[int]) { payload = m.Payload })
		ok(r.Put(pe, 0, []byte{1}, h.Long(0)).Wait())
		ok(r.Withdraw(pe).Wait())
	})
	if payload != nil {
		t.Errorf("payload %q", payload)
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	run(t, 1, func(pe *runtime.PE) {
		got := 0
		h, all := runtime.NewHandler(pe, func(runtime.Message[[2]int]) { got++ }), func() bool { return got == 2 }
		r, _, err := runtime.Allocate[int64](pe, 8)
		ok(err)
		data, payload := make([]int64, 8), make([]byte, 100)
		if n := testing.AllocsPerRun(200, func() {
			got = 0
			h.Send(runtime.ToPE(0), [2]int{1, 2}, payload)
			r.Put(pe, 0, data, h.Long([2]int{3, 4}))
			r.Get(pe, 0, data, runtime.LocalID(runtime.ID{Number: 1}), runtime.RemoteID(runtime.ID{Number: 2}))
			runtime.FetchAdd(pe, r, 1, 1)
			pe.Until(all)
			pe.Probe()
			pe.Probe()
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
