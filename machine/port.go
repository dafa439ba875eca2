package machine

import (
	"github.com/charmgo-hpc/charmgo/internal/base/bulk"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// A Sink takes the messages that a [Port] finds, for any lane. It runs under the
// layer's lock, and must not call the layer or a port.
type Sink interface {
	// Packet takes a message that is valid during the call, and aligned to 8.
	Packet(lane int, data []byte)
	// Buffer takes one count of a message, which it must not change.
	Buffer(lane int, b *mempool.Buffer)
}

// A Port is one goroutine's access to a [Layer].
type Port struct {
	l     *Layer
	cache *mempool.Cache
	sink  Sink
	last  lastRing
}

// A localMessage is whole and in this process, and waits for a poll to deliver it.
// The process sent it to itself, or it came outside a packet.
type localMessage struct {
	lane int
	buf  *mempool.Buffer
}

// NewPort returns a port for the goroutine that uses cache.
func (l *Layer) NewPort(cache *mempool.Cache, sink Sink) *Port {
	p := &Port{l: l, cache: cache, sink: sink}
	p.offerLines()
	return p
}

// Send sends a copy of data, of any size, to a process. lane is a label of 16
// bits that arrives with it. Send never waits for the network: see [Port.Throttle].
func (p *Port) Send(peer, lane int, data []byte) {
	l := p.l
	l.lock()
	sent := l.sendSmall(peer, lane, data)
	l.unlock()
	if !sent {
		p.SendBuffer(peer, lane, clone(p.cache, data))
	}
}

// SendBuffer is like Send, but takes one count of b, which must not change
// afterwards, and avoids the copy where it can.
func (p *Port) SendBuffer(peer, lane int, b *mempool.Buffer) {
	l := p.l
	l.lock()
	if l.sendSmall(peer, lane, b.Bytes()) {
		l.unlock()
		p.cache.Put(b)
		return
	}
	l.sendLater(peer, lane, b)
	l.runBeforeRegistering()
	l.registerSetAside()
	l.unlock()
}

// SendParts is like Send for the message that is a short head, then body. A stream
// takes it from where it lies, which saves the copy into a buffer.
func (p *Port) SendParts(peer, lane int, head, body []byte) {
	l := p.l
	l.lock()
	c := l.conns[peer].Load()
	sent := c != nil && c.streamParts(lane, head, body)
	l.unlock()
	if !sent {
		b := p.cache.Get(len(head) + len(body))
		bulk.Copy(b.Bytes()[copy(b.Bytes(), head):], body)
		p.SendBuffer(peer, lane, b)
	}
}

// sendSmall sends a message that needs one packet and no wait.
func (l *Layer) sendSmall(peer, lane int, data []byte) bool {
	c := l.conns[peer].Load()
	if c == nil {
		return false
	}
	b := labelOf(kindMessage, lane)
	if len(data) <= c.out.direct && c.out.Put(uint32(b), data) {
		c.link.mapper.Nudge(peer)
		l.count.ringSent++
	} else if len(data) > c.maxSmall || c.queue.head != nil || !c.sendPacket(b, nil, data, false) {
		return false
	}
	l.count.addSent(len(data))
	return true
}

// sendLater queues a message, and takes one count of b. runDeferred sends it.
func (l *Layer) sendLater(peer, lane int, b *mempool.Buffer) {
	l.count.addSent(len(b.Bytes()))
	if peer == l.cfg.Rank {
		l.local = append(l.local, localMessage{lane, b})
		l.wakeOne()
		return
	}
	c := l.connect(peer)
	t := c.newTask(stepChoose)
	t.lane = uint16(lane)
	t.setBuffer(b)
	c.addUnsent(t, len(t.data))
	c.push(t)
}

// Throttle reports whether so much is unsent to peer that the caller should poll
// until it is not.
func (p *Port) Throttle(peer int) bool {
	c := p.l.conns[peer].Load()
	return c != nil && c.unsent.Load() > int64(c.link.tune.HighWaterBytes) && !p.l.stopped.Load()
}

// Poll moves transfers on, delivers a batch of messages to this port's sink, and
// reports whether anything happened. It does nothing while another port is at work.
func (p *Port) Poll() bool {
	l := p.l
	if !l.mu.tryLock() {
		return false
	}
	l.polls++
	return p.poll(l.polls%8 != 0)
}

// Advance is Poll for a goroutine that calls seldom: it waits for its turn, and
// looks everywhere.
func (p *Port) Advance() bool {
	p.l.lock()
	return p.poll(false)
}

// poll is called with the lock, and releases it. With ringsFirst it skips the
// devices if a ring had a message, so that the caller gets to that sooner.
func (p *Port) poll(ringsFirst bool) (busy bool) {
	l := p.l
	if l.port != p { // storing a pointer can cost a write barrier
		l.port = p
	}
	l.polling = true
	for _, c := range l.rings {
		if c.in.Ready() {
			// Take one record, unless the last poll found one too. Looking for a second
			// reads a cache line that the sender may be fetching to write, which would
			// delay the answer to the first.
			count := 1
			if c.in.lastPoll+1 == l.polls || !ringsFirst {
				count = c.link.tune.PollBatch
			}
			c.in.lastPoll = l.polls
			busy = c.readRing(count) || busy
			p.last.note(c, count == 1)
		}
	}
	if (!busy || !ringsFirst) && !l.closed {
		for _, k := range l.links {
			if k.used && k.dev.Poll() {
				busy = true
				k.repostReceives()
			} else {
				k.burst = 0
			}
		}
	}
	if len(l.backlog) > 0 || l.ringReview.due || l.loans.Due() || len(l.memory.unused) > 0 {
		busy = l.runDeferred() || busy
	}
	if len(l.local) > 0 {
		busy = true
		for _, m := range l.local {
			l.deliver(m.lane, m.buf)
		}
		l.local = l.local[:0]
	}
	if len(l.memory.finished) > 0 {
		busy = true
		l.memory.report()
	}
	l.polling = false
	if l.aside.head != nil && !l.closed {
		busy = true
		l.registerSetAside()
	}
	l.unlock()
	return busy
}

func (l *Layer) deliver(lane int, b *mempool.Buffer) {
	l.count.messagesReceived++
	l.port.sink.Buffer(lane, b)
}

func clone(cache *mempool.Cache, data []byte) *mempool.Buffer {
	b := cache.Get(len(data))
	copy(b.Bytes(), data)
	return b
}
