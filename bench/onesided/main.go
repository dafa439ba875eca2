// Onesided measures one-sided communication between two PEs, and prints lines of
// the form NAME X ns/op.
//
//	charmrun +p2 +transport shm onesided put|am|zerocopy
//
// put and am are one way, for 8 bytes, as ucp_put_lat and ucp_am_lat of
// ucx_perftest are. zerocopy prints the time of a 1 MiB transfer from allocated
// memory, of one from the Go heap, and of one copy.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/runtime"
)

var (
	trips     = flag.Int("n", 1_000_000, "round trips of put and am")
	transfers = flag.Int("transfers", 10_000, "transfers of zerocopy")

	errPEs = errors.New("this benchmark needs +p2")
)

func main() {
	flag.Parse()
	switch name := flag.Arg(0); {
	case flag.NArg() != 1 || *trips < 1 || *transfers < 1:
	case name == "put":
		runtime.Main(latency(name, puts))
	case name == "am":
		runtime.Main(latency(name, activeMessages))
	case name == "zerocopy":
		chare.Main(zeroCopy)
	}
	fmt.Fprintln(os.Stderr, "usage: onesided [-n TRIPS] [-transfers N] put|am|zerocopy")
	os.Exit(2)
}

func report(name string, elapsed time.Duration, ops int) {
	fmt.Printf("%s %.1f ns/op\n", name, float64(elapsed)/float64(ops))
}

// latency times round trips, after a tenth as many to warm up.
func latency(name string, prepare func(*runtime.PE) (exchange func(trips int))) func(*runtime.PE) error {
	return func(pe *runtime.PE) error {
		if pe.NumPEs() != 2 {
			return errPEs
		}
		exchange := prepare(pe)
		exchange(*trips/10 + 1)
		pe.Barrier()
		start := time.Now()
		if exchange(*trips); pe.ID() == 0 {
			report(name, time.Since(start), 2**trips)
		}
		return nil
	}
}

// puts has each side spin on its own memory until the other's put lands.
func puts(pe *runtime.PE) func(int) {
	region, mine, err := runtime.Allocate[uint64](pe, 1)
	if err != nil {
		pe.Abort(err)
	}
	theirs, serial := runtime.Allgather(pe, region)[1-pe.ID()], make([]uint64, 1)
	return func(trips int) {
		for range trips {
			if serial[0]++; pe.ID() == 1 {
				runtime.Watch(pe, &mine[0], serial[0]-1)
			}
			if theirs.Put(pe, 0, serial).WaitLocal(); pe.ID() == 0 {
				runtime.Watch(pe, &mine[0], serial[0]-1)
			}
		}
	}
}

// activeMessages has each handler answer the other.
func activeMessages(pe *runtime.PE) func(int) {
	finished := false
	var bounce runtime.Handler[int]
	bounce = runtime.NewHandler(pe, func(m runtime.Message[int]) {
		if finished = m.Args == 0; !finished {
			bounce.Send(runtime.ToPE(m.From), m.Args-1, nil)
		}
	})
	return func(trips int) {
		if finished = false; pe.ID() == 0 {
			bounce.Send(runtime.ToPE(1), 2*trips-1, nil)
			pe.Until(func() bool { return finished })
		}
	}
}
