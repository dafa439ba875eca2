// Package heaptest weighs the heap of every process of a job, for tests of flat memory.
package heaptest

import (
	"fmt"
	"runtime"

	"github.com/charmgo-hpc/charmgo/chare"
)

// Live returns the bytes that are reachable in this process.
func Live() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

type scale struct{}

func init() {
	chare.Entry((*scale).Init)
	chare.Callable((*scale).Weigh)
}

func (*scale) Init(*chare.Ctx, chare.None)      {}
func (*scale) Weigh(*chare.Ctx, chare.None) int { return Live() }

// Flat makes total operations, in batches of size. It returns an error if the heap of a process grows by
// more than slack after the first tenth of them. batch must wait for its operations.
func Flat(c *chare.Ctx, total, size, slack int, batch func(first int)) error {
	scales, first := chare.NewNodeGroup(c, (*scale).Init, chare.None{}), 0
	heapsAfter := func(end int) (heaps []int) {
		for ; first < end; first += size {
			batch(first)
		}
		chare.WaitQuiescence(c)
		for process := range c.NumNodes() {
			heaps = append(heaps, chare.Call(c, scales.At(process), (*scale).Weigh, chare.None{}).Get(c))
		}
		return heaps
	}
	early := heapsAfter(total/10 + 1)
	for process, late := range heapsAfter(total) {
		if late-early[process] > slack {
			return fmt.Errorf("over %d operations, the heap of process %d grew from %d to %d bytes", total, process, early[process], late)
		}
	}
	return nil
}
