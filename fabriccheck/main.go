// Fabriccheck checks the network between two processes. It runs every protocol
// with checksums, measures latency and bandwidth, and prints a report.
//
//	charmrun ++check-fabric ++nodelist hosts
//
// builds it with the right tag and runs it. It also runs like any other program:
//
//	go build -tags ibverbs github.com/charmgo-hpc/charmgo/fabriccheck
//	srun -N2 -n2 --mpi=pmi2 ./fabriccheck
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
	"github.com/charmgo-hpc/charmgo/internal/launch/boot"
	"github.com/charmgo-hpc/charmgo/internal/transport"
	"github.com/charmgo-hpc/charmgo/machine"
)

func main() { os.Exit(run(nil)) }

// run returns the exit code. Tests plant faults through wrap, which may be nil.
func run(wrap func(*checker, machine.Device) machine.Device) int {
	flags := flag.NewFlagSet("fabriccheck", flag.ExitOnError)
	budget := flags.Duration("time", 50*time.Millisecond, "how long to measure each figure")
	patience := flags.Duration("patience", 0, "how long nothing may happen before that counts as a hang (default 30s, or four times -time)")
	printTag := flags.Bool("print-tag", false, "only print the build tag that each host's adapter needs")
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	*patience = cmp.Or(*patience, max(30*time.Second, 4**budget))
	opts, err := options.Process()
	switch {
	case err != nil:
		return complain(2, err)
	case options.Help.In(opts):
		flags.Usage()
		fmt.Print(options.Usage(false))
		return 0
	case flags.NArg() > 0:
		return complain(2, fmt.Errorf("%q is neither a flag nor an option", flags.Arg(0)))
	case *budget <= 0 || *patience < 4**budget:
		return complain(2, errors.New("-time must be positive, and -patience at least four times as long"))
	}
	const twoProcesses = "this needs two processes: use charmrun ++check-fabric, or srun -N2 -n2"
	s, err := boot.Join(opts)
	if err != nil {
		return complain(1, err)
	} else if s == nil {
		return complain(2, errors.New(twoProcesses))
	}
	switch {
	case s.Size != 2:
		s.End(2, "fabriccheck: "+twoProcesses)
		return s.Leave("")
	case *printTag:
		fmt.Println("build tag:", transport.WantedTag(opts))
		_, _ = s.Exchange(0, nil) // both have printed, or else the job has failed
		s.End(0, "")
		return s.Leave("")
	}
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2)) // the check spins, and devices have goroutines
	c := newChecker(s, opts, *budget)
	c.wrap = wrap
	c.patience = *patience
	go c.checkAll()
	c.watch(*patience)
	return s.Leave(c.explainEnd())
}

func complain(code int, err error) int {
	fmt.Fprintln(os.Stderr, "fabriccheck:", err)
	return code
}

// checkAll is the whole check. Both processes go through it in step.
func (c *checker) checkAll() {
	c.reportHosts()
	c.connect(c.basicOptions("read"))
	c.reportDevices()
	c.report.printf("\n")
	for _, p := range protocols {
		c.check(p)
	}
	c.measureAll()
	verdict := c.verdict()
	c.disconnect()
	c.report.printf("\n%s\n", verdict)
	c.meet()
	c.session.End(0, "")
}

// watch returns when the job ends, and ends it if the check hangs. It has a
// goroutine of its own, because a call into a library may never return.
func (c *checker) watch(patience time.Duration) {
	const looks = 10
	ticker := time.NewTicker(max(patience/looks, time.Millisecond))
	defer ticker.Stop()
	for last, still := uint64(0), 0; ; {
		select {
		case <-c.session.Ended():
			return
		case <-ticker.C:
		}
		if now := c.progress.Load(); now != last {
			last, still = now, 0
		} else if still++; still == looks {
			c.fail(fmt.Errorf("it hangs: nothing has happened for %v", patience))
		}
	}
}

// failurePrefix begins a cause that names its step.
const failurePrefix = "fabriccheck: "

// fail ends the job. It may be called from any goroutine.
func (c *checker) fail(err error) {
	text := fmt.Sprintf("%s%s: process %d on %s: %v", failurePrefix, c.step(), c.session.Rank, c.session.Host, err)
	if _, lost := errors.AsType[*machine.PeerError](err); lost {
		c.session.Lost(text)
	} else {
		c.session.End(1, text)
	}
}

// abandon is fail for the check's own goroutine, which it ends.
func (c *checker) abandon(err error) {
	c.fail(err)
	runtime.Goexit()
}

// explainEnd closes the report of a job that has failed, and returns what else to say.
func (c *checker) explainEnd() string {
	failure := c.session.Failure()
	if failure == nil {
		return ""
	}
	if _, cause, named := strings.Cut(failure.Error(), failurePrefix); named {
		c.report.close("\nFAILED: " + cause)
		return ""
	}
	c.report.close(fmt.Sprintf("\nFAILED: %s: %v", c.step(), failure))
	return fmt.Sprintf("%sprocess %d had reached: %s", failurePrefix, c.session.Rank, c.step()) // process 0 may be dead
}
