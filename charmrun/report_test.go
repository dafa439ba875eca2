package main

import (
	"os"
	"strings"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func TestReportCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := chare.Run(chare.Config{PEs: 2, Args: []string{"+trace", "run.trace"}}, func(*chare.Ctx) error { return nil }); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ args, page, failure string }{
		{"run.trace", "run.html", ""},
		{"run.trace other.html", "other.html", ""},
		{"run.trace run.2.trace", "", "must end in .html"},
		{"run.trace a.html b.html", "", `"b.html" follows`},
		{"run.trace missing/a.html", "", "missing/a.html"},
		{"missing.trace", "", "missing.trace"},
		{"run.html", "", "not a trace"},
	} {
		opts, rest, err := options.ParseLauncher(strings.Fields("++report " + c.args))
		if err != nil {
			t.Fatal(err)
		}
		err = writeReport(opts, rest)
		page, _ := os.ReadFile(c.page)
		if c.failure == "" && (err != nil || !strings.Contains(string(page), `"pes":2`)) || c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure)) {
			t.Errorf("++report %s: %v, and a page of %d bytes", c.args, err, len(page))
		}
	}
}
