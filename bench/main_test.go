package main

import (
	"regexp"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

func TestEveryWorkloadGivesARow(t *testing.T) {
	var out strings.Builder
	b := &bench{dir: t.TempDir(), runs: 1, pass: time.Millisecond, only: regexp.MustCompile("process"), table: tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	if _, err := output("", "go", "build", "-ldflags=-s -w", "-o", b.dir, "./workloads"); err != nil {
		t.Fatal(err)
	}
	b.systems = []system{{us, "process", b.launch("workloads", "process", 2), nil}}
	if err := b.messaging(); err != nil {
		t.Fatal(err)
	}
	b.table.Flush()
	for _, w := range workloads {
		if !regexp.MustCompile(`(?m)^` + w.row + ` +process +[0-9.]+ ns`).MatchString(out.String()) {
			t.Errorf("no figure for %s in:\n%s", w.row, &out)
		}
	}
}
