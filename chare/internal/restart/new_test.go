//go:build !fixture

package restart

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
)

// The program of old_test.go, rebuilt with fields, entries and a readonly added and reordered.

type tally struct {
	heat  float32
	extra float64
	mass  float64
	n     int
}

type roots struct {
	note string
	step int
	handles
}

type worker struct {
	own  []tally
	next *worker
	base
}

var _ = chare.NewReadonly[string]()

func init() { chare.Entry((*worker).Added) }

func (w *worker) Added(*chare.Ctx, tally) { w.next = w }

func TestVersion1OpensInARebuiltProgram(t *testing.T) {
	for _, pes := range []int{1, 3, 4, 7} {
		var got []string
		check(t, chare.Run(chare.Config{PEs: pes, Args: []string{"+restart", "testdata/v1"}}, midway("", &got)))
		wantJournal(t, got)
	}
	var r roots
	check(t, chare.Run(chare.Config{PEs: 2, Args: []string{"+restart", "testdata/v1"}}, func(c *chare.Ctx) error {
		chare.Restored(c, &r)
		if w := r.workers.At(0).Local(c); w.next != nil || w.own[0] != (tally{n: 1, mass: 1e300, heat: 0.5, extra: 0}) {
			t.Errorf("got %+v", w)
		}
		return nil
	}))
	if r.step != 7 || r.note != "" {
		t.Errorf("got root %+v", r)
	}
}

func TestVersion2OpensInARebuiltProgram(t *testing.T) { readSecond(t, "testdata/v2") }
