// Histogram counts random numbers into bins that are spread over the PEs, once
// with remote atomics and once with active messages. It uses no chares, and checks
// each result against a sequential count.
//
//	go run ./charmrun +p2 ./examples/histogram
package main

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/charmgo-hpc/charmgo/runtime"
)

var (
	bins    = flag.Int("bins", 1<<16, "bins on each PE")
	updates = flag.Int("updates", 1_000_000, "updates from each PE")
)

func main() {
	flag.Parse()
	runtime.Main(run)
}

func run(pe *runtime.PE) error {
	if *bins < 1 || *updates < 0 {
		return fmt.Errorf("-bins %d -updates %d: want at least 1 and 0", *bins, *updates)
	}
	want := countSequentially(pe)
	for _, way := range []struct {
		name  string
		count func(*runtime.PE) ([]int64, error)
	}{{"atomics", withAtomics}, {"active messages", withMessages}} {
		pe.Barrier()
		start := time.Now()
		mine, err := way.count(pe)
		if err != nil {
			return err
		}
		elapsed := time.Since(start)
		if !slices.Equal(mine, want) {
			return fmt.Errorf("%s: the bins differ from the sequential count", way.name)
		}
		if pe.Barrier(); pe.ID() == 0 {
			total := *updates * pe.NumPEs()
			fmt.Printf("%s: %d updates match the sequential count\n", way.name, total)
			fmt.Fprintf(os.Stderr, "%.1f million a second\n", float64(total)/elapsed.Seconds()/1e6)
		}
	}
	return nil
}

// draws yields the updates of one PE, each as a PE and one of its bins.
func draws(from, pes int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		random := rand.New(rand.NewPCG(uint64(from), 0))
		for range *updates {
			if !yield(random.IntN(pes), random.IntN(*bins)) {
				return
			}
		}
	}
}

// withAtomics adds to the bins where they lie. Their owner runs no code for it.
func withAtomics(pe *runtime.PE) ([]int64, error) {
	region, mine, err := runtime.Allocate[int64](pe, *bins)
	if err != nil {
		return nil, err
	}
	regions := runtime.Allgather(pe, region)
	var adds runtime.Group
	for owner, bin := range draws(pe.ID(), pe.NumPEs()) {
		adds.Add(runtime.FetchAdd(pe, regions[owner], bin, 1).Op)
	}
	err = adds.Wait()
	pe.Barrier()
	return mine, err
}

// withMessages has the owner do the adding. The runtime batches the messages.
func withMessages(pe *runtime.PE) ([]int64, error) {
	mine := make([]int64, *bins)
	add := runtime.NewHandler(pe, func(m runtime.Message[int]) { mine[m.Args]++ })
	sent := 0
	for owner, bin := range draws(pe.ID(), pe.NumPEs()) {
		add.Send(runtime.ToPE(owner), bin, nil)
		if sent++; sent%4096 == 0 {
			pe.Yield() // handlers run only while the body waits
		}
	}
	pe.WaitQuiescence()
	return mine, nil
}

func countSequentially(pe *runtime.PE) []int64 {
	mine := make([]int64, *bins)
	for from := range pe.NumPEs() {
		for owner, bin := range draws(from, pe.NumPEs()) {
			if owner == pe.ID() {
				mine[bin]++
			}
		}
	}
	return mine
}
