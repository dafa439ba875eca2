// Tasks compares the loops of package task with a plain loop over the same
// function. It prints each speed-up as a share of the ideal, which is the number
// of PEs. docs/performance.md has the figures.
//
//	charmrun +p2 ./bench/tasks
package main

import (
	"errors"
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/task"
)

const short, long = 10 * time.Microsecond, 10 * time.Millisecond

// A load gives the lengths of tasks that take about total in all.
type load struct {
	name    string
	lengths func(total time.Duration) []time.Duration
}

var loads = []load{
	{"uniform", func(total time.Duration) []time.Duration { return repeat(short, total) }},
	{"two lengths, shuffled", func(total time.Duration) []time.Duration { return shuffled(twoLengths(total)) }},
	{"two lengths, long last", twoLengths},
	{"two lengths, long first", func(total time.Duration) []time.Duration { return reversed(twoLengths(total)) }},
	{"two lengths, long in the middle", func(total time.Duration) []time.Duration {
		return slices.Concat(repeat(short, total/4), repeat(long, total/2), repeat(short, total/4))
	}},
	{"all lengths, shuffled", func(total time.Duration) []time.Duration { return shuffled(allLengths(total)) }},
	{"all lengths, rising", allLengths},
}

func repeat(length, total time.Duration) []time.Duration {
	return slices.Repeat([]time.Duration{length}, int(total/length))
}

// twoLengths has half of the work in each.
func twoLengths(total time.Duration) []time.Duration {
	return slices.Concat(repeat(short, total/2), repeat(long, total/2))
}

// allLengths rises by equal factors from short to long.
func allLengths(total time.Duration) []time.Duration {
	span := math.Log(float64(long / short))
	lengths := make([]time.Duration, max(int(float64(total)*span/float64(long-short)), 2))
	for i := range lengths {
		lengths[i] = time.Duration(float64(short) * math.Exp(span*float64(i)/float64(len(lengths)-1)))
	}
	return lengths
}

func shuffled(lengths []time.Duration) []time.Duration {
	rand.Shuffle(len(lengths), func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	return lengths
}

func reversed(lengths []time.Duration) []time.Duration {
	slices.Reverse(lengths)
	return lengths
}

var churner = task.Register(churn)

// churn does a fixed amount of work, so time that the PE loses is not hidden.
//
//go:noinline
func churn(_ *chare.Ctx, steps int) (uint64, error) {
	x := uint64(steps)
	for range steps {
		x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	}
	return x, nil
}

// A loop yields churn's result for each input.
type loop func(*chare.Ctx, iter.Seq[int]) iter.Seq2[uint64, error]

func plain(c *chare.Ctx, inputs iter.Seq[int]) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		for steps := range inputs {
			if !yield(churn(c, steps)) {
				return
			}
		}
	}
}

func (l loop) time(c *chare.Ctx, inputs []int) (seconds float64, sum uint64) {
	began := time.Now()
	for x := range l(c, slices.Values(inputs)) {
		sum += x
	}
	return time.Since(began).Seconds(), sum
}

func stepsPerSecond(c *chare.Ctx) float64 {
	const steps = 1_000_000
	least := math.Inf(1)
	for range 10 {
		seconds, _ := loop(plain).time(c, []int{steps})
		least = min(least, seconds)
	}
	return steps / least
}

// measure returns, for Map and MapUnordered, the share of the ideal speed-up in each pass.
func measure(c *chare.Ctx, l load, total time.Duration, passes int) (shares [2][]float64, err error) {
	rate := stepsPerSecond(c)
	for range passes {
		var inputs []int
		for _, length := range l.lengths(total) {
			inputs = append(inputs, int(length.Seconds()*rate))
		}
		alone, want := loop(plain).time(c, inputs)
		for i, parallel := range []loop{churner.Map, churner.MapUnordered} {
			seconds, sum := parallel.time(c, inputs)
			if sum != want {
				return shares, fmt.Errorf("%s: the results add up to %d, and the plain loop's to %d", l.name, sum, want)
			}
			shares[i] = append(shares[i], alone/seconds/float64(c.NumPEs()))
		}
	}
	return shares, nil
}

// overhead returns the time of a task that does nothing.
func overhead(c *chare.Ctx) time.Duration {
	const tasks = 1_000_000
	seconds, _ := loop(churner.Map).time(c, make([]int, tasks))
	return time.Duration(seconds / tasks * float64(time.Second))
}

func summary(shares []float64) string {
	slices.Sort(shares)
	return fmt.Sprintf("%3.0f%% (%3.0f to %3.0f)", 100*shares[len(shares)/2], 100*shares[0], 100*shares[len(shares)-1])
}

func main() {
	total := flag.Duration("work", time.Second, "how long the plain loop takes")
	passes := flag.Int("passes", 5, "how many times to run each loop")
	only := flag.String("only", "", "a regular expression that picks loads")
	flag.Parse()

	chare.Main(func(c *chare.Ctx) error {
		picked, err := regexp.Compile(*only)
		if err != nil {
			return fmt.Errorf("-only: %w", err)
		}
		if *total < 2*long || *passes < 1 {
			return errors.New("-work must be at least 20ms, and -passes at least 1")
		}
		fmt.Printf("%-32s %-18s %s\n", fmt.Sprintf("%d PEs, %d in a process", c.NumPEs(), c.NumPEs()/c.NumNodes()), "Map", "MapUnordered")
		for _, l := range loads {
			if !picked.MatchString(l.name) {
				continue
			}
			shares, err := measure(c, l, *total, *passes)
			if err != nil {
				return err
			}
			fmt.Printf("%-32s %s  %s\n", l.name, summary(shares[0]), summary(shares[1]))
		}
		fmt.Println("an empty task takes", overhead(c))
		return nil
	})
}
