package sched

import (
	"fmt"
	"time"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/machine"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// Network joins the processes of a job: the machine layer, or a simulator.
type Network interface {
	NewPort(cache *mempool.Cache, sink machine.Sink) Port
	Arm() bool
	Wake() <-chan struct{}
	SendCost(peer int) time.Duration
	PollCost() time.Duration
}

// Port is one goroutine's use of a Network, as machine.Port describes it.
type Port interface {
	Send(peer, lane int, data []byte)
	SendBuffer(peer, lane int, b *mempool.Buffer)
	SendParts(peer, lane int, head, tail []byte)
	Throttle(peer int) bool
	Poll() bool
	Advance() bool
}

// A lane travels with a batch, and tells the receiving process what to do with it.
// Below its flags it has the place of a PE in that process, laneAny or laneCommon.
const (
	laneAny        = MaxPEsPerNode - 1  // for a PE that is free
	lanePriorities = MaxPEsPerNode      // flag: some records have a priority
	laneAll        = MaxPEsPerNode << 1 // flag: for every PE; the first record is a kindRoot

	// MaxPEsPerNode bounds the PEs of one process. A lane modulo this has no flags.
	MaxPEsPerNode = 1 << 14
)

// rootRecordBytes is the size of a kindRoot record without an audience.
const rootRecordBytes = 2 * wordBytes

// localSendCost is about how long a send to an inbox takes.
const localSendCost = 100 * time.Nanosecond

func priorityFlag(priorities bool) int {
	if priorities {
		return lanePriorities
	}
	return 0
}

// bufferedBatch is a batch that fills a buffer, and one count of that buffer.
type bufferedBatch struct {
	buf        *mempool.Buffer
	priorities bool // some records have one
}

// router moves batches between the network and the PEs of a process, on behalf of one
// goroutine: a PE, or the watcher.
type router struct {
	node  *Node
	own   *runQueue // of that PE, which needs no inbox; nil for the watcher
	cache *mempool.Cache
	port  Port          // nil without a network
	lines ring.LinePort // nil unless port offers it

	batches    uint64          // how many it has sent
	forwards   []bufferedBatch // multicasts that a poll brought; a sink may not send
	children   []int           // the processes that the last multicast went to
	bystanding bool            // the last one with an audience had none of it in this process
	lastAny    int             // the last lane picked for laneAny
}

func (r *router) init(n *Node, own *runQueue) {
	*r = router{node: n, own: own, cache: n.cfg.Pool.NewCache()}
	if n.cfg.Network != nil {
		r.port = n.cfg.Network.NewPort(r.cache, r)
	}
}

// UseLinePort implements ring.LineUser.
func (r *router) UseLinePort(lines ring.LinePort) { r.lines = lines }

func (r *router) sendCopy(to int, batch []byte, priorities bool) {
	r.batches++
	if p := r.node.near(to); p != nil {
		p.inbox.putCopy(r.cache, batch, priorities)
	} else {
		peer, lane := r.node.split(to)
		r.port.Send(peer, lane|priorityFlag(priorities), batch)
	}
}

func (r *router) sendBuffer(to int, b bufferedBatch) {
	r.batches++
	if p := r.node.near(to); p != nil {
		p.inbox.put(b)
	} else {
		peer, lane := r.node.split(to)
		r.port.SendBuffer(peer, lane|priorityFlag(b.priorities), b.buf)
	}
}

// sendParts sends one record, which lies in two places, to another process.
func (r *router) sendParts(to int, head, tail []byte) {
	r.batches++
	peer, lane := r.node.split(to)
	r.port.SendParts(peer, lane, head, tail)
}

// sendToAny sends to a free PE of the process that has the given PE.
func (r *router) sendToAny(pe int, b bufferedBatch) {
	if r.node.near(pe) != nil {
		r.deliver(r.freePE(), b)
	} else {
		r.port.SendBuffer(pe/r.node.ppn, laneAny|priorityFlag(b.priorities), b.buf)
	}
}

func (r *router) sendCost(to int) time.Duration {
	if r.node.near(to) != nil {
		return localSendCost
	}
	return r.node.cfg.Network.SendCost(r.node.OnePE(to) / r.node.ppn)
}

// poll delivers what the network has for this process, and reports whether it had any.
func (r *router) poll() bool {
	found := r.port.Poll()
	if len(r.forwards) > 0 {
		r.forward()
	}
	return found
}

// Packet implements machine.Sink.
func (r *router) Packet(lane int, data []byte) {
	if lane&laneAll != 0 {
		b := r.cache.Get(len(data))
		copy(b.Bytes(), data)
		r.Buffer(lane, b)
	} else if p := r.target(lane); p != nil {
		r.deliverCopy(p, data, lane&lanePriorities != 0)
	}
}

// Buffer implements machine.Sink.
func (r *router) Buffer(lane int, buf *mempool.Buffer) {
	b := bufferedBatch{buf, lane&lanePriorities != 0}
	if lane&laneAll != 0 {
		r.forwards = append(r.forwards, b)
	} else if p := r.target(lane); p != nil {
		r.deliver(p, b)
	}
}

// target returns the PE that a lane names. If there is none, it ends the job.
func (r *router) target(lane int) *PE {
	lane &^= lanePriorities
	switch {
	case lane < len(r.node.lanes):
		return r.node.lanes[lane]
	case lane == laneAny:
		return r.freePE()
	case lane == laneCommon:
		return &r.node.common.port
	}
	r.node.Fail(fmt.Errorf("process %d got a message for its PE number %d of %d", r.node.cfg.Rank, lane, r.node.ppn))
	return nil
}

// freePE returns the next idle PE of the process. If all are busy, they take turns.
func (r *router) freePE() *PE {
	lanes := r.node.lanes
	for range len(lanes) + 1 { // a full round would end on the last pick
		r.lastAny = (r.lastAny + 1) % len(lanes)
		if !lanes[r.lastAny].Busy() {
			break
		}
	}
	return lanes[r.lastAny]
}

func (r *router) deliverCopy(p *PE, batch []byte, priorities bool) {
	if &p.queue == r.own {
		p.queue.acceptCopy(batch, priorities)
	} else {
		p.inbox.putCopy(r.cache, batch, priorities)
	}
}

func (r *router) deliver(p *PE, b bufferedBatch) {
	if &p.queue == r.own {
		p.queue.accept(b)
	} else {
		p.inbox.put(b)
	}
}

// forward passes on the multicasts that the last poll brought.
func (r *router) forward() {
	for _, b := range r.forwards {
		r.multicast(b)
	}
	clear(r.forwards)
	r.forwards = r.forwards[:0]
}
