package sched

import (
	"fmt"
	"time"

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

// porter moves batches on behalf of one goroutine: a PE, or the watcher.
type porter struct {
	node     *Node
	self     *PE // nil for the watcher
	cache    *mempool.Cache
	port     Port     // nil without a network
	forwards []parcel // multicasts that a poll brought; a sink may not send
	children []int    // of the last multicast
	batches  uint64
	turn     int // the last lane picked for laneAny
}

func (w *porter) open(n *Node, self *PE) {
	w.node, w.self, w.cache = n, self, n.cfg.Pool.NewCache()
	if n.cfg.Network != nil {
		w.port = n.cfg.Network.NewPort(w.cache, w)
	}
}

func flags(mixed bool) int {
	if mixed {
		return laneMixed
	}
	return 0
}

func (w *porter) ship(to int, batch []byte, mixed bool) {
	w.batches++
	if p := w.node.lane(to); p != nil {
		p.inbox.putCopy(w.cache, batch, mixed)
	} else {
		peer, lane := w.node.split(to)
		w.port.Send(peer, lane|flags(mixed), batch)
	}
}

func (w *porter) shipBuffer(to int, b *mempool.Buffer, mixed bool) {
	w.batches++
	if p := w.node.lane(to); p != nil && !w.node.cfg.Unbatched {
		p.inbox.put(b, mixed)
	} else {
		peer, lane := w.node.split(to)
		w.port.SendBuffer(peer, lane|flags(mixed), b)
	}
}

// Packet implements machine.Sink.
func (w *porter) Packet(lane int, data []byte) {
	if lane&laneAll != 0 {
		b := w.cache.Get(len(data))
		copy(b.Bytes(), data)
		w.Buffer(lane, b)
	} else if p := w.target(lane); p != nil {
		w.deliverCopy(p, data, lane&laneMixed != 0)
	}
}

// Buffer implements machine.Sink.
func (w *porter) Buffer(lane int, b *mempool.Buffer) {
	in := parcel{b, lane&laneMixed != 0}
	if lane&laneAll != 0 {
		w.forwards = append(w.forwards, in)
	} else if p := w.target(lane); p != nil {
		w.deliver(p, in)
	}
}

func (w *porter) target(lane int) *PE {
	lanes := w.node.lanes
	if lane &^= laneMixed; lane < len(lanes) {
		return lanes[lane]
	}
	if lane == laneAny {
		for range len(lanes) + 1 { // one more, so that busy PEs take turns too
			if w.turn = (w.turn + 1) % len(lanes); !lanes[w.turn].Busy() {
				break
			}
		}
		return lanes[w.turn]
	}
	w.node.Fail(fmt.Errorf("process %d got a message for its PE number %d of %d", w.node.cfg.Rank, lane, w.node.ppn))
	return nil
}

func (w *porter) deliverCopy(p *PE, batch []byte, mixed bool) {
	if p == w.self {
		p.acceptCopy(batch, mixed)
	} else {
		p.inbox.putCopy(w.cache, batch, mixed)
	}
}

func (w *porter) deliver(p *PE, in parcel) {
	if p == w.self {
		p.accept(in.buf, in.mixed)
	} else {
		p.inbox.put(in.buf, in.mixed)
	}
}

// forward passes on the multicasts that the last poll brought.
func (w *porter) forward() {
	for i, in := range w.forwards {
		w.spread(in)
		w.forwards[i] = parcel{}
	}
	w.forwards = w.forwards[:0]
}

// spread sends a multicast to this process's children and gives it to each of
// its PEs. One counted buffer serves them all.
func (w *porter) spread(in parcel) {
	cfg, data := &w.node.cfg, in.buf.Bytes()
	defer w.cache.Put(in.buf)
	if len(data) < span(wordBytes) || Word(data, 1) >= uint64(cfg.Nodes) {
		w.node.Fail(fmt.Errorf("process %d got a malformed broadcast", cfg.Rank))
		return
	}
	small, lane := len(data) <= slotBytes, laneAll|flags(in.mixed)
	w.children = cfg.Tree.AppendChildren(w.children[:0], cfg.Rank, int(Word(data, 1)), cfg.Nodes)
	for _, child := range w.children {
		w.batches++
		if small {
			w.port.Send(child, lane, data)
		} else {
			in.buf.Retain()
			w.port.SendBuffer(child, lane, in.buf)
		}
	}
	for _, p := range w.node.lanes {
		switch {
		case cfg.Unbatched:
			w.port.Send(cfg.Rank, p.lane|flags(in.mixed), data)
		case small:
			w.deliverCopy(p, data[span(wordBytes):], in.mixed)
		default:
			in.buf.Retain()
			w.deliver(p, in)
		}
	}
}
