package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// A measure takes one figure, of which less is better.
type measure func() (float64, error)

// contender is a peer's way to get a row's figure.
type contender struct {
	name    string
	measure measure
}

// compare takes the median of interleaved runs of our versions and of the peers,
// and records the row. Today's version and the old one take turns at going first.
func (b *bench) compare(row, path, unit string, ours func(version) measure, peers ...contender) error {
	measures := []measure{ours(b.today)}
	if b.old != nil {
		measures = append(measures, ours(*b.old))
	}
	versions := len(measures)
	for _, p := range peers {
		measures = append(measures, p.measure)
	}
	figures := make([][]float64, len(measures))
	for run := range b.runs {
		for i := range measures {
			if i < versions {
				i = (i + run) % versions
			}
			f, err := measures[i]()
			if err != nil {
				return err
			}
			figures[i] = append(figures[i], f)
		}
	}

	r := result{row: row, path: path, unit: unit, today: median(figures[0])}
	if b.old != nil {
		// Two runs that follow each other see the host in nearly the same state, so the ratio of
		// the versions is taken for each such pair.
		var ratios []float64
		for run, f := range figures[0] {
			ratios = append(ratios, f/figures[1][run])
		}
		r.old = median(figures[1])
		r.overOld = median(ratios)
	}
	for i, p := range peers {
		r.peers = append(r.peers, peerFigure{p.name, median(figures[versions+i])})
	}
	b.record(r)
	return nil
}

func median(figures []float64) float64 {
	figures = slices.Sorted(slices.Values(figures))
	return (figures[len(figures)/2] + figures[(len(figures)-1)/2]) / 2
}

// A timer times a workload. Its first use finds the count that makes a pass as long
// as asked, and every later one has that count, whatever the command.
type timer struct {
	workload
	pass       time.Duration
	calibrated bool
}

// of returns the measure that runs the workload with a command.
func (t *timer) of(command []string) measure {
	once := func() (float64, error) { return nanoseconds(command, t.name, append([]int{t.count}, t.size...)...) }
	return func() (float64, error) {
		if !t.calibrated && t.ops != 0 {
			ns, err := once()
			if err != nil {
				return 0, err
			}
			t.count = max(int(float64(t.pass)/ns)/t.ops, 2)
			t.calibrated = true
		}
		return once()
	}
}

// timed returns each version's measure of a workload. They share a timer, and so a count.
func (b *bench) timed(w workload, path string, pes int) func(version) measure {
	t := &timer{workload: w, pass: b.pass}
	return func(v version) measure { return t.of(v.launch(w.program, path, pes)) }
}

func (b *bench) messaging() error {
	for _, w := range b.workloads {
		for _, path := range paths {
			if !b.wanted(w.row, path) {
				continue
			}
			if b.old != nil && b.old.lacks[w.program] {
				fmt.Fprintf(os.Stderr, "bench: that row is left out, since %s has no bench/%s\n", b.old.name, w.program)
				continue
			}
			var peers []contender
			for _, s := range b.on(path, w) {
				t := &timer{workload: w, pass: b.pass}
				peers = append(peers, contender{s.name, t.of(s.command)})
			}
			if err := b.compare(w.row, path, "ns", b.timed(w, path, 2), peers...); err != nil {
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
		if !b.wanted(grained.row, path) {
			continue
		}
		counts := map[int]int{}
		ours := func(v version) measure {
			return func() (float64, error) { return metg(v.launch(workloadsProgram, path, 2), b.pass/4, counts) }
		}
		var peers []contender
		for _, s := range b.on(path, grained) {
			counts := map[int]int{}
			peers = append(peers, contender{s.name, func() (float64, error) { return metg(s.command, b.pass/4, counts) }})
		}
		if err := b.compare(grained.row, path, "ns", ours, peers...); err != nil {
			return err
		}
	}
	return nil
}

// metg runs ever shorter tasks. counts has the number of steps for each amount of
// work in a task. The first call to reach an amount chooses it, and the others follow.
func metg(command []string, pass time.Duration, counts map[int]int) (float64, error) {
	const most = 1 << 16
	var peak, lastTask, lastEfficiency float64
	for work, count := most, 4; ; work /= 4 {
		if counts[work] == 0 {
			counts[work] = count
		}
		task, err := nanoseconds(command, grained.name, counts[work], work)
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
		// onTwo makes a row of a measure that needs the command for two PEs.
		onTwo := func(take func(command []string) (float64, error)) func(version) measure {
			return func(v version) measure {
				return func() (float64, error) { return take(v.launch(workloadsProgram, path, 2)) }
			}
		}
		for _, row := range []struct {
			name, unit string
			ours       func(version) measure
		}{
			// With more PEs than cores, a job's speed follows how the kernel happens to share them out.
			{"allreduce on 8 PEs", "ns", meanOf(6, b.timed(workload{program: workloadsProgram, name: "allreduce", ops: 1, count: 50}, path, 8))},
			// One send waits for anything from none to all of the watcher's interval.
			{"send, then computing", "ns", meanOf(24, overlap(path))},
			{"idle job", "% of a core", onTwo(idleShare)},
			{"start and end", "ms", onTwo(startAndEnd)},
		} {
			if !b.wanted(row.name, path) {
				continue
			}
			if err := b.compare(row.name, path, row.unit, row.ours); err != nil {
				return err
			}
		}
	}
	return nil
}

// meanOf averages several jobs into one figure, for a row where chance decides much of each.
func meanOf(jobs int, ours func(version) measure) func(version) measure {
	return func(v version) measure {
		one := ours(v)
		return func() (float64, error) {
			var sum float64
			for range jobs {
				f, err := one()
				if err != nil {
					return 0, err
				}
				sum += f
			}
			return sum / float64(jobs), nil
		}
	}
}

// overlap times a send that is followed by 10 to 17 ms of computing. The first pass's length sets where
// the second's send falls between the watcher's ticks, so one length could favour a version.
func overlap(path string) func(version) measure {
	return func(v version) measure {
		jobs := 0
		return func() (float64, error) {
			jobs++
			return nanoseconds(v.launch(workloadsProgram, path, 2), "overlap", 10+jobs%8)
		}
	}
}

func idleShare(command []string) (percent float64, err error) {
	began := time.Now()
	_, state, err := execute("", append(command, "idle", "1000"))
	if err != nil {
		return 0, err
	}
	return 100 * float64(state.UserTime()+state.SystemTime()) / float64(time.Since(began)), nil
}

func startAndEnd(command []string) (milliseconds float64, err error) {
	began := time.Now()
	_, _, err = execute("", append(command, "start", "1"))
	return time.Since(began).Seconds() * 1000, err
}
