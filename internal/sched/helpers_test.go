package sched

import (
	"testing"
	"time"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// newTestNode returns a process whose PEs the test steps itself. Its clock stands still,
// unless cfg has another.
func newTestNode(t *testing.T, cfg Config) *Node {
	cfg.Pool = mempool.New(mempool.Config{Heap: true, Checked: true})
	t.Cleanup(func() { _ = cfg.Pool.Close() })
	cfg.Nodes = max(cfg.Nodes, 1)
	cfg.PPN = max(cfg.PPN, 1)
	cfg.Tree = broadcast.KAry(2)
	if cfg.Clock == nil {
		cfg.Clock = func() time.Duration { return 1 }
	}
	return NewNode(cfg)
}

var testHeader = Head(FirstObjectKind, 0)

// collect returns the first words of the messages that p runs from now on.
func collect(p *PE) *[]uint64 {
	got := new([]uint64)
	p.Handle(FirstObjectKind, func(_ uint16, b []byte) { *got = append(*got, Word(b, 0)) })
	return got
}

// runAll polls and steps p until it has no work, and then flushes it.
func runAll(p *PE) {
	for p.Poll() || p.Step() || p.Settle() {
	}
}
