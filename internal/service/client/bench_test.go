package client_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

const callsPerPass = 64 * 1000

// channelTrips makes round trips over two Go channels.
func channelTrips() {
	there, back := make(chan int), make(chan int)
	go func() {
		for n := range there {
			back <- n
		}
	}()
	for n := range callsPerPass {
		there <- n
		<-back
	}
	close(there)
}

func timed(f func()) float64 {
	began := time.Now()
	f()
	return float64(time.Since(began)) / callsPerPass
}

func median(all []float64) float64 {
	slices.Sort(all)
	return all[len(all)/2]
}

// BenchmarkAsk takes turns with a round trip over two Go channels. x-channels is an Ask's time over
// that: it must be at most 3 for one goroutine, and at most 1 for 64. Several chares are spread over
// the PEs, which on two cores leaves the callers none.
func BenchmarkAsk(b *testing.B) {
	for _, pes := range []int{1, 2} {
		for _, shape := range [][2]int{{1, 1}, {64, 1}, {64, numCounters}} {
			goroutines, chares := shape[0], shape[1]
			b.Run(fmt.Sprintf("pes=%d/goroutines=%d/chares=%d", pes, goroutines, chares), func(b *testing.B) {
				cl, counters := startCounters(b, pes)
				ctx, cancel := context.WithCancel(context.Background()) // as a server's would be
				defer cancel()
				asks := func() {
					var all sync.WaitGroup
					for g := range goroutines {
						to := counters.At(numCounters - 1 - g%chares)
						all.Go(func() {
							for range callsPerPass / goroutines {
								if _, err := chare.Ask(ctx, cl, to, (*counter).Add, 1); err != nil {
									b.Error(err)
									return
								}
							}
						})
					}
					all.Wait()
				}
				var ours, theirs, ratios []float64
				for b.Loop() {
					time.Sleep(2 * time.Millisecond) // until the PEs sleep
					trip, ask := timed(channelTrips), timed(asks)
					ours, theirs, ratios = append(ours, ask), append(theirs, trip), append(ratios, ask/trip)
				}
				b.ReportMetric(median(ours), "ns/op")
				b.ReportMetric(median(theirs), "ns/channels")
				b.ReportMetric(median(ratios), "x-channels")
			})
		}
	}
}
