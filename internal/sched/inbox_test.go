package sched

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Real goroutines fill the ring while its counters cross their limits. They overfill
// it, so some batches spill.
func TestInboxDeliversEachBatchOnce(t *testing.T) {
	const senders, each = 3, 4 * inboxSlots
	for _, origin := range []uint64{0, 1<<31 - 3, 1<<32 - 3, 1<<63 - 3} {
		pool := mempool.New(mempool.Config{Heap: true, Checked: true})
		p := NewNode(Config{Nodes: 1, PPN: 1, Tree: broadcast.KAry(2), Pool: pool, Origin: origin}).PEs()[0]
		seen := make([]int, senders*each)
		p.Handle(FirstObjectKind, func(_ uint16, b []byte) { seen[Word(b, 0)]++ })
		var sending sync.WaitGroup
		for sender := range senders {
			cache := pool.NewCache()
			sending.Go(func() {
				for i := range each {
					n := wordBytes * (1 + i%20) // the longer ones do not fit in a slot
					batch := make([]byte, span(n))
					PutWord(batch, 0, uint64(Head(FirstObjectKind, 0))|uint64(n))
					PutWord(batch, 1, uint64(sender*each+i))
					p.inbox.putCopy(cache, batch, false)
					if i%inboxSlots == inboxSlots-1 {
						runtime.Gosched()
					}
				}
			})
		}
		sent := false
		go func() {
			sending.Wait()
			p.Post(func() { sent = true })
		}()
		for !sent || p.inbox.waiting() || p.queue.pending() {
			p.Attend()
			p.Step()
			runtime.Gosched()
			if p.node.Ended() {
				t.Fatal(p.node.Result().Err)
			}
		}
		if slices.Min(seen) != 1 || slices.Max(seen) != 1 || p.inbox.bytes.Load() != 0 {
			t.Errorf("from %d, batches came from %d to %d times, and %d bytes are left", origin, slices.Min(seen), slices.Max(seen), p.inbox.bytes.Load())
		}
		if through, n := p.inbox.head-origin, p.Counters().Received; through < inboxSlots || n != senders*each {
			t.Errorf("from %d, %d batches took the ring, and %d were counted", origin, through, n)
		}
		pool.Close()
	}
}
