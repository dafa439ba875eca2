package machine

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

// Where a device cannot reach a region, the owner carries out each access as it polls.

// startEmulated sends an access to the region's owner as packets or a stream.
func (c *conn) startEmulated(t *task) bool {
	x := &t.access
	c.l.count.emulated++
	t.awaits = x.kind
	t.data = nil
	switch x.kind {
	case kindPut:
		t.step = stepPieces
		t.label = labelOf(kindPut, 0)
		t.head = fields{t.id, x.to.id, x.offset}
		t.data = x.user
	case kindGet:
		t.setPacket(labelOf(kindGet, 0), t.id, x.to.id, x.offset, uint64(len(x.user)))
	default:
		t.setPacket(labelOf(kindAtomic, int(x.atomic)), t.id, x.to.id, x.offset, x.operand, x.compare)
	}
	t.onDone = (*conn).completeIfAnswered
	return c.advance(t, false)
}

// startPacked sends a write and its note as one packet.
func (c *conn) startPacked(t *task) bool {
	l, x := c.l, &t.access
	note := x.note.Bytes()
	l.count.emulated++
	l.count.messagesSent++
	t.setBuffer(l.cache.Get(len(note) + len(x.user)))
	copy(t.data, note)
	copy(t.data[len(note):], x.user)
	t.setPacket(labelOf(kindPutNote, int(t.lane)), t.id, x.to.id, x.offset, uint64(len(note)))
	t.awaits = kindPut
	t.onDone = (*conn).completeIfAnswered
	l.cache.Put(x.note)
	x.note = nil
	c.freeSource(t)
	return c.advance(t, false)
}

// completeIfAnswered is the onDone of an emulated access. It runs when the request
// has been sent, and if the answer was not whole by then, again when it is.
func (c *conn) completeIfAnswered(t *task) {
	c.freeSource(t)
	if t.awaits == 0 {
		c.complete(t, nil)
	}
}

// countAnswer notes that the owner has stored or returned more bytes of an access.
// After the last, the task waits for the peer no longer.
func (c *conn) countAnswer(t *task, bytes uint64) error {
	x := &t.access
	if !within(x.moved, bytes, uint64(len(x.user))) {
		return errMalformed
	}
	x.moved += bytes
	if x.moved == uint64(len(x.user)) {
		t.awaits = 0
		if t.step == stepNone {
			c.finishStep(t)
		}
	}
	return nil
}

// sendPieces sends t.data as one stream or as packets. Each packet has t.head's
// fields, with its place in the data added to the third, which is an offset. With
// +checksum it is always packets: a region may change at any time, so only a copy
// of its bytes can be summed.
func (c *conn) sendPieces(t *task) bool {
	if c.can&CanStream != 0 && len(t.data) > c.dataRoom(pieceFields) && c.sumBytes == 0 {
		t.step = stepStream
		return c.stream(t)
	}
	for t.at < len(t.data) {
		end := min(len(t.data), t.at+c.dataRoom(pieceFields))
		if !c.sendPacket(t.label, []uint64{t.head[0], t.head[1], t.head[2] + uint64(t.at)}, t.data[t.at:end], false) {
			return false
		}
		t.at = end
	}
	c.finishStep(t)
	return true
}

// requestedMemory returns the part of a local region that a peer's request names.
// The origin refuses a bad access itself, so an error here is one of protocol.
func (c *conn) requestedMemory(f fields, size uint64, writing bool) ([]byte, error) {
	region, offset := f[1], f[2]
	r := c.l.memory.regions[region]
	if r == nil || !slices.Contains(r.peers, c) || writing && r.id&readOnly != 0 {
		return nil, errUnsolicited
	}
	if !within(offset, size, r.size) {
		return nil, errMalformed
	}
	return r.mem[offset:][:size], nil
}

func (c *conn) onPut(_ int, f fields, data []byte) error {
	mem, err := c.requestedMemory(f, uint64(len(data)), true)
	if err == nil {
		copy(mem, data)
		c.queueControl(kindStored, 0, nil, f[0], uint64(len(data)))
	}
	return err
}

func (c *conn) onPutNote(lane int, f fields, data []byte) error {
	noteBytes := f[3]
	if noteBytes > uint64(len(data)) {
		return errMalformed
	}
	if err := c.onPut(lane, f, data[noteBytes:]); err != nil {
		return err
	}
	c.l.count.messagesReceived++
	c.l.port.sink.Packet(lane, data[:noteBytes])
	return nil
}

func (c *conn) onStored(_ int, f fields, _ []byte) error {
	t := c.awaiting(f[0], kindPut)
	if t == nil {
		return errUnsolicited
	}
	return c.countAnswer(t, f[1])
}

func (c *conn) onGet(_ int, f fields, _ []byte) error {
	id, size := f[0], f[3]
	mem, err := c.requestedMemory(f, size, false)
	if err == nil {
		t := c.newTask(stepPieces)
		t.label = labelOf(kindGot, 0)
		t.head = fields{id}
		t.data = mem
		c.push(t)
	}
	return err
}

// answeredGet returns the get that a peer is answering, and where size bytes of the
// answer go.
func (c *conn) answeredGet(f fields, size uint64) (*task, []byte, error) {
	id, offset := f[0], f[2]
	t := c.awaiting(id, kindGet)
	if t == nil {
		return nil, nil, errUnsolicited
	}
	if !within(offset, size, uint64(len(t.access.user))) {
		return nil, nil, errMalformed
	}
	return t, t.access.user[offset:][:size], nil
}

func (c *conn) onGot(_ int, f fields, data []byte) error {
	t, mem, err := c.answeredGet(f, uint64(len(data)))
	if err != nil {
		return err
	}
	copy(mem, data)
	return c.countAnswer(t, uint64(len(data)))
}

func (c *conn) onAtomic(op int, f fields, _ []byte) error {
	mem, err := c.requestedMemory(f, 8, true)
	if err != nil {
		return err
	}
	if op > int(Swap) || ring.Address(mem)%8 != 0 {
		return errMalformed
	}
	id, operand, compare := f[0], f[3], f[4]
	old := AtomicOp(op).Apply(ring.Word(mem, 0), operand, compare)
	c.queueControl(kindFetched, 0, nil, id, old)
	return nil
}

func (c *conn) onFetched(_ int, f fields, _ []byte) error {
	t := c.awaiting(f[0], kindAtomic)
	if t == nil {
		return errUnsolicited
	}
	t.access.old = f[1]
	return c.countAnswer(t, 0)
}
