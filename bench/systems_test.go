package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEachRowGetsThePeersThatHaveIt(t *testing.T) {
	b, _ := newBench(t, 1, "")
	b.workloads = withStyles([]string{"two", "two+balanced"})
	for _, s := range charmSources {
		b.peers = append(b.peers, system{s.peer, "shm", []string{s.file}, s.offer}, system{s.peer, "tcp", []string{"other"}, s.offer})
	}
	for row, want := range map[string]string{
		"rate":               "[workloads] [tram]",
		"stencil":            "[workloads]",
		"transpose 8 per PE": "[transpose]",
		"style two":          "[styles]",
		"style two+balanced": "[styles +balancer GreedyRefineLB]",
	} {
		w := b.workloads[slices.IndexFunc(b.workloads, func(w workload) bool { return w.row == row })]
		var commands []string
		for _, s := range b.on("shm", w) {
			commands = append(commands, fmt.Sprint(s.command))
		}
		if got := strings.Join(commands, " "); got != want {
			t.Errorf("%s runs %s, want %s", row, got, want)
		}
	}
}

func TestOnlyWhatPickedRowsRunIsNeeded(t *testing.T) {
	for only, want := range map[string]string{
		"":                   "workloads styles transpose tram",
		"METG":               "workloads",
		"^rate":              "workloads tram",
		"^style|^transp":     "styles transpose",
		"rate tcp|plain shm": "styles",
		"idle":               "",
	} {
		b, _ := newBench(t, 1, only)
		var files []string
		for _, s := range charmSources {
			if b.needs(s.offer, "shm") {
				files = append(files, s.file)
			}
		}
		if got := strings.Join(files, " "); got != want {
			t.Errorf("-only %q needs %q over shm, want %q", only, got, want)
		}
	}
}
