//go:build unix

package client_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/jobtest"
)

const idleSpell = 5 * time.Second

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Idle prints the CPU time that its process takes in the spell that follows a call.
func (*porter) Idle(c *ctx, e errand) {
	cl, self := chare.NewClient(c), chare.Self[porter](c)
	go func() {
		if _, err := chare.Ask(background, cl, e.Counters.At(0), (*counter).Add, 1); err != nil {
			panic(err)
		}
		before := cpuTime()
		time.Sleep(idleSpell)
		fmt.Println(int64(cpuTime() - before))
		_ = cl.Do(background, func(c *ctx) error { // the job may end before it returns
			chare.Send(c, self, (*porter).Report, e.Done)
			return nil
		})
	}()
}

func init() {
	chare.Entry((*porter).Idle)
	programs["idle"] = func() {
		chare.Main(func(c *ctx) error {
			done := chare.NewFuture[none](c)
			chare.NewNodeGroup(c, (*porter).Idle, errand{newCounters(c), done.Callback()})
			done.Get(c)
			return nil
		})
	}
}

// BenchmarkIdleServer adds up the CPU time of a job's processes. %core must be under 1.
func BenchmarkIdleServer(b *testing.B) {
	for _, layout := range []string{"+p2 ++ppn 2", "+p2 +transport shm", "+p2 +transport tcp", "+p8 ++ppn 2 +transport shm"} {
		b.Run(layout, func(b *testing.B) {
			var used time.Duration
			for b.Loop() {
				for line := range strings.FieldsSeq(jobtest.Run(b, jobtest.Job{Program: "idle", Args: strings.Fields(layout)}).OK(b)) {
					ns, err := strconv.ParseInt(line, 10, 64)
					must(b, err)
					used += time.Duration(ns)
				}
			}
			b.ReportMetric(100*used.Seconds()/idleSpell.Seconds()/float64(b.N), "%core")
		})
	}
}
