package sched

import (
	"runtime"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A PE that never slept, or that missed a wake-up, would hang this test.
func TestAnIdlePESleepsAndWakes(t *testing.T) {
	pool := mempool.New(mempool.Config{Heap: true})
	defer pool.Close()
	p := NewNode(Config{Nodes: 1, PPN: 1, Tree: broadcast.KAry(2), Pool: pool}).PEs()[0]
	p.Hold() // or idling would be a deadlock
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		p.Run()
	}()
	for range 20 {
		for !p.inbox.asleep.Load() && !p.node.Ended() {
			runtime.Gosched()
		}
		ran := make(chan struct{})
		p.Post(func() { close(ran) })
		select {
		case <-ran:
		case <-stopped:
			t.Fatal(p.node.Result().Err)
		}
	}
	p.node.End(Result{})
	<-stopped
}
