package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// workload is a row of the table on each path.
type workload struct {
	row, name string
	ops       int // in one count; 0 if the count is the same for every system
	count     int // to begin with
	size      []int
}

var workloads = []workload{
	{"pingpong 8 B", "pingpong", 2, 1000, []int{8}},
	{"pingpong 64 KiB", "pingpong", 2, 200, []int{64 << 10}},
	{"pingpong 1 MiB", "pingpong", 2, 20, []int{1 << 20}},
	{"rate", "rate", 1024, 4, nil},
	{"allreduce", "allreduce", 1, 200, nil},
	{"stencil", "stencil", 64, 50, nil},
	{"spawn", "spawn", 0, 24, nil},
	{"migrate", "migrate", 1, 500, nil},
}

// contender is one system's way to get a row's figure.
type contender struct {
	name    string
	measure func() (float64, error)
}

// compare takes the median of each contender's runs, interleaved, and prints
// the row. The first contender is ours.
func (b *bench) compare(row, path, unit string, contenders ...contender) error {
	figures := make([][]float64, len(contenders))
	for range b.runs {
		for i, c := range contenders {
			f, err := c.measure()
			if err != nil {
				return err
			}
			figures[i] = append(figures[i], f)
		}
	}
	var peers []string
	ours, best, ratio := median(figures[0]), math.Inf(1), ""
	for i, c := range contenders[1:] {
		f := median(figures[i+1])
		peers, best = append(peers, c.name+" "+show(f)), min(best, f)
		ratio = fmt.Sprintf("%.2f", best/ours)
	}
	b.row(row, path, show(ours)+" "+unit, strings.Join(peers, ", "), ratio)
	return nil
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[len(figures)/2] + figures[(len(figures)-1)/2]) / 2
}

func show(f float64) string {
	if f < 100 {
		return fmt.Sprintf("%.1f", f)
	}
	return fmt.Sprintf("%.0f", f)
}

// timer returns a function that times w. Its first call finds the count that
// makes a pass as long as asked.
func (w workload) timer(command []string, pass time.Duration) func() (float64, error) {
	once := func() (float64, error) { return nanoseconds(command, w.name, append([]int{w.count}, w.size...)...) }
	calibrated := w.ops == 0
	return func() (float64, error) {
		if !calibrated {
			ns, err := once()
			if err != nil {
				return 0, err
			}
			calibrated, w.count = true, max(int(float64(pass)/ns)/w.ops, 2)
		}
		return once()
	}
}

func (b *bench) messaging() error {
	for _, w := range workloads {
		for _, path := range paths {
			if !b.wanted(w.row, path) {
				continue
			}
			var contenders []contender
			for _, s := range b.on(path, w.name) {
				contenders = append(contenders, contender{s.name, w.timer(s.command, b.pass)})
			}
			if err := b.compare(w.row, path, "ns", contenders...); err != nil {
				return err
			}
		}
	}
	return nil
}

// granularity finds METG(50%): the shortest stencil task, overhead included, at
// which a system does half as much work a second as with very long tasks.
func (b *bench) granularity() error {
	for _, path := range paths {
		if !b.wanted("METG", path) {
			continue
		}
		var contenders []contender
		for _, s := range b.on(path, "stencil") {
			contenders = append(contenders, contender{s.name, func() (float64, error) { return metg(s.command, b.pass/4) }})
		}
		if err := b.compare("METG", path, "ns", contenders...); err != nil {
			return err
		}
	}
	return nil
}

func metg(command []string, pass time.Duration) (float64, error) {
	const most = 1 << 16
	var peak, lastTask, lastEfficiency float64
	for work, count := most, 4; ; work /= 4 {
		task, err := nanoseconds(command, "stencil", count, work)
		if err != nil {
			return 0, err
		}
		peak = max(peak, float64(work)/task)
		efficiency := float64(work) / task / peak
		if efficiency < 0.5 {
			// Overhead is the part of a task that is not work, and at 50% it is half.
			overhead, lastOverhead := task*(1-efficiency), lastTask*(1-lastEfficiency)
			along := (0.5 - efficiency) / (lastEfficiency - efficiency)
			return 2 * (overhead + along*(lastOverhead-overhead)), nil
		}
		lastTask, lastEfficiency, count = task, efficiency, max(int(2*float64(pass)/task)/64, 4)
	}
}

// behaviour measures what is promised of charmgo alone.
func (b *bench) behaviour() error {
	for _, path := range paths {
		two := b.launch("workloads", path, 2)
		for _, row := range []struct {
			name, unit string
			measure    func() (float64, error)
		}{
			{"allreduce on 8 PEs", "ns", workload{name: "allreduce", ops: 1, count: 50}.timer(b.launch("workloads", path, 8), b.pass)},
			{"send, then 1 s of computing", "ns", func() (float64, error) { return nanoseconds(two, "overlap", 1000) }},
			{"idle job", "% of a core", func() (float64, error) {
				began := time.Now()
				_, state, err := execute("", append(two, "idle", "1000"))
				if err != nil {
					return 0, err
				}
				return 100 * float64(state.UserTime()+state.SystemTime()) / float64(time.Since(began)), nil
			}},
			{"start and end", "ms", func() (float64, error) {
				began := time.Now()
				_, _, err := execute("", append(two, "start", "1"))
				return time.Since(began).Seconds() * 1000, err
			}},
		} {
			if !b.wanted(row.name, path) {
				continue
			}
			if err := b.compare(row.name, path, row.unit, contender{us, row.measure}); err != nil {
				return err
			}
		}
	}
	return nil
}
