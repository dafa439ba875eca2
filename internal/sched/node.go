// Package sched runs the PEs of one process: their queues and priorities,
// batching, threads, timers and quiescence.
//
// A PE can be stepped, and takes its clock and its network as parameters, so a
// simulator runs the same code as a real job.
//
// A small message is framed (record.go) in an outbox (outbox.go), whose batch the
// router (router.go) gives to the network or to the inbox (inbox.go) of a PE in the
// same process. That PE moves it to its run queue (runqueue.go, fifo.go) and runs
// it (step.go).
package sched

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/charmgo-hpc/charmgo/broadcast"
	"github.com/charmgo-hpc/charmgo/internal/base/spin"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Config describes one process of a job.
type Config struct {
	Rank, Nodes, PPN int
	Tree             broadcast.Tree
	Pool             *mempool.Pool
	Network          Network              // nil for a job of one process
	Clock            func() time.Duration // nil for real time
	Log              zerolog.Logger

	Crowded     bool          // the host has more PEs than CPUs
	Rationed    bool          // and it is a quota that they exceed, which even a spin that yields uses up
	ArmingCosts bool          // Network has an RDMA device, which is slower while it is armed
	Unbatched   bool          // every message goes through Network on its own, even within a PE
	Sizes       Sizes         // zero for those of a real job
	QueueLimit  int64         // bytes queued on a PE; 0 for no limit
	Origin      uint64        // where counters start; tests put it near a power of two
	WarnAfter   time.Duration // a method or a wait this long is logged; 0 for never
	LongWork    bool          // but methods are expected to be long, and only waits are logged
	Words       Words         // zero for those of chares

	Name   func(k Kind, label uint16) string // names a message's handler
	Reseat func(lane int)                    // if not nil, may move the calling PE to a CPU of its own
	OnEnd  func(Result)                      // called once, on any goroutine
	// Wake is for a caller that steps the PEs itself, on one goroutine. If not nil,
	// it is told of each addition to a PE's inbox.
	Wake func(pe int)
}

// Words are what messages call the things of the layer above.
type Words struct {
	Handle     string // the program's link to its PE
	Standstill string // what waits for a standstill
}

var chareWords = Words{Handle: "a Ctx", Standstill: "Checkpoint"}

// Result is how a job ended.
type Result struct {
	Code int
	Err  error
}

// Node is the PEs of one process. Any goroutine may call its methods.
type Node struct {
	cfg             Config
	first, ppn, pes int
	lanes           []*PE
	nearLanes       []*PE         // those that a message reaches without Network
	pollInterval    time.Duration // of a busy PE, while messages come
	pollsPerClock   int           // an idle PE reads the clock once in this many polls; a power of two
	ticks           func() uint64 // nil unless the clock is real time
	shareProcs      bool          // PEs may be waiting for one of Go's processors
	pinned          bool          // each has a thread of its own
	bubbled         bool          // they were started in a bubble of testing/synctest
	ended           atomic.Bool
	done            chan struct{}
	lending         lending

	_      padding
	end    sync.Once
	result Result
	watch  watcher
	armed  atomic.Bool // a PE has armed the network, and that has woken none since
	common common

	distrustUntil atomic.Int64 // a time.Duration: see distrustTime

	assemblies assemblies
}

// NewNode makes the PEs of a process, and starts nothing.
func NewNode(cfg Config) *Node {
	var ticks func() uint64
	if cfg.Clock == nil && !InBubble() {
		ticks = spin.Ticks
	}
	if cfg.Clock == nil {
		start := time.Now()
		cfg.Clock = func() time.Duration { return time.Since(start) }
	}
	if cfg.Sizes == (Sizes{}) {
		cfg.Sizes = realSizes
	}
	cfg.Words = cmp.Or(cfg.Words, chareWords)
	if cfg.Unbatched {
		cfg.Sizes = unbatchedSizes
	}
	if !cfg.Sizes.holdSmallRecords() {
		panic(fmt.Sprintf("sched: a small record would overrun its batch, with the sizes %+v", cfg.Sizes))
	}
	n := &Node{
		cfg: cfg, first: cfg.Rank * cfg.PPN, ppn: cfg.PPN, pes: cfg.Nodes * cfg.PPN,
		pollsPerClock: 256,
		ticks:         ticks,
		shareProcs:    cfg.PPN >= runtime.GOMAXPROCS(0),
		done:          make(chan struct{}),
		lending:       lending{lanes: make([]auditor, cfg.PPN)},
	}
	if cfg.Network != nil {
		n.pollInterval = 20 * cfg.Network.PollCost()
		n.pollsPerClock = 64
	}
	for lane := range cfg.PPN {
		n.lanes = append(n.lanes, newPE(n, lane))
	}
	if !cfg.Unbatched {
		n.nearLanes = n.lanes
	}
	n.common.init(n)
	return n
}

