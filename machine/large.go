package machine

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// choose starts a queued message on the best protocol that the connection has.
func (c *conn) choose(j *job) bool {
	tune := &c.link.tune
	switch {
	case len(j.data) <= c.small:
		j.step, j.label = stepPacket, labelOf(kindMessage, int(j.lane))
		return c.advance(j, false)
	case len(j.data) <= tune.RendezvousBytes:
		return c.startFragments(j)
	case c.can&CanStream != 0:
		j.step, j.label, j.sum = stepStream, labelOf(kindMessage, int(j.lane)), c.sum(j.data)
		return c.stream(j)
	}
	if j.buf.Lent() { // it lies in a third process
		own := clone(c.l.cache, j.data)
		c.l.cache.Put(j.buf)
		j.buf, j.data = own, own.Bytes()
	}
	size := uint64(len(j.data))
	if offset, ok := j.buf.Offset(); ok && c.can&CanMap != 0 && !tune.NoLending && !tune.WriteRendezvous {
		// A loan is unsent until the peer has seen it, but not until it is repaid: a
		// throttled peer runs no handler. Only a backlog is worth the answer.
		var wantSeen uint64
		if c.unsent.Load() > int64(tune.HighWaterBytes/2) {
			wantSeen = 1
		}
		c.l.count.loans++
		return c.propose(j, kindLend, nil, j.id, size, c.sum(j.data), offset, wantSeen)
	}
	write := c.can&CanWrite != 0 && (tune.WriteRendezvous || c.can&CanRead == 0)
	if !write && c.can&CanRead == 0 {
		return c.startFragments(j)
	}
	reg := c.link.registerOrTrim(j.buf, mempool.RemoteRead)
	switch {
	case reg == nil:
		return c.startFragments(j)
	case write:
		j.local = reg.Local
		return c.propose(j, kindAsk, nil, j.id, size, c.sum(j.data))
	default:
		return c.propose(j, kindOffer, reg.Remote, j.id, size, c.sum(j.data), ring.Address(j.data))
	}
}

// propose sends a description of j, which then waits for the answer.
func (c *conn) propose(j *job, k kind, key []byte, head ...uint64) bool {
	j.step, j.awaits = stepNone, k
	if !c.emit(labelOf(k, int(j.lane)), head, key, true) {
		c.tell(k, int(j.lane), key, head...)
	}
	return true
}

// expect returns a job with room for a message that the peer announces.
func (c *conn) expect(cache *mempool.Cache, lane int, size, sum uint64) (j *job, err error) {
	if size == 0 || size > c.l.maxMessage {
		return nil, errShort
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a message of %d bytes: %v", size, cause)
		}
	}()
	b := cache.Get(int(size))
	j = c.newJob(stepNone)
	j.lane, j.buf, j.data, j.sum = uint16(lane), b, b.Bytes(), sum
	return j, nil
}

// arrived delivers a message that came outside packets.
func (c *conn) arrived(j *job) {
	if c.sum(j.data) != j.sum {
		c.broken(errChecksum)
		return
	}
	c.handOver(j)
}

// handOver ends j, and leaves its buffer for this poll to deliver, or the next.
func (c *conn) handOver(j *job) {
	c.l.local = append(c.l.local, localMessage{int(j.lane), j.buf})
	if !c.l.polling {
		c.l.wakeOne()
	}
	j.buf = nil
	c.end(j)
}

func (c *conn) startFragments(j *job) bool {
	c.fragments++
	c.l.count.fragmented++
	j.step, j.peerID = stepFragments, c.fragments
	return c.sendFragments(j)
}

func (c *conn) sendFragments(j *job) bool {
	for j.at < len(j.data) {
		end := min(len(j.data), j.at+c.room(3))
		head := []uint64{j.peerID, uint64(len(j.data)), uint64(j.at)}
		if !c.emit(labelOf(kindFragment, int(j.lane)), head, j.data[j.at:end], false) {
			return false
		}
		j.at = end
	}
	return c.done(j)
}

func (c *conn) onFragment(lane int, f fields, data []byte) error {
	id, size, offset := f[0], f[1], f[2]
	i := slices.IndexFunc(c.partial, func(j *job) bool { return j.peerID == id })
	if i < 0 {
		j, err := c.expect(c.l.port.cache, lane, size, 0)
		if err != nil {
			return err
		}
		j.peerID, i = id, len(c.partial)
		c.partial = append(c.partial, j)
	}
	j := c.partial[i]
	if size != uint64(len(j.data)) || !within(offset, uint64(len(data)), size) || len(data) > len(j.data)-j.at {
		return errShort
	}
	if j.at += copy(j.data[offset:], data); j.at == len(j.data) {
		c.partial = slices.Delete(c.partial, i, i+1)
		c.handOver(j)
	}
	return nil
}

