package iterate_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/object"
	"github.com/charmgo-hpc/charmgo/internal/observe/trace"
)

// The simulator has no trace, so the PEs are real. The loop runs until its one element has moved twice.
func TestATraceHasEachIterationAndTheBalancingSteps(t *testing.T) {
	path, ran := filepath.Join(t.TempDir(), "run.trace"), 0
	until := each(func(e *cell, _ ctx, i int) bool {
		time.Sleep(time.Millisecond)
		ran = i + 1
		return e.moves < 2
	})
	err := chare.Run(chare.Config{PEs: 2, Args: []string{"+trace", path, "+balancer", "rotate"}}, func(c ctx) error {
		_, done := loop(c, 1, until, chare.Balanced())
		done.Get(c)
		return nil
	})
	file, openErr := os.Open(path)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	iterations, moved := 0, 0
	for events := trace.NewReader(file); ; {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil:
			t.Fatal(err)
		case e.Phase == trace.Begin && e.Name == "cell.Step" && string(e.Chare) == "cell[0]":
			iterations++
		case e.Category == trace.Balancing:
			moved += e.Step.Moved
		}
	}
	if iterations != ran || moved == 0 {
		t.Errorf("the trace has %d of %d iterations, and steps with %d moves", iterations, ran, moved)
	}
}

func TestNoPEKeepsADestroyedArray(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 3, Seeds: 3, Args: []string{"+balancer", "rotate"}}, func(c ctx) error {
		var parts []weak.Pointer[object.Collection]
		slow := each(func(_ *cell, c ctx, i int) bool {
			parts = append(parts, weak.Make((*object.Context)(c).Chare().Collection()))
			nap(c, 10*time.Millisecond)
			return i < 5
		})
		for tag := range 4 {
			a, done := loop(c, 3, slow, chare.Balanced(), chare.Tag(tag/2))
			if tag%2 == 0 {
				done.Get(c)
				chare.Broadcast(c, a, (*cell).Do, atSync)
			}
			nap(c, 35*time.Millisecond)
			a.Destroy(c)
		}
		nap(c, time.Second)
		runtime.GC()
		for _, part := range parts {
			if kept := part.Value(); kept != nil {
				t.Fatalf("array %d is still in memory", kept.ID.Serial())
			}
		}
		return nil
	})
}
