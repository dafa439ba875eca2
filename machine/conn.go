package machine

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

type connState uint8

const (
	unopened connState = iota
	connecting
	connected
	dead
)

// A conn is all that a process keeps about a peer that it has talked to.
type conn struct {
	l        *Layer
	link     *link
	peer     int
	state    connState
	can      Capability
	maxSmall int // the longest message that goes as one packet; -1 unless connected
	sumBytes int // the size of a packet's checksum: 0 without +checksum

	out ringOut // the ring in the peer's memory, which this process writes
	in  ringIn  // the ring in this process's memory, which the peer writes

	queue     queue // messages and transfers
	control   queue // control packets, which go first and may use the reserved tokens
	inBacklog bool  // in Layer.backlog
	inFlight  int   // works that the device has not completed; each holds a token
	lazy      int   // works posted with Work.Lazy since the last one without

	unsent    atomic.Int64 // bytes accepted for the peer and not yet sent, for Port.Throttle
	fragments uint64       // messages sent in fragments, which numbers them
	partial   []*task      // messages arriving in fragments
	streaming inStream
	attached  map[uint64]*attachment // the peer's regions, by id
}

// conn returns the state for peer, without connecting.
func (l *Layer) conn(peer int) *conn {
	if c := l.conns[peer].Load(); c != nil {
		return c
	}
	c := &conn{l: l, link: l.links[l.routes[peer]], peer: peer, maxSmall: -1}
	c.out.shut()
	if l.cfg.Tuning.Checksum {
		c.sumBytes = sumBytes
	}
	if l.closed {
		c.state = dead
	}
	l.active = append(l.active, c)
	l.conns[peer].Store(c)
	return c
}

// connect is like conn, but starts the connection. It is not for use in an event.
func (l *Layer) connect(peer int) *conn {
	c := l.conn(peer)
	if c.state == unopened {
		c.state = connecting
		c.link.dev.Connect(peer)
	}
	return c
}

// protocolError fails the layer, and so the job, because of what the peer sent.
func (c *conn) protocolError(err error) {
	c.l.fail(fmt.Errorf("process %d got from process %d, over %s, %w", c.l.cfg.Rank, c.peer, c.link.info.Name, err))
	c.kill()
}

// kill stops all use of the connection. Its tasks stay as they are, because the
// device may still hold their memory.
func (c *conn) kill() {
	c.state = dead
	c.maxSmall = -1
	c.out.shut()
}

// dataRoom returns how much data fits in a packet after n fields.
func (c *conn) dataRoom(n int) int { return c.link.tune.PacketBytes - headerBytes - c.sumBytes - 8*n }

// sendPacket sends one packet now, by ring if it can. It returns false, having
// sent nothing, if it lacks a token or a slot, or the device is busy.
func (c *conn) sendPacket(b label, head []uint64, data []byte, control bool) bool {
	size := 8*len(head) + len(data) + c.sumBytes
	if size <= c.out.limit && c.writeRing(b, head, data, size) {
		return true
	}
	k := c.link
	if !c.hasToken(control) {
		return false
	}
	s := k.takeSendSlot()
	if s == nil {
		return false
	}
	packet := s.mem[:headerBytes+size]
	binary.LittleEndian.PutUint64(packet, uint64(size)<<32|uint64(b))
	c.encode(packet[headerBytes:], b, head, data)
	k.work = Work{Op: OpSend, Data: packet, Local: s.local, Lazy: c.mayBeLazy() && k.sends.canSpare()}
	status := c.post(postedWork{slot: s})
	if status != Pending {
		k.sends.put(s)
	}
	if status == Busy {
		return false
	}
	c.l.count.packetsSent++
	return true
}

// A postedWork is work that the device has taken as Pending. It holds a token
// until Events.Done.
type postedWork struct {
	conn *conn
	slot *slot // the packet's memory, to be freed at completion; may be nil
	task *task // the task that the work is part of; may be nil
}

// hasToken reports whether the device's queues have room for one more work: a
// token is one place in the queue for this peer, and in that for all peers. An
// eighth of each is kept for control packets, which free the peer's resources.
func (c *conn) hasToken(control bool) bool {
	k := c.link
	all, mine := k.tune.Tokens, k.peerTokens
	if !control {
		all, mine = all-max(all/8, 1), mine-max(mine/8, 1)
	}
	if k.inFlight < all && c.inFlight < mine {
		return true
	}
	c.l.count.tokenWaits++
	return false
}

// mayBeLazy reports whether the next work may be posted with Work.Lazy. Such work
// may keep its token until later work completes, so it gets under half of the
// tokens: whoever waits for one then waits for work that completes by itself.
func (c *conn) mayBeLazy() bool {
	const signalEvery = 32
	k := c.link
	return c.lazy < signalEvery-1 && c.inFlight+1 < k.peerTokens/2 && k.inFlight+1 < k.tune.Tokens/2
}

// post hands link.work to the device. The caller has checked for a token.
func (c *conn) post(f postedWork) Status {
	k := c.link
	row, id := k.posted.add()
	k.work.Peer = c.peer
	k.work.ID = id
	status := k.dev.Post(&k.work)
	k.markUnflushed()
	if status != Pending {
		k.posted.remove(id)
		if status == Busy {
			c.l.count.deviceBusy++
		}
		return status
	}
	f.conn = c
	*row = f
	if f.task != nil {
		f.task.inFlight++
	}
	if k.work.Lazy {
		c.lazy++
	} else {
		c.lazy = 0
	}
	c.inFlight++
	k.inFlight++
	c.l.count.tokensPeak = max(c.l.count.tokensPeak, uint64(k.inFlight))
	return Pending
}