// within reports whether n bytes at offset lie within size, without overflow.
func within(offset, n, size uint64) bool { return offset <= size && n <= size-offset }

func (c *conn) onLend(lane int, f fields, _ []byte) error {
	id, size, sum, offset := f[0], f[1], f[2], f[3]
	if c.link.mapper == nil || id >= 1<<idBits || offset%8 != 0 {
		return errUnknown
	}
	data, err := c.link.mapper.Map(c.peer, offset, size, false)
	if err != nil {
		return fmt.Errorf("a loan that cannot be mapped: %w", err)
	}
	if c.sum(data) != sum {
		return errChecksum
	}
	if f[4] != 0 {
		c.tell(kindSeen, 0, nil, id)
	}
	c.l.deliver(lane, c.l.loans.Wrap(data, uint64(c.peer)<<idBits|id))
	return nil
}

func (l *Layer) repay(tag uint64) { l.conn(int(tag>>idBits)).tell(kindRepay, 0, nil, tag%(1<<idBits)) }

func (c *conn) onSeen(_ int, f fields, _ []byte) error {
	if j := c.awaiting(f[0], kindLend); j != nil { // the repayment may have overtaken it
		c.discharge(j)
	}
	return nil
}

func (c *conn) onRepay(_ int, f fields, _ []byte) error {
	j := c.awaitingEither(f[0], kindLend, kindOffer)
	if j == nil {
		return errUnknown
	}
	c.end(j)
	return nil
}

func (c *conn) awaitingEither(id uint64, a, b kind) *job {
	if j := c.awaiting(id, a); j != nil {
		return j
	}
	return c.awaiting(id, b)
}

func (c *conn) onOffer(lane int, f fields, key []byte) error {
	j, err := c.expect(c.l.port.cache, lane, f[1], f[2])
	if err != nil {
		return err
	}
	j.step, j.peerID, j.addr, j.key = stepRead, f[0], f[3], append(j.key, key...)
	c.push(j)
	return nil
}

func (c *conn) startRead(j *job) bool {
	if c.can&CanRead == 0 {
		return c.decline(j)
	}
	if c.link.info.Registers {
		reg := c.link.registerOrTrim(j.buf, mempool.RemoteRead)
		if reg == nil {
			return c.decline(j)
		}
		j.local = reg.Local
	}
	j.step, j.op = stepTransfer, OpRead
	j.then = func(c *conn, j *job) {
		c.tell(kindRepay, 0, nil, j.peerID)
		c.arrived(j)
	}
	return c.transfer(j)
}

func (c *conn) decline(j *job) bool {
	c.tell(kindResend, 0, nil, j.peerID)
	c.end(j)
	return true
}

func (c *conn) onResend(_ int, f fields, _ []byte) error {
	j := c.awaitingEither(f[0], kindOffer, kindAsk)
	if j == nil {
		return errUnknown
	}
	c.fragments++
	c.l.count.fragmented++
	j.step, j.awaits, j.peerID = stepFragments, 0, c.fragments
	c.push(j)
	return nil
}

func (c *conn) onAsk(lane int, f fields, _ []byte) error {
	j, err := c.expect(c.l.landing, lane, f[1], f[2])
	if err != nil {
		return err
	}
	j.step, j.peerID = stepGrant, f[0]
	c.pushControl(j)
	return nil
}

func (c *conn) grant(j *job) bool {
	reg := c.link.registerOrTrim(j.buf, mempool.RemoteRead|mempool.RemoteWrite)
	if reg == nil {
		return c.decline(j)
	}
	return c.propose(j, kindGrant, reg.Remote, j.peerID, j.id, ring.Address(j.data))
}

func (c *conn) onGrant(_ int, f fields, key []byte) error {
	j := c.awaiting(f[0], kindAsk)
	if j == nil {
		return errUnknown
	}
	j.step, j.awaits, j.op = stepTransfer, 0, OpWrite
	j.peerID, j.addr, j.key = f[1], f[2], append(j.key, key...)
	j.then = func(c *conn, j *job) {
		c.tell(kindWritten, 0, nil, j.peerID)
		c.end(j)
	}
	c.push(j)
	return nil
}

func (c *conn) onWritten(_ int, f fields, _ []byte) error {
	j := c.awaiting(f[0], kindGrant)
	if j == nil {
		return errUnknown
	}
	c.arrived(j)
	return nil
}