// PEs returns the PEs of this process.
func (n *Node) PEs() []*PE { return n.lanes }

// NumPEs returns the number of PEs in the job.
func (n *Node) NumPEs() int { return n.pes }

// Config returns what the node was made from.
func (n *Node) Config() *Config { return &n.cfg }

// Parent returns the parent of pe in the tree of PEs under root, or -1.
func (n *Node) Parent(pe, root int) int { return n.cfg.Tree.PEParent(n.layout(), pe, root) }

// AppendChildren appends the children of pe in the tree of PEs under root.
func (n *Node) AppendChildren(dst []int, pe, root int) []int {
	return n.cfg.Tree.AppendPEChildren(dst, n.layout(), pe, root)
}

func (n *Node) layout() broadcast.Layout {
	return broadcast.Layout{Nodes: n.cfg.Nodes, PEsPerNode: n.ppn}
}

// lane returns the PE of that number, or nil if it is in another process.
func (n *Node) lane(pe int) *PE {
	if i := uint(pe - n.first); i < uint(len(n.lanes)) {
		return n.lanes[i]
	}
	if pe == n.common.id {
		return &n.common.port
	}
	return nil
}

// near returns the PE of that number, or nil if messages to it go through Network.
func (n *Node) near(pe int) *PE {
	if i := uint(pe - n.first); i < uint(len(n.nearLanes)) {
		return n.nearLanes[i]
	}
	if pe == n.common.id {
		return n.common.near
	}
	return nil
}

// split returns a PE's process, and its place among the PEs there.
func (n *Node) split(pe int) (peer, lane int) {
	if n.ppn == 1 {
		return pe, 0
	}
	if pe >= n.pes {
		return pe - n.pes, laneCommon
	}
	return pe / n.ppn, pe % n.ppn
}

func (n *Node) name(h Header) string {
	if n.cfg.Name == nil || h.kind() < FirstObjectKind {
		return "the scheduler"
	}
	return n.cfg.Name(h.kind(), h.label())
}

// End stops every PE of this process after its running method. The first call
// decides the result.
func (n *Node) End(r Result) {
	n.end.Do(func() {
		r = n.blameLoan(r)
		n.result = r
		n.ended.Store(true)
		for _, p := range n.lanes {
			p.Attend()
		}
		if n.cfg.OnEnd != nil {
			n.cfg.OnEnd(r)
		}
		close(n.done)
	})
}

// Fail ends the job with an error.
func (n *Node) Fail(err error) { n.End(Result{Code: 1, Err: err}) }

// Ended reports whether End has been called.
func (n *Node) Ended() bool { return n.ended.Load() }

// Done is closed when the job ends.
func (n *Node) Done() <-chan struct{} { return n.done }

// Result returns how the job ended, once Done is closed.
func (n *Node) Result() Result { return n.result }

// Start runs each PE on a goroutine, which first calls pin if that is not nil.
// The channel is closed when they have all stopped.
func (n *Node) Start(pin func(lane int) error) <-chan struct{} {
	var running sync.WaitGroup
	n.bubbled = InBubble()
	n.pinned = pin != nil
	n.lending.allow(firstAudits)
	n.watch.init(n)
	running.Go(n.watch.run)
	for _, p := range n.lanes {
		running.Go(func() {
			if pin != nil {
				runtime.LockOSThread() // never unlocked: the thread ends with the PE
				if err := pin(p.lane); err != nil {
					n.Fail(err)
				}
			}
			if n.bubbled {
				p.runInBubble()
			} else {
				p.Run()
			}
		})
	}
	stopped := make(chan struct{})
	go func() {
		running.Wait()
		close(stopped)
	}()
	return stopped
}
