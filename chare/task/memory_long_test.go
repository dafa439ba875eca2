//go:build long

package task_test

import (
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/internal/harness/heaptest"
)

func expectFlat(t *testing.T, total, size int, batch func(c *ctx, size int)) {
	t.Helper()
	err := chare.Run(chare.Config{PEs: 2}, func(c *ctx) error {
		return heaptest.Flat(c, total, size, 2*mebibyte, func(int) {
			batch(c, size)
			chare.WaitQuiescence(c)
		})
	})
	if err != nil {
		t.Error(err)
	}
}

func TestMapsThatAreLeftTakeFlatMemory(t *testing.T) {
	expectFlat(t, 100_000, 5000, func(c *ctx, maps int) {
		for i := range maps {
			for n := range bothOrders(square)[i%2](c, upTo(64)) {
				if n >= i%100 {
					break
				}
			}
		}
	})
}

func TestRecursionsTakeFlatMemory(t *testing.T) {
	expectFlat(t, 40, 2, func(c *ctx, _ int) { expectEqual(c, collect(c, fib.Map(c, upTo(22)))[21:], []int{10946}) })
}

func TestAnEndlessMapTakesFlatMemory(t *testing.T) {
	for _, apply := range bothOrders(square) {
		runOn(t, 2, func(c *ctx) {
			before, yielded := heaptest.Live(), 0
			for range apply(c, endless(new(int))) {
				if yielded++; yielded == 5_000_000 {
					grown := heaptest.Live() - before
					expect(c, grown < 16*mebibyte, "the heap has grown by %d bytes", grown)
					break
				}
			}
		})
	}
}
