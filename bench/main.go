// Bench runs the reference workloads on charmgo and on its peers, in turn, and
// prints the ratios. Run it from the repository's root:
//
//	go run ./bench
//	go run ./bench -charm ~/charm/multicore-linux-x86_64,~/charm/mpi-linux-x86_64
//
// Open MPI is used if mpicc and mpirun are on the PATH, and UCX if ucx_perftest
// is. docs/performance.md describes the workloads and the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
)

// bench is one run of the command.
type bench struct {
	dir     string // for binaries
	systems []system
	runs    int
	pass    time.Duration
	only    *regexp.Regexp
	table   *tabwriter.Writer
}

func main() {
	charm := flag.String("charm", "", "installed Charm++ builds, separated by commas; each folder's name must have its layer: multicore, mpi or netlrts")
	runs := flag.Int("runs", 5, "interleaved runs, of which the median is shown")
	pass := flag.Duration("pass", 200*time.Millisecond, "how long one pass of a workload should take")
	only := flag.String("only", "", `a regular expression that picks rows, such as "rate.*tcp"`)
	flag.Parse()
	if err := run(*charm, *only, &bench{runs: *runs, pass: *pass}); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(charm, only string, b *bench) (err error) {
	if b.runs < 1 || b.pass <= 0 || flag.NArg() > 0 {
		return fmt.Errorf("-runs and -pass must be positive, and there are no arguments")
	}
	if b.only, err = regexp.Compile(only); err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if b.dir, err = os.MkdirTemp("", "charmgo-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.build(strings.FieldsFunc(charm, func(r rune) bool { return r == ',' })); err != nil {
		return err
	}
	b.table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer b.table.Flush()
	b.row("workload", "path", "charmgo", "peers", "fastest peer / charmgo")
	for _, part := range []func() error{b.messaging, b.granularity, b.behaviour, b.oneSided} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// wanted reports whether -only picks a row, and says that it is under way.
func (b *bench) wanted(name, path string) bool {
	ok := b.only.MatchString(name + " " + path)
	if ok {
		fmt.Fprintf(os.Stderr, "bench: %s, %s\n", name, path)
	}
	return ok
}

func (b *bench) row(cells ...string) { fmt.Fprintln(b.table, strings.Join(cells, "\t")) }
