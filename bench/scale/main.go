// Scale runs the runtime's collective operations in the simulator, and prints
// how their cost grows with the number of PEs.
//
//	go run ./bench/scale [+OPTION...] [PES...]
package main

import (
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	opts, sizes, err := options.Parse(append([]string{"+balancer", "distributed"}, args...))
	if err != nil {
		return err
	}
	if len(sizes) == 0 {
		sizes = []string{"16", "256", "4096"}
	}
	var results []result
	for _, size := range sizes {
		pes, err := strconv.Atoi(size)
		if ppn := options.PPN.In(opts); err != nil || pes < 1 || pes > options.MaxPEs || pes%ppn != 0 {
			return fmt.Errorf("%q is not a number of PEs from 1 to %d, at %d to a process", size, options.MaxPEs, ppn)
		}
		r, err := measure(pes, opts)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	fmt.Printf("SIMULATED: a hop takes 1 µs and a scheduler step 0.1 µs; %d elements on each PE.\n", elementsPerPE)
	fmt.Print("The busiest PE's share counts what it sent and received.\n\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "operation\tPEs\tmessages\tbusiest PE\tits bytes\tcritical path, µs\t")
	for i, op := range operations {
		for _, r := range results {
			c := r.costs[i]
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%.1f\t\n", op.name, r.pes, c.messages, c.busiest, c.mostBytes, float64(c.path)/float64(time.Microsecond))
		}
	}
	fmt.Fprintln(table, "\nPEs\theap per PE, KiB\timbalance before\tafter\t")
	for _, r := range results {
		fmt.Fprintf(table, "%d\t%.1f\t%.2f\t%.2f\t\n", r.pes, float64(r.bytesPerPE)/1024, r.before, r.after)
	}
	fmt.Fprintln(table, "\nThe heap is the scheduler's and the protocols'. It leaves out the transports' buffers.")
	return table.Flush()
}
