package sched

import (
	"sync"
	"sync/atomic"
	"time"
)

// A message for whichever PE of a process is free goes to the process's common inbox, where it
// belongs to no PE until one takes it in. That inbox has a number like a PE's, so such messages are
// batched, ranked and slowed like any other.
//
// A PE is rung to look there, and at the work that the layer above shares among the PEs. It may
// start a long method first, so the watcher rings them all for as long as something waits.

// laneCommon is the lane of the common inbox.
const laneCommon = laneAny - 1

// common is what the PEs of a process share for that.
type common struct {
	id      int // the number of this process's common inbox
	port    PE  // only its inbox is used, and only the list of that
	near    *PE // port, unless messages reach it through Network
	arrived atomic.Bool
	taking  sync.Mutex // held by the PE that takes in
	taken   []bufferedBatch

	collectors atomic.Int32 // PEs that are about to look, so that none need be rung

	offered atomic.Bool   // the layer above has work that waits for a free PE
	serving atomic.Int32  // PEs that are in such work
	served  atomic.Uint64 // how often one has been
	bells   []bell        // by lane
}

// bell is one PE's part.
type bell struct {
	rung atomic.Bool // look is posted
	look func()

	// For the PE's own goroutine:
	serving int    // how deep it is in common work
	served  uint64 // common.served, if no other PE has served since this one looked
	alone   bool   // and it has waited long for one to
	_       padding
}

func (c *common) init(n *Node) {
	c.id = n.AnyPEOf(n.cfg.Rank)
	if !n.cfg.Unbatched {
		c.near = &c.port
	}
	in := &c.port.inbox
	in.spilled.Store(true)
	in.asleep.Store(true)
	in.wake = func() {
		c.arrived.Store(true)
		if c.collectors.Load() == 0 {
			n.RingFree()
		}
	}
	c.bells = make([]bell, n.ppn)
	for lane, p := range n.lanes {
		b := &c.bells[lane]
		b.look = func() {
			b.rung.Store(false)
			p.Hooks.Common()
		}
	}
}

// AnyPEOf returns the number of a process's common inbox. A send takes it in place of a PE's.
func (n *Node) AnyPEOf(rank int) int { return n.pes + rank }

// OnePE returns to if that is a PE, and for a common inbox the first PE of its process.
func (n *Node) OnePE(to int) int {
	if to < n.pes {
		return to
	}
	return (to - n.pes) * n.ppn
}

// Ring has the PE call [Hooks.Common]. Any goroutine may call it.
func (p *PE) Ring() {
	b := &p.node.common.bells[p.lane]
	if b.rung.Load() {
		return
	}
	if was := b.rung.Swap(true); !was {
		p.Post(b.look)
	}
}

// mayCollect reports, between two steps, whether the PE has a batch for its own process and no work. It is
// then as free as any other, and has the messages in its cache.
func (p *PE) mayCollect() bool {
	own := p.node.common.id
	return p.out.slot(own).to == own && !p.queue.pending()
}

// flushAndCollect is flush for such a PE, which takes that batch in itself.
func (p *PE) flushAndCollect() {
	c := &p.node.common
	c.collectors.Add(1)
	flushed := p.out.flush()
	c.collectors.Add(-1)
	p.Defer(Func(p.Hooks.Common))
	p.throttleFlushed(flushed, c.id)
}

// RingFree rings an idle PE, and rather one that is awake. If all are busy it rings them all.
func (n *Node) RingFree() {
	var sleeper *PE
	for _, p := range n.lanes {
		switch {
		case p.Busy():
		case !p.inbox.asleep.Load():
			p.Ring()
			return
		case sleeper == nil:
			sleeper = p
		}
	}
	if sleeper != nil {
		sleeper.Ring()
	} else {
		n.ringAll()
	}
}

func (n *Node) ringAll() {
	for _, p := range n.lanes {
		p.Ring()
	}
}

