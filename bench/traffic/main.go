// Traffic runs each collective in the simulator, and prints what passes between processes.
//
//	go run ./bench/traffic [-processes N] [-ppn N] [-members N] [-bytes N] [-only REGEXP]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"text/tabwriter"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

const numberBytes = 8

var (
	processes = flag.Int("processes", 16, "how many to simulate")
	ppn       = flag.Int("ppn", 1, "the PEs in a process")
	perPE     = flag.Int("members", 1, "the members on a PE")
	bytes     = flag.Int("bytes", 1<<20, "the size of a result; each member's part has at least one number")
	only      = flag.String("only", "", "a regular expression for the operations to run")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "traffic:", err)
		os.Exit(1)
	}
}

func run() error {
	s := shape{*processes, *ppn, *perPE, *bytes / numberBytes}
	if s.processes < 2 || min(s.ppn, s.perPE, s.length) < 1 || s.processes > options.MaxPEs/s.ppn || flag.NArg() > 0 {
		return errors.New("it takes only flags, and needs at least 2 processes, 1 PE in each, 1 member on each and 8 bytes")
	}
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	fmt.Print("SIMULATED: a hop takes 1 µs, whatever its size. Each pair is a first call, then a second.\n\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "operation\tbusiest process sends, in results\t\tmost messages to one other\t\tcritical path, µs\t\t")
	for _, op := range operations {
		if !wanted.MatchString(op.name) {
			continue
		}
		c, err := measure(s, op)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%d\t%d\t%.1f\t%.1f\t\n", op.name,
			s.inResults(c[0]), s.inResults(c[1]), c[0].mostToOne, c[1].mostToOne, micros(c[0].path), micros(c[1].path))
	}
	return table.Flush()
}

func (s shape) inResults(c cost) float64 { return float64(c.mostBytes) / float64(s.length*numberBytes) }

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
