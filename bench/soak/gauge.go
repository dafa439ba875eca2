package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/charmgo-hpc/charmgo/chare"
)

// A Gauge reads what its process holds.
type Gauge struct{}

// A quantity is flat if it grows by no more than its slack for each PE. That
// allows for pools, workers and bounded caches, which fill up slowly.
type quantity struct {
	name  string
	slack int
	read  func() int // 0 where the system does not tell
}

var quantities = [...]quantity{
	{"KiB of live heap", 4 << 10, liveHeapKiB},
	{"KiB resident", 20 << 10, residentKiB},
	{"goroutines", 8, runtime.NumGoroutine},
	{"descriptors", 0, descriptors},
}

type reading [len(quantities)]int

func init() {
	chare.Entry((*Gauge).Init)
	chare.Entry((*Gauge).Read)
}

func (*Gauge) Init(*chare.Ctx, chare.None) {}
func (*Gauge) Regroup(*chare.Ctx, []Gauge) {}

func (*Gauge) Read(c *chare.Ctx, to chare.Callback[[]reading]) {
	debug.FreeOSMemory()
	var r reading
	for i, q := range quantities {
		r[i] = q.read()
	}
	chare.Gather(c, r, to)
}

// liveHeapKiB includes the ballast with which Main spaces out collections.
func liveHeapKiB() int {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc >> 10)
}

// residentKiB includes the message pools, which lie outside the Go heap.
func residentKiB() int {
	var size, resident int
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(text), &size, &resident)
	}
	return resident * os.Getpagesize() >> 10
}

func descriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func (r reading) String() string {
	var parts []string
	for i, q := range quantities {
		parts = append(parts, fmt.Sprint(r[i], " ", q.name))
	}
	return strings.Join(parts, ", ")
}

// checkFlat compares the median of the run's last quarter with that of its
// second. The first is for warming up.
func checkFlat(node, pes int, readings []reading) (err error) {
	quarter := len(readings) / 4
	for i, q := range quantities {
		early, late := median(readings[quarter:2*quarter], i), median(readings[len(readings)-quarter:], i)
		if late > early+pes*q.slack {
			err = errors.Join(err, fmt.Errorf("process %d grew from %d to %d %s", node, early, late, q.name))
		}
	}
	return err
}

func median(readings []reading, quantity int) int {
	var values []int
	for _, r := range readings {
		values = append(values, r[quantity])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
