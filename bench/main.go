// Bench runs the reference workloads on charmgo and on its peers, in turn, and
// prints the ratios. Run it from the repository's root:
//
//	go run ./bench
//	go run ./bench -charm ~/charm/multicore-linux-x86_64,~/charm/mpi-linux-x86_64
//	go run ./bench -against HEAD~3 -peers=false
//	go run ./bench -only ^style -styles two+nested,sparse+call
//
// Open MPI is used if mpicc and mpirun are on the PATH, UCX if ucx_perftest is,
// and Proto.Actor if its modules can be fetched. With -against, every row also has
// the figure of an older commit, measured in turn with today's.
// docs/performance.md describes the workloads and the method.
package main

import (
	"errors"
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
	dir       string   // for everything that it builds
	today     version  // the working tree
	old       *version // nil without -against
	noPeers   bool
	peers     []system
	runs      int
	pass      time.Duration
	only      *regexp.Regexp
	workloads []workload
	table     *tabwriter.Writer
	results   []result
}

func main() {
	charms := flag.String("charm", "", "installed Charm++ builds, separated by commas; each folder's name must have its layer: multicore, mpi or netlrts")
	runs := flag.Int("runs", 5, "interleaved runs, of which the median is shown")
	pass := flag.Duration("pass", 200*time.Millisecond, "how long one pass of a workload should take")
	only := flag.String("only", "", `a regular expression that picks rows, such as "rate.*tcp"`)
	against := flag.String("against", "", "a commit of this repository to measure too, in every row")
	peers := flag.Bool("peers", true, "measure Charm++, Open MPI, Proto.Actor, UCX and a plain copy too")
	styles := flag.String("styles", defaultStyles, "the styles that get a row, separated by commas; a plus mixes them")
	markdown := flag.String("markdown", "", "a file to write the results to, as the tables of docs/performance.md")
	flag.Parse()
	b := &bench{runs: *runs, pass: *pass, noPeers: !*peers, workloads: withStyles(list(*styles))}
	err := run(list(*charms), *only, *against, b)
	if *markdown != "" && len(b.results) > 0 { // a late failure loses no rows
		err = errors.Join(err, os.WriteFile(*markdown, []byte(b.markdown()), 0o666))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func list(commas string) []string {
	return strings.FieldsFunc(commas, func(r rune) bool { return r == ',' })
}

func run(charms []string, only, against string, b *bench) (err error) {
	if b.runs < 1 || b.pass <= 0 || flag.NArg() > 0 {
		return fmt.Errorf("-runs and -pass must be positive, and there are no arguments")
	}
	if b.noPeers && len(charms) > 0 {
		return fmt.Errorf("-charm names peers, which -peers=false leaves out")
	}
	if b.only, err = regexp.Compile(only); err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if b.dir, err = os.MkdirTemp("", "charmgo-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if against != "" { // first, since a mistyped commit fails at once
		if err := b.buildOld(against); err != nil {
			return fmt.Errorf("-against %s: %w", against, err)
		}
	}
	if err := b.buildToday(); err != nil {
		return fmt.Errorf("%w\nrun this from the repository's root", err)
	}
	if !b.noPeers {
		if err := b.buildPeers(charms); err != nil {
			return err
		}
	}
	b.table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer b.table.Flush()
	b.heading()
	for _, part := range b.parts() {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// parts returns the functions that each measure some rows.
func (b *bench) parts() []func() error {
	return []func() error{b.messaging, b.granularity, b.behaviour, b.oneSided}
}

func (b *bench) picks(name, path string) bool { return b.only.MatchString(name + " " + path) }

// wanted reports whether -only picks a row, and says that it is under way.
func (b *bench) wanted(name, path string) bool {
	ok := b.picks(name, path)
	if ok {
		fmt.Fprintf(os.Stderr, "bench: %s, %s\n", name, path)
	}
	return ok
}