// ringIfUnanswered is for the watcher.
func (n *Node) ringIfUnanswered() {
	if n.CommonWaits() {
		n.ringAll()
	}
}

// CommonWaits reports whether the common inbox has something, or work is on offer.
func (n *Node) CommonWaits() bool { return n.common.arrived.Load() || n.common.offered.Load() }

// OfferWork says whether the layer above has work that waits for a free PE.
func (n *Node) OfferWork(some bool) { n.common.offered.Store(some) }

// AddCommonBacklog counts bytes that have left the common inbox and have yet to run, or with a
// negative number uncounts them. They slow the senders in this process.
func (n *Node) AddCommonBacklog(bytes int) { n.common.port.inbox.bytes.Add(int64(bytes)) }

// HasWork reports whether anything is queued on the PE.
func (p *PE) HasWork() bool { return p.queue.pending() }

// TakeInCommon handles the messages in the common inbox, unless another PE is doing so. Their
// handlers run on one PE at a time, in order of arrival, and must run no method.
func (p *PE) TakeInCommon() {
	c := &p.node.common
	if !c.arrived.Load() || !c.taking.TryLock() {
		return
	}
	c.arrived.Store(false)
	in := &c.port.inbox
	in.mu.Lock()
	c.taken, in.spill = in.spill, c.taken[:0]
	in.mu.Unlock()
	c.bells[p.lane].serving++
	for _, b := range c.taken {
		in.bytes.Add(-int64(len(b.buf.Bytes())))
		p.handleCommon(b.buf.Bytes())
		p.Cache().Put(b.buf)
	}
	c.bells[p.lane].serving--
	clear(c.taken)
	c.taking.Unlock()
	if c.arrived.Load() { // whoever was rung for that may have found the lock held
		p.Ring()
	}
}

func (p *PE) handleCommon(batch []byte) {
	var token Token
	for len(batch) > 0 {
		h, body, rest, ok := cut(batch)
		batch = rest
		switch {
		case ok && h.kind() == kindMark:
			token = p.scopes.openMark(body)
			continue
		case !ok || h&hasPriority != 0 && len(body) < wordBytes || h&isCovered != 0 && !token.Covered():
			p.queue.malformed()
			return
		case h&isCovered != 0:
			p.Resume(token)
		default:
			p.leaveScope()
		}
		var priority int64
		if h&hasPriority != 0 {
			priority, body = int64(Word(body, 0)), body[wordBytes:]
		}
		outer := p.SwapPriority(priority)
		p.dispatch(h, body)
		p.SwapPriority(outer)
	}
}

// BeginServing and EndServing enclose work that shortens the common backlog.
func (p *PE) BeginServing() {
	c := &p.node.common
	c.bells[p.lane].serving++
	c.bells[p.lane].served++
	c.serving.Add(1)
	c.served.Add(1)
}

// EndServing undoes BeginServing.
func (p *PE) EndServing() {
	c := &p.node.common
	c.bells[p.lane].serving--
	c.serving.Add(-1)
}

// waitForCommon is waitForRoom at the process's own common inbox. The PE may be the only one that
// can work that off. So if no other does for a while, it stops waiting until one has.
func (p *PE) waitForCommon() {
	c := &p.node.common
	b := &c.bells[p.lane]
	since := p.Now()
	for polls := 0; b.serving == 0 && p.mustWait(c.id); polls++ {
		now := p.Now()
		if served := c.served.Load(); served != b.served || c.serving.Load() > 0 {
			b.served = served
			b.alone = false
			since = now
		}
		b.alone = b.alone || now-since > fullInboxPatience
		if b.alone {
			return
		}
		p.Linger(polls)
	}
}

// Linger passes a moment of a wait for another PE of the process, which may itself be waiting for room here.
// polls is how many have passed.
func (p *PE) Linger(polls int) {
	p.takeIn()
	if polls > throttleYields {
		time.Sleep(throttleNap)
	} else {
		p.node.giveWay()
	}
}
