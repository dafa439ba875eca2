package machine

import (
	"fmt"
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
	"github.com/charmgo-hpc/charmgo/mempool"
)

// chooseProtocol starts a queued message on the best protocol that the connection has.
func (c *conn) chooseProtocol(t *task) bool {
	tune := &c.link.tune
	switch {
	case len(t.data) <= c.maxSmall:
		t.setPacket(labelOf(kindMessage, int(t.lane)))
		return c.advance(t, false)
	case len(t.data) <= tune.RendezvousBytes:
		return c.startFragments(t)
	case c.can&CanStream != 0:
		t.step = stepStream
		t.label = labelOf(kindMessage, int(t.lane))
		t.sum = c.sum(t.data)
		return c.stream(t)
	}
	if t.buf.Lent() { // the memory is another process's, so it cannot be lent on or registered
		own := clone(c.l.cache, t.data)
		c.l.cache.Put(t.buf)
		t.setBuffer(own)
	}
	size := uint64(len(t.data))
	if offset, ok := t.buf.Offset(); ok && c.can&CanMap != 0 && !tune.NoLending && !tune.WriteRendezvous {
		// A loan counts as unsent until the peer answers. Waiting for the repayment
		// could deadlock, since a throttled peer runs no handler and so repays nothing.
		// kindSeen comes at once, but costs a packet, so only a backlog asks for it.
		var wantSeen uint64
		if c.unsent.Load() > int64(tune.HighWaterBytes/2) {
			wantSeen = 1
		}
		c.l.count.loans++
		return c.sendAndAwait(t, kindLend, nil, t.id, size, c.sum(t.data), offset, wantSeen)
	}
	write := c.can&CanWrite != 0 && (tune.WriteRendezvous || c.can&CanRead == 0)
	if !write && c.can&CanRead == 0 {
		return c.startFragments(t)
	}
	if c.setAside(t, mempool.RemoteRead) {
		return true
	}
	reg := c.link.registerOrTrim(t.buf, mempool.RemoteRead)
	switch {
	case reg == nil:
		return c.startFragments(t)
	case write:
		t.local = reg.Local
		return c.sendAndAwait(t, kindAsk, nil, t.id, size, c.sum(t.data))
	default:
		return c.sendAndAwait(t, kindOffer, reg.Remote, t.id, size, c.sum(t.data), ring.Address(t.data))
	}
}

// sendAndAwait sends or queues a control packet about t. The task leaves its queue,
// and waits for the peer's answer.
func (c *conn) sendAndAwait(t *task, k kind, key []byte, head ...uint64) bool {
	t.step = stepNone
	t.awaits = k
	if !c.sendPacket(labelOf(k, int(t.lane)), head, key, true) {
		c.queueControl(k, int(t.lane), key, head...)
	}
	return true
}

// newIncoming returns a task with room for a message that the peer announces.
func (c *conn) newIncoming(cache *mempool.Cache, lane int, size, sum uint64) (t *task, err error) {
	if size == 0 || size > c.l.maxMessage {
		return nil, errMalformed
	}
	defer func() {
		if cause := recover(); cause != nil { // the pool panics if it cannot get the memory
			err = fmt.Errorf("a message of %d bytes: %v", size, cause)
		}
	}()
	b := cache.Get(int(size))
	t = c.newTask(stepNone)
	t.lane = uint16(lane)
	t.sum = sum
	t.setBuffer(b)
	return t, nil
}

// verifyIncoming checks a message that was read or written, and queues its delivery.
func (c *conn) verifyIncoming(t *task) {
	if c.sum(t.data) != t.sum {
		c.protocolError(errChecksum)
		return
	}
	c.queueDelivery(t)
}

// queueDelivery frees t, and leaves its buffer for this poll to deliver, or the next.
func (c *conn) queueDelivery(t *task) {
	c.l.local = append(c.l.local, localMessage{int(t.lane), t.buf})
	if !c.l.polling {
		c.l.wakeOne()
	}
	t.buf = nil
	c.freeTask(t)
}

// switchToFragments numbers t's message, and makes its next step the sending of
// fragments.
func (c *conn) switchToFragments(t *task) {
	c.fragments++
	c.l.count.fragmented++
	t.step = stepFragments
	t.peerID = c.fragments
}

func (c *conn) startFragments(t *task) bool {
	c.switchToFragments(t)
	return c.sendFragments(t)
}

func (c *conn) sendFragments(t *task) bool {
	for t.at < len(t.data) {
		end := min(len(t.data), t.at+c.dataRoom(fragmentFields))
		head := []uint64{t.peerID, uint64(len(t.data)), uint64(t.at)}
		if !c.sendPacket(labelOf(kindFragment, int(t.lane)), head, t.data[t.at:end], false) {
			return false
		}
		t.at = end
	}
	c.finishStep(t)
	return true
}

func (c *conn) onFragment(lane int, f fields, data []byte) error {
	id, size, offset := f[0], f[1], f[2]
	i := slices.IndexFunc(c.partial, func(t *task) bool { return t.peerID == id })
	if i < 0 {
		t, err := c.newIncoming(c.l.port.cache, lane, size, 0)
		if err != nil {
			return err
		}
		t.peerID = id
		i = len(c.partial)
		c.partial = append(c.partial, t)
	}
	t := c.partial[i]
	if size != uint64(len(t.data)) || !within(offset, uint64(len(data)), size) || len(data) > len(t.data)-t.at {
		return errMalformed
	}
	t.at += copy(t.data[offset:], data)
	if t.at == len(t.data) {
		c.partial = slices.Delete(c.partial, i, i+1)
		c.queueDelivery(t)
	}
	return nil
}

