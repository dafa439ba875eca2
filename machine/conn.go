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
	small    int // the longest message that is one packet; -1 unless connected
	sumBytes int

	out ringOut
	in  ringIn

	queue   queue // messages and transfers
	control queue // answers, which go first and may use the reserve of tokens
	listed  bool  // in l.backlog
	flying  int   // Pending work
	lazy    int   // lazy work since the last that was not

	unsent    atomic.Int64
	fragments uint64 // messages sent in fragments, which numbers them
	partial   []*job // messages arriving in fragments
	streaming inStream
	attached  map[uint64]*attachment // the peer's regions
}

// conn returns the state for peer, without connecting.
func (l *Layer) conn(peer int) *conn {
	if c := l.conns[peer].Load(); c != nil {
		return c
	}
	c := &conn{l: l, link: l.links[l.routes[peer]], peer: peer, small: -1}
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

// broken ends the job because of what the peer sent.
func (c *conn) broken(err error) {
	c.l.fail(fmt.Errorf("process %d got from process %d, over %s, %w", c.l.cfg.Rank, c.peer, c.link.info.Name, err))
	c.kill()
}

// kill stops all use of the connection. Its jobs stay as they are, because the
// device may still hold their memory.
func (c *conn) kill() {
	c.state, c.small = dead, -1
	c.out.shut()
}

// room returns how much data fits in a packet after n fields.
func (c *conn) room(n int) int { return c.link.tune.PacketBytes - headerBytes - c.sumBytes - 8*n }

// emit sends one packet now, by ring if it can, or returns false.
func (c *conn) emit(b label, head []uint64, data []byte, control bool) bool {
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
	k.work = Work{Op: OpSend, Data: packet, Local: s.local, Lazy: c.mayBeLazy() && k.sends.plenty()}
	status := c.post(flight{slot: s})
	if status != Pending {
		k.sends.put(s)
	}
	if status == Busy {
		return false
	}
	c.l.count.packetsSent++
	return true
}

// A flight is Pending work. It holds a token.
type flight struct {
	conn *conn
	slot *slot // to free, or nil
	job  *job  // to tell, or nil
}

// hasToken reports whether the device's queues have room for one more work. An
// eighth of each is kept for control packets, which free the peer's resources.
func (c *conn) hasToken(control bool) bool {
	k := c.link
	all, mine := k.tune.Tokens, k.peerTokens
	if !control {
		all, mine = all-max(all/8, 1), mine-max(mine/8, 1)
	}
	if k.flying < all && c.flying < mine {
		return true
	}
	c.l.count.tokenWaits++
	return false
}

// mayBeLazy lets lazy work hold under half of any kind of token, so whoever waits
// for one waits for work that will complete.
func (c *conn) mayBeLazy() bool {
	const signalEvery = 32
	k := c.link
	return c.lazy < signalEvery-1 && c.flying+1 < k.peerTokens/2 && k.flying+1 < k.tune.Tokens/2
}

// post hands link.work to the device. The caller has checked for a token.
func (c *conn) post(f flight) Status {
	k := c.link
	row, id := k.flights.add()
	k.work.Peer, k.work.ID = c.peer, id
	status := k.dev.Post(&k.work)
	k.held, c.l.held = true, true
	if status != Pending {
		k.flights.remove(id)
		if status == Busy {
			c.l.count.deviceBusy++
		}
		return status
	}
	f.conn = c
	*row = f
	if f.job != nil {
		f.job.flying++
	}
	if c.lazy++; !k.work.Lazy {
		c.lazy = 0
	}
	c.flying++
	k.flying++
	c.l.count.tokensPeak = max(c.l.count.tokensPeak, uint64(k.flying))
	return Pending
}
