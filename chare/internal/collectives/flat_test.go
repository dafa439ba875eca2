package collectives_test

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/internal/assembly"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
	"github.com/charmgo-hpc/charmgo/internal/job"
	"github.com/charmgo-hpc/charmgo/internal/object"
)

// The build tag long raises this to a million. To keep a count for each tag, or a map entry and a slice for
// each section, is more than flatSlack.
var flatTotal = 6000

const (
	flatSlack = 160 << 10
	flatBatch = 200
	flatCells = 4
)

// steps has each member sum some steps' numbers, each with that as its tag, and then move.
type steps struct {
	scope
	First, N int
	Done     chare.Callback[none]
}

var takeSteps = threaded(func(e *cell, c *ctx, s steps) {
	for step := s.First; step < s.First+s.N; step++ {
		expect(c, "the sum", chare.Allreduce(c, step, chare.Sum[int](), s.options(1+step)...), flatCells*step)
	}
	e.step++
	c.MigrateTo((c.Index()[0]/2*e.step + e.step/3) % c.NumPEs())
	chare.Arrive(c, s.Done, s.options(0)...)
})

func (s scope) step(c *ctx, first, n int) {
	done := chare.NewFuture[none](c)
	chare.Broadcast(c, s.members(), takeSteps, steps{s, first, n, done.Callback()})
	done.Get(c)
}

var arriveAndDie = entry(func(_ *cell, c *ctx, s steps) {
	chare.Arrive(c, s.Done, s.options(0)...)
	c.Destroy()
})

// flatJobs each make flatTotal operations, and return an error if the heap of a process grows.
var flatJobs = map[string]func(c *ctx) error{
	"tags of an array": func(c *ctx) error {
		s := scope{Array: flatArray(c)}
		return heaptest.Flat(c, flatTotal, flatBatch, flatSlack, func(first int) { s.step(c, first, flatBatch) })
	},
	"tags of a section": func(c *ctx) error {
		a := flatArray(c)
		s := scope{a, sectionOf(c, a, 3, 0, 1, 2)}
		return heaptest.Flat(c, flatTotal, flatBatch, flatSlack, func(first int) { s.step(c, first, flatBatch) })
	},
	"sections": func(c *ctx) error {
		a := flatArray(c)
		return heaptest.Flat(c, flatTotal, 1, flatSlack, func(step int) {
			s := sectionOf(c, a, step%4, (step+1)%4, (step+2)%4, (step+3)%4)
			scope{a, s}.step(c, step, step%2)
			s.Free(c)
		})
	},
	// Each member leaves a count at an index that is never used again.
	"sections of the dead": func(c *ctx) error {
		sparse := chare.NewSparseArray[cell](c, chare.Shape{flatTotal})
		return heaptest.Flat(c, flatTotal, flatBatch, flatSlack, func(first int) {
			for i := first; i < first+flatBatch; i++ {
				s, done := sectionOf(c, sparse, i), chare.NewFuture[none](c)
				chare.Insert(c, sparse.At(i), arriveAndDie, steps{scope: scope{sparse, s}, Done: done.Callback()}, chare.OnPE(i%2))
				done.Get(c)
				s.Free(c)
			}
			sparse.DoneInserting(c)
		})
	},
}

func flatArray(c *ctx) chare.Array[cell] {
	return chare.NewArray(c, chare.Shape{flatCells}, idle, none{})
}

func TestTagsAndSectionsRunInFlatMemory(t *testing.T) {
	for name, job := range flatJobs {
		t.Run(name, func(t *testing.T) {
			if err := chare.Run(chare.Config{PEs: 2}, job); err != nil {
				t.Error(err)
			}
			jobtest.Run(t, jobtest.Job{Program: "flat", Args: []string{"+p2", "++ppn", "1", name}, Timeout: 10 * time.Minute}).OK(t)
		})
	}
}

// BenchmarkAMillionTags reports how the time for a fresh tag changes, from the first tenth to the last.
func BenchmarkAMillionTags(b *testing.B) {
	const tenth = 100_000
	for name, inSection := range map[string]bool{"array": false, "section": true} {
		b.Run(name, func(b *testing.B) {
			var took [10]time.Duration
			for b.Loop() {
				err := chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
					s := scope{Array: flatArray(c)}
					if inSection {
						s.Section = sectionOf(c, s.Array, 3, 0, 1, 2)
					}
					for i := range took {
						began := time.Now()
						s.step(c, i*tenth, tenth)
						took[i] += time.Since(began)
					}
					return nil
				})
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(took[9])/float64(took[0]), "last/first")
		})
	}
}

func bytesIn(t *testing.T, dir string) (bytes int64) {
	err := filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err == nil {
			bytes += info.Size()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return bytes
}

func TestFinishedTagsAreNeitherSavedNorMoved(t *testing.T) {
	const few, many = 40, 1000
	opts, err := job.ParseArgs(nil)
	if err != nil {
		t.Fatal(err)
	}
	dirs, longest := [2]string{t.TempDir(), t.TempDir()}, 0
	measure := func(_, _ int, m []byte) { longest = max(longest, len(m)) }
	err = sim.Run(sim.Config{Nodes: 3, PPN: 1, Options: opts, Steady: true, OnSend: measure}, assembly.App(func(raw *object.Context) error {
		c := (*chare.Ctx)(raw)
		a := flatArray(c)
		both := []scope{{Array: a}, {a, sectionOf(c, a, 3, 0, 1, 2)}}
		for i, n := range []int{few, many} {
			longest = 0
			for _, s := range both {
				s.step(c, i*few, n)
			}
			chare.WaitQuiescence(c)
			if longest > 2*many {
				t.Errorf("after %d tags, a message had %d bytes", n, longest)
			}
			if err := chare.Checkpoint(c, dirs[i], both); err != nil {
				return err
			}
		}
		return nil
	}))
	if before, after := bytesIn(t, dirs[0]), bytesIn(t, dirs[1]); err != nil || after > before+8*many {
		t.Errorf("a checkpoint grew from %d to %d bytes; error %v", before, after, err)
	}
	charetest.Run(t, charetest.Config{PEs: 5, Seeds: 2, Migrate: 0.1, Args: []string{"+restart", dirs[1]}}, func(c *ctx) error {
		var both []scope
		chare.Restored(c, &both)
		for _, s := range both {
			s.step(c, few+many-50, 100) // some tags that were retired, some that were saved, and new ones
		}
		return nil
	})
}
