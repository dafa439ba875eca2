package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Dispatch(map[string]func(){"particles": main})
	os.Exit(m.Run())
}

const side, most, steps = 6, 60, 40

func sequential() string {
	var cells [side][side][]Particle
	for i := range side * side {
		cells[i/side][i%side] = scatter(i/side, i%side, side, most)
	}
	for range steps {
		var next [side][side][]Particle
		for i := range side * side {
			for j, leaving := range advance(cells[i/side][i%side]) {
				x, y := neighbour(i/side, i%side, j, side)
				next[x][y] = append(next[x][y], leaving...)
			}
		}
		cells = next
	}
	var all []Particle
	for _, row := range cells {
		all = append(all, slices.Concat(row[:]...)...)
	}
	return fmt.Sprintf("%d particles, checksum %016x\n", len(all), checksum(all))
}

func TestBalancingLeavesTheAnswerAlone(t *testing.T) {
	want := sequential()
	report := regexp.MustCompile(`(?m)^balance: step \d+ \(\w+\): imbalance \d\.\d\d before, \d\.\d\d after, \d+ moves, \S+s$`)
	for _, transport := range jobtest.Transports() {
		for _, c := range []struct {
			args, stdout string
			reports      int // at least
		}{
			{"+p1", "with 0 moves", 4},
			{"+p2", "", 4},
			{"+p3 +balancer greedy", "", 4},
			{"+p4 ++ppn 2 +balancer comm", "", 4},
			{"+p4 +balancer distributed", "", 4},
			{"+p3 +balancer rotate", "with 144 moves", 4},
			{"+p6 ++ppn 3 +balancer random +LBPeriod 1ms", "", 4},
			{"+p2 +balancer none", "with 0 moves", 4},
			{"+p3 +balancer rotate +LBPeriod 100us -every 0", "", 0},
		} {
			t.Run(transport+"/"+c.args, func(t *testing.T) {
				args := fmt.Sprintf("+transport %s +LBDebug -cells %d -particles %d -steps %d -every 10 %s", transport, side, most, steps, c.args)
				r := jobtest.Run(t, jobtest.Job{Program: "particles", Args: strings.Fields(args)})
				if out := r.OK(t); !strings.HasPrefix(out, want) || !strings.Contains(out, c.stdout) || len(report.FindAllString(r.Stderr, -1)) < c.reports {
					t.Errorf("want %q, %q and %d reports of steps; got %v", want, c.stdout, c.reports, r)
				}
			})
		}
	}
}
