package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/observe/report"
)

var _ = command(options.Report, writeReport)

func writeReport(opts *options.Set, args []string) error {
	trace := options.Report.In(opts)
	page := report.PagePath(trace)
	switch len(args) {
	case 0:
	case 1:
		page = args[0]
	default:
		return fmt.Errorf("++report takes a trace and the name of its page, but %q follows them", args[1])
	}
	// A pattern such as *.trace must not make the second trace the page.
	if ext := strings.ToLower(filepath.Ext(page)); ext != ".html" && ext != ".htm" {
		return fmt.Errorf("++report takes one trace, and the name of its page must end in .html, unlike %q", page)
	}
	run, err := report.Write(trace, page)
	if err != nil {
		return err
	}
	fmt.Printf("wrote %s, from %d events\n", page, run.Events)
	return nil
}
