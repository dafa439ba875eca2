package balancing_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

// debugged returns what +LBDebug prints in a simulated job, and the sum of the moves in that.
func debugged(t *testing.T, pes int, args string, seed uint64, body func(c ctx)) (text string, moves int) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	stderr := os.Stderr
	os.Stderr = log
	err = charetest.Simulate(charetest.Config{PEs: pes, Args: strings.Fields("+LBDebug " + args)}, seed, func(c ctx) error {
		body(c)
		chare.WaitQuiescence(c)
		return nil
	})
	os.Stderr = stderr
	printed, readErr := os.ReadFile(log.Name())
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	for _, match := range regexp.MustCompile(`(\d+) moves`).FindAllSubmatch(printed, -1) {
		n, _ := strconv.Atoi(string(match[1]))
		moves += n
	}
	return string(printed), moves
}

func TestOnlyMovesThatTakePlaceAreReported(t *testing.T) {
	// The one step comes while two of four cells, or those that are bound to them, wait.
	for name, test := range map[string]struct {
		then  func(c ctx)
		bound bool
		moves int
	}{
		"destroyed":        {func(c ctx) { c.Destroy() }, false, 0},
		"called off":       {func(c ctx) { c.MigrateTo(0) }, false, 0},
		"sent elsewhere":   {func(c ctx) { c.MigrateTo(c.NumPEs() - 1) }, false, 0},
		"late":             {func(ctx) {}, false, 2},
		"bound, stays":     {func(c ctx) { nap(c, time.Hour) }, true, 0},
		"bound, late":      {func(ctx) {}, true, 2},
		"bound, destroyed": {func(c ctx) { c.Destroy() }, true, 2},
	} {
		assign = func(elements []chare.Load, _ []float64) []int { return slices.Repeat([]int{1}, len(elements)) }
		for seed := range uint64(3) {
			text, moves := debugged(t, 3, "+LBPeriod 10 +balancer custom", seed, func(c ctx) {
				waiting := cells(c, 4, weigh(1), onFirst, chare.Balanced())
				if test.bound {
					waiting = cells(c, 4, nothing, chare.BoundTo(waiting))
				}
				for i := range 2 {
					chare.Send(c, waiting.At(i), (*cell).Do, do(func(_ *cell, c ctx) {
						nap(c, 12*time.Second)
						test.then(c)
					}))
				}
				nap(c, 15*time.Second)
			})
			if moves != 2+test.moves || !strings.Contains(text, "step 1 (custom): imbalance 3.00 before, 1.50 after, 2 moves") {
				t.Errorf("%s: want 2 moves at once and %d later, in\n%s", name, test.moves, text)
			}
		}
	}
}

func TestTheNextStepCountsLateMoves(t *testing.T) {
	for _, name := range []string{"refine", "distributed"} {
		text, moves := debugged(t, 2, "+LBPeriod 10 +balancer "+name, 1, func(c ctx) {
			all(c, cells(c, 4, weigh(1), onFirst, chare.Balanced()), do(func(_ *cell, c ctx) { nap(c, 12*time.Second) }))
			nap(c, time.Minute)
		})
		want := `^.*step 1 .* 2.00 before, 2.00 after, 0 moves.*\n.*step 2 .* 1.00 before, 1.00 after, 2 moves, .*; earlier steps ordered 2 of them\n$`
		if moves != 2 || !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("%s printed\n%s", name, text)
		}
	}
}

func TestAnElementThatStaysPinnedIsBackground(t *testing.T) {
	var offered []int
	assign = func(elements []chare.Load, _ []float64) []int {
		offered = append(offered, len(elements))
		return make([]int, len(elements))
	}
	simulate(t, 2, "+LBPeriod 10 +balancer custom", func(c ctx) {
		offered = nil
		a := cells(c, 3, nothing, onFirst, chare.Balanced())
		wait := func(i int, d time.Duration) {
			chare.Send(c, a.At(i), (*cell).Do, do(func(_ *cell, c ctx) { nap(c, d) }))
		}
		wait(0, 35*time.Second)
		for range 4 {
			wait(1, 11*time.Second) // at each step too, but in a new method
			nap(c, 12*time.Second)
		}
		if want := []int{3, 2, 2, 3}; !slices.Equal(offered, want) {
			t.Errorf("the steps were offered %v elements, want %v", offered, want)
		}
	})
}
