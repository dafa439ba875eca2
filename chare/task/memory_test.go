package task_test

import (
	"slices"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
	"github.com/charmgo-hpc/charmgo/chare/task"
	"github.com/charmgo-hpc/charmgo/internal/harness/sim"
)

// The limits of docs/tasks.md.
const (
	mostAheadPerPE = 16384
	mostBytes      = 32 << 20
	mebibyte       = 1 << 20
)

// slowFirst has the first task wait until the rest of the job can do no more.
func slowFirst(c *ctx, n int) int {
	if n == 0 {
		chare.WaitQuiescence(c)
	}
	return n
}

func TestASlowFirstTaskBoundsHowFarInputsAreDrawn(t *testing.T) {
	script = slowFirst
	simulate(t, charetest.Config{PEs: 2, Seeds: 2}, func(c *ctx) {
		var drawn, next int
		for n := range scripted.Map(c, endless(&drawn)) {
			expect(c, n == next, "result %d is %d", next, n)
			expect(c, n > 0 || drawn == 2*mostAheadPerPE, "%d inputs were drawn before the first result", drawn)
			if next++; next > 2*mostAheadPerPE {
				break
			}
		}
	})
}

func TestASlowFirstTaskHoldsUpNoUnorderedResult(t *testing.T) {
	script = slowFirst
	simulate(t, charetest.Config{Seeds: 5}, func(c *ctx) {
		got := collect(c, scripted.MapUnordered(c, upTo(100)))
		expect(c, slices.Index(got, 0) == 99, "got %v", got)
	})
}

func TestASlowLoopDrawsLittleAhead(t *testing.T) {
	script = func(c *ctx, n int) int {
		compute(c, 40*time.Microsecond) // so a share is 100 tasks
		return n
	}
	simulateWith(t, sim.Config{Nodes: 2, Seed: 1}, func(c *ctx) {
		var drawn, yielded int
		for range scripted.Map(c, endless(&drawn)) {
			sleep(c, time.Second)
			expect(c, drawn-yielded <= 2*2*100, "%d inputs were drawn for %d results", drawn, yielded)
			if yielded++; yielded == 1000 {
				break
			}
		}
	})
}

var (
	weigh = task.Register(func(c *ctx, data []byte) (int, error) { return script(c, len(data)), nil })
	fill  = task.Register(func(c *ctx, n int) ([]byte, error) { return filler[:script(c, n)], nil })

	filler [mebibyte]byte
)

func TestLargeInputsAreDrawnFewAtATime(t *testing.T) {
	simulate(t, charetest.Config{PEs: 2, Seeds: 1}, func(c *ctx) {
		held := 0
		script = func(c *ctx, size int) int {
			sleep(c, time.Second) // so the PEs take all that they may
			held -= size
			return size
		}
		inputs := func(yield func([]byte) bool) {
			for range 40 {
				held += mebibyte
				expect(c, held <= mostBytes, "%d MiB of inputs are in use", held/mebibyte)
				if !yield(filler[:]) {
					return
				}
			}
		}
		expectEqual(c, collect(c, weigh.Map(c, inputs)), slices.Repeat([]int{mebibyte}, 40))
	})
}

// Results that turn large find thousands of tasks already handed out.
func TestLargeResultsDoNotPileUp(t *testing.T) {
	const small, large = 3000, 130
	for _, apply := range bothOrders(fill) {
		simulate(t, charetest.Config{PEs: 2, Seeds: 1}, func(c *ctx) {
			var held, yielded int
			script = func(c *ctx, n int) int {
				if n < small {
					return 1
				}
				slowFirst(c, n-small)
				held += mebibyte
				expect(c, held <= 3*mostBytes, "%d MiB of results wait to be yielded", held/mebibyte)
				return mebibyte
			}
			for data := range apply(c, upTo(small+large)) {
				if len(data) == mebibyte {
					chare.WaitQuiescence(c)
					held -= mebibyte
				}
				yielded++
			}
			expect(c, yielded == small+large && held == 0, "%d results came", yielded)
		})
	}
}

func TestARecursionKeepsFewTasksOpen(t *testing.T) {
	const pes, depth = 4, 12
	simulate(t, charetest.Config{PEs: pes, Seeds: 3}, func(c *ctx) {
		open := 0
		script = func(c *ctx, level int) int {
			if level == 0 {
				return 1
			}
			open++
			expect(c, open <= 8*pes*depth, "%d tasks have begun and not ended", open)
			halves := collect(c, scripted.Map(c, slices.Values([]int{level - 1, level - 1})))
			open--
			return halves[0] + halves[1]
		}
		expect(c, script(c, depth) == 1<<depth, "leaves were lost")
	})
}