// within reports whether n bytes at offset lie within size, without overflow.
func within(offset, n, size uint64) bool { return offset <= size && n <= size-offset }

func (c *conn) onLend(lane int, f fields, _ []byte) error {
	id, size, sum, offset, wantSeen := f[0], f[1], f[2], f[3], f[4] != 0
	if c.link.mapper == nil || id >= 1<<idBits || offset%8 != 0 {
		return errUnsolicited
	}
	data, err := c.link.mapper.Map(c.peer, offset, size, false)
	if err != nil {
		return fmt.Errorf("a loan that cannot be mapped: %w", err)
	}
	if c.sum(data) != sum {
		return errChecksum
	}
	if wantSeen {
		c.queueControl(kindSeen, 0, nil, id)
	}
	c.l.deliver(lane, c.l.loans.Wrap(data, uint64(c.peer)<<idBits|id))
	return nil
}

// A loan's tag has the id of the lender's task in its low idBits, and the lender's
// rank above them.
const _ = uint(64 - idBits - 24) // room for 16 million ranks

// repay tells the lender that its buffer is no longer in use here.
func (l *Layer) repay(tag uint64) {
	peer, id := int(tag>>idBits), tag%(1<<idBits)
	l.conn(peer).queueControl(kindRepay, 0, nil, id)
}

func (c *conn) onSeen(_ int, f fields, _ []byte) error {
	if t := c.awaiting(f[0], kindLend); t != nil { // the repayment may have overtaken it
		c.clearUnsent(t)
	}
	return nil
}

func (c *conn) onRepay(_ int, f fields, _ []byte) error {
	t := c.awaitingEither(f[0], kindLend, kindOffer)
	if t == nil {
		return errUnsolicited
	}
	c.freeTask(t)
	return nil
}

func (c *conn) awaitingEither(id uint64, a, b kind) *task {
	if t := c.awaiting(id, a); t != nil {
		return t
	}
	return c.awaiting(id, b)
}

func (c *conn) onOffer(lane int, f fields, key []byte) error {
	id, size, sum, addr := f[0], f[1], f[2], f[3]
	t, err := c.newIncoming(c.l.port.cache, lane, size, sum)
	if err != nil {
		return err
	}
	t.step = stepRead
	t.peerID = id
	t.setRemote(addr, key)
	c.push(t)
	return nil
}

// startRead reads the message that the peer has offered.
func (c *conn) startRead(t *task) bool {
	if c.can&CanRead == 0 {
		return c.askForFragments(t)
	}
	if c.setAside(t, mempool.RemoteRead) {
		return true
	}
	if c.link.info.Registers {
		reg := c.link.registerOrTrim(t.buf, mempool.RemoteRead)
		if reg == nil {
			return c.askForFragments(t)
		}
		t.local = reg.Local
	}
	t.step = stepTransfer
	t.op = OpRead
	t.onDone = func(c *conn, t *task) {
		c.queueControl(kindRepay, 0, nil, t.peerID)
		c.verifyIncoming(t)
	}
	return c.transfer(t)
}

// askForFragments gives up a rendezvous that this side cannot carry out.
func (c *conn) askForFragments(t *task) bool {
	c.queueControl(kindResend, 0, nil, t.peerID)
	c.freeTask(t)
	return true
}

func (c *conn) onResend(_ int, f fields, _ []byte) error {
	t := c.awaitingEither(f[0], kindOffer, kindAsk)
	if t == nil {
		return errUnsolicited
	}
	t.awaits = 0
	c.switchToFragments(t)
	c.push(t)
	return nil
}

func (c *conn) onAsk(lane int, f fields, _ []byte) error {
	id, size, sum := f[0], f[1], f[2]
	t, err := c.newIncoming(c.l.writableCache, lane, size, sum)
	if err != nil {
		return err
	}
	t.step = stepGrant
	t.peerID = id
	c.pushControl(t)
	return nil
}

// grant lets the peer write its message into t's buffer.
func (c *conn) grant(t *task) bool {
	const rights = mempool.RemoteRead | mempool.RemoteWrite
	if c.setAside(t, rights) {
		return true
	}
	reg := c.link.registerOrTrim(t.buf, rights)
	if reg == nil {
		return c.askForFragments(t)
	}
	return c.sendAndAwait(t, kindGrant, reg.Remote, t.peerID, t.id, ring.Address(t.data))
}

func (c *conn) onGrant(_ int, f fields, key []byte) error {
	id, peerID, addr := f[0], f[1], f[2]
	t := c.awaiting(id, kindAsk)
	if t == nil {
		return errUnsolicited
	}
	t.step = stepTransfer
	t.awaits = 0
	t.op = OpWrite
	t.peerID = peerID
	t.setRemote(addr, key)
	t.onDone = func(c *conn, t *task) {
		c.queueControl(kindWritten, 0, nil, t.peerID)
		c.freeTask(t)
	}
	c.push(t)
	return nil
}

func (c *conn) onWritten(_ int, f fields, _ []byte) error {
	t := c.awaiting(f[0], kindGrant)
	if t == nil {
		return errUnsolicited
	}
	c.verifyIncoming(t)
	return nil
}
