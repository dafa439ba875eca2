package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

func TestEveryKindRuns(t *testing.T) {
	const n = 12
	for _, k := range kinds {
		k.registerAll(n)
	}
	for _, k := range kinds {
		dir := filepath.Join(t.TempDir(), "checkpoint")
		jobs := [][]string{strings.Fields(k.options)}
		if k.restarts {
			jobs = append(jobs, []string{"+restart", dir})
		}
		for _, args := range jobs {
			body := func(c *chare.Ctx) error { return k.run(c, n, dir) }
			var err error
			if k.name == "go-functions" { // they block, and in the simulator they would run on the PE
				err = chare.Run(chare.Config{PEs: 2}, body)
			} else {
				err = charetest.Simulate(charetest.Config{PEs: 2, Args: args}, 1, body)
			}
			if err != nil {
				t.Errorf("%s %v: %v", k.name, args, err)
			}
		}
	}
}

func TestOnlyACostThatGrowsFails(t *testing.T) {
	var out strings.Builder
	b := &bench{least: time.Millisecond, out: &out}
	for _, row := range []struct {
		name string
		cost func(n int) int
	}{
		{"linear", func(n int) int { return 1000 * n }},
		{"square", func(n int) int { return n * n }},
	} {
		try := func(n int) (time.Duration, error) { return time.Millisecond + time.Duration(row.cost(n)), nil }
		n, err := b.calibrate(try, 0)
		if err == nil {
			err = b.compare(row.name, "tcp", n, 2, try)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := strings.Fields("linear tcp 1024 1000 1000 1.00 square tcp 1024 1024 8192 8.00"); !slices.Equal(strings.Fields(out.String()), want) {
		t.Errorf("the rows are\n%swant %v", &out, want)
	}
	if err := b.verdict(); err == nil || err.Error() != "the ratio is above 2.5 for square, tcp" {
		t.Errorf("the verdict is %v", err)
	}
}
