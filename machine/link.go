package machine

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

// A link is a device with the resources that all its peers share. It takes the
// device's events.
type link struct {
	l         *Layer
	dev       Device
	mapper    Mapper // dev, or nil
	info      Info
	tune      Tuning
	used      bool // it serves some peer
	unflushed bool // it has had posts since the last Flush

	work       Work                  // the one being posted; it is here to avoid an allocation
	streamHead [streamHeadBytes]byte // the memory of work.Head
	posted     table[postedWork]     // by Work.ID
	inFlight   int                   // works that the device has not completed, for all peers
	peerTokens int                   // the most that may be in flight to one peer

	sends    slots
	receives slots
	burst    int // receives used since a poll last found nothing
	rings    int // incoming eager rings made so far

	lockLimit   int64 // the most that may be registered, in bytes; 0 for no limit
	lockedBytes atomic.Int64
}

// markUnflushed notes a post, so that Layer.unlock flushes the device.
func (k *link) markUnflushed() {
	k.unflushed = true
	k.l.unflushed = true
}

func newLink(l *Layer, dev Device) (*link, error) {
	k := &link{l: l, dev: dev, info: dev.Info()}
	k.mapper, _ = dev.(Mapper)
	if k.info.MaxPacket < MinPacket || k.info.PeerDepth == 1 || k.info.TotalDepth == 1 {
		return nil, fmt.Errorf("%s: the device's limits are too low: %+v", k.info.Name, k.info)
	}
	k.tune = resolve(l.cfg.Tuning, k.info)
	k.peerTokens = capped(k.tune.Tokens, k.info.PeerDepth)
	if k.info.Pins {
		k.lockLimit = cmp.Or(int64(k.tune.LockedBytes), lockLimit()/2) // the device's own queues need the rest
	}
	return k, nil
}

// capped returns n, or limit if that is smaller and not 0.
func capped(n, limit int) int { return min(n, cmp.Or(limit, n)) }

// resolve fills in what the user left open, and brings it all within the device's limits.
func resolve(t Tuning, info Info) Tuning {
	d := info.Defaults
	t.PacketBytes = min(max(cmp.Or(t.PacketBytes, d.PacketBytes, 4800), MinPacket), info.MaxPacket)
	t.RendezvousBytes = cmp.Or(t.RendezvousBytes, d.RendezvousBytes, 22000)
	t.WriteRendezvous = t.WriteRendezvous || d.WriteRendezvous && !t.NoLending
	t.Tokens = capped(max(cmp.Or(t.Tokens, d.Tokens, 1024), 2), info.TotalDepth)
	t.MaxReceives = min(cmp.Or(t.MaxReceives, max(cmp.Or(d.MaxReceives, 8000), t.Receives)), info.MaxReceives)
	t.Receives = min(cmp.Or(t.Receives, d.Receives, 256), t.MaxReceives)
	t.PollBatch = cmp.Or(t.PollBatch, d.PollBatch, 32)
	t.RingPeers = cmp.Or(t.RingPeers, d.RingPeers, 8)
	t.RingBytes = 1 << bits.Len(uint(min(max(cmp.Or(t.RingBytes, d.RingBytes, 16<<10), ring.MinSize), 1<<30)-1))
	t.RingMessage = cmp.Or(t.RingMessage, d.RingMessage, 1024)
	t.RingAfter = cmp.Or(t.RingAfter, d.RingAfter, 16)
	t.HighWaterBytes = cmp.Or(t.HighWaterBytes, d.HighWaterBytes, 4<<20)
	return t
}

// Tuning returns the thresholds in force for peer, which is another process.
func (l *Layer) Tuning(peer int) Tuning { return l.links[l.routes[peer]].tune }

// from returns the connection that an event names. If this device does not serve
// that peer, it fails the layer and returns nil.
func (k *link) from(peer int) *conn {
	l := k.l
	if peer < 0 || peer >= l.cfg.Size || peer == l.cfg.Rank || l.links[l.routes[peer]] != k {
		l.fail(fmt.Errorf("%s: an event from process %d, which it does not serve", k.info.Name, peer))
		return nil
	}
	return l.conn(peer)
}

func (k *link) Connected(peer int, can Capability) {
	c := k.from(peer)
	if c == nil || c.state >= connected {
		return
	}
	if k.mapper == nil {
		can &^= CanMap
	}
	c.state = connected
	c.can = can
	c.maxSmall = min(c.dataRoom(0), k.tune.RendezvousBytes)
	k.l.count.connections++
}

func (k *link) Packet(peer int, data []byte) {
	if c := k.from(peer); c != nil {
		c.onPacket(data)
	}
}

func (k *link) Filled(id uint64, peer, size int) {
	s := k.reclaimReceive(id)
	if s == nil {
		return
	}
	if size < 0 || size > len(s.mem) {
		size = 0 // so that onPacket refuses it
	}
	k.Packet(peer, s.mem[:size])
}

func (k *link) Signaled(id uint64, peer int) {
	if id != 0 {
		k.reclaimReceive(id)
	}
	if c := k.from(peer); c != nil {
		c.onSignal()
	}
}

func (k *link) Place(peer int, head []byte, size uint64) []byte {
	c := k.from(peer)
	if c == nil || c.state == dead {
		return nil
	}
	if err := c.place(head, size); err != nil {
		c.protocolError(err)
		return nil
	}
	return c.streaming.mem
}

func (k *link) Placed(peer int) {
	if c := k.from(peer); c != nil && c.state != dead {
		if err := c.placed(); err != nil {
			c.protocolError(err)
		}
	}
}

var errNoWork = errors.New("a completion of work that was not posted")

func (k *link) Done(id uint64) {
	row := k.posted.find(id)
	if row == nil {
		k.Failed(-1, errNoWork)
		return
	}
	f := *row
	k.posted.remove(id)
	k.inFlight--
	f.conn.inFlight--
	if f.slot != nil {
		k.sends.put(f.slot)
	}
	if t := f.task; t != nil {
		t.inFlight--
		if t.step == stepNone {
			f.conn.finishStep(t)
		}
	}
}

func (k *link) Failed(peer int, err error) {
	if peer < 0 {
		k.l.fail(fmt.Errorf("%s: %w", k.info.Name, err))
		return
	}
	k.l.fail(&PeerError{Peer: peer, Device: k.info.Name, Err: err})
}

func (k *link) Wake() { k.l.wakeOne() }
