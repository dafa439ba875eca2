package examples_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

// These benchmarks report the median of a ratio, whose two times are taken one
// straight after the other:
//
//	go test -run '^$' -bench . -benchtime 5x ./examples

// BenchmarkSpeedup divides the time of an example's plain sequential version,
// which has the same kernel, by its time on two PEs. The target is 1.8.
//
// The case "hardware" is what the two cores give with no communication: the
// speed of two sequential runs at once, over that of one.
func BenchmarkSpeedup(b *testing.B) {
	for _, command := range []string{"jacobi2d -size 2048 -steps 125 -rows 8 -columns 1", "md -atoms 6 -steps 10"} {
		name, args, _ := strings.Cut(command, " ")
		b.Run(name+"/hardware", func(b *testing.B) {
			start := func() *jobtest.Watch {
				return jobtest.Command(b, exec.Command(binary(b, name), strings.Fields("+p1 "+args)...))
			}
			reportMedian(b, "speedup", func() float64 {
				one := seconds(b, start().Wait(), "sequential")
				first, second := start(), start()
				return one/seconds(b, first.Wait(), "sequential") + one/seconds(b, second.Wait(), "sequential")
			})
		})
		for _, layout := range twoPEs() {
			b.Run(name+"/"+layout, func(b *testing.B) {
				reportMedian(b, "speedup", func() float64 {
					r := launched(b, name, strings.Fields(layout+" "+args)...)
					return seconds(b, r, "sequential") / seconds(b, r, "step")
				})
			})
		}
	}
}

// BenchmarkOverdecomposition divides the time of jacobi2d with 64 chares on each
// of two PEs by its time with one. The target is 1.1.
func BenchmarkOverdecomposition(b *testing.B) {
	for _, layout := range twoPEs() {
		b.Run(layout, func(b *testing.B) {
			run := func(blocks string) float64 {
				args := strings.Fields(layout + " -size 2048 -steps 125 -check=false " + blocks)
				return seconds(b, launched(b, "jacobi2d", args...), "step")
			}
			reportMedian(b, "slowdown", func() float64 { return run("-rows 16 -columns 8") / run("-rows 2 -columns 1") })
		})
	}
}

func twoPEs() []string {
	layouts := []string{"+p2 ++ppn 2"}
	for _, transport := range jobtest.Transports() {
		layouts = append(layouts, "+p2 +transport "+transport)
	}
	return layouts
}

func reportMedian(b *testing.B, unit string, measure func() float64) {
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, measure())
	}
	slices.Sort(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], unit)
}

// seconds returns the time in the last line of progress that starts with a word.
func seconds(b *testing.B, r jobtest.Result, word string) float64 {
	r.OK(b)
	lines := regexp.MustCompile(`(?m)^`+word+` .*, (\S+) s$`).FindAllStringSubmatch(r.Stderr, -1)
	if lines == nil {
		b.Fatalf("no line starts with %q: %v", word, r)
	}
	s, err := strconv.ParseFloat(lines[len(lines)-1][1], 64)
	if err != nil {
		b.Fatal(err)
	}
	return s
}
