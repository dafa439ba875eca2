package machine

import (
	"slices"

	"github.com/charmgo-hpc/charmgo/internal/base/ring"
)

// Where a device cannot reach a region, the owner carries out each access as it polls.

func (c *conn) startEmulated(j *job) bool {
	x := &j.access
	c.l.count.emulated++
	j.step, j.awaits, j.data = stepPacket, x.kind, nil
	j.head = fields{j.id, x.to.id, x.offset}
	switch x.kind {
	case kindPut:
		j.step, j.label, j.data = stepPieces, labelOf(kindPut, 0), x.user
	case kindGet:
		j.label, j.head[3], j.fields = labelOf(kindGet, 0), uint64(len(x.user)), 4
	default:
		j.label, j.head[3], j.head[4], j.fields = labelOf(kindAtomic, int(x.atomic)), x.operand, x.compare, 5
	}
	j.then = (*conn).requested
	return c.advance(j, false)
}

// startPacked sends a write and its note as one packet.
func (c *conn) startPacked(j *job) bool {
	l, x := c.l, &j.access
	note := x.note.Bytes()
	l.count.emulated++
	l.count.messagesSent++
	j.buf = l.cache.Get(len(note) + len(x.user))
	j.data = j.buf.Bytes()
	copy(j.data[copy(j.data, note):], x.user)
	j.head, j.fields = fields{j.id, x.to.id, x.offset, uint64(len(note))}, 4
	j.step, j.awaits, j.label, j.then = stepPacket, kindPut, labelOf(kindPutNote, int(j.lane)), (*conn).requested
	l.cache.Put(x.note)
	x.note = nil
	c.freeSource(j)
	return c.advance(j, false)
}

// requested follows the sending of a request, and its whole answer, in either order.
func (c *conn) requested(j *job) {
	if c.freeSource(j); j.awaits == 0 {
		c.complete(j, nil)
	}
}

// answered counts bytes of the answer to j.
func (c *conn) answered(j *job, bytes uint64) error {
	x := &j.access
	if !within(x.moved, bytes, uint64(len(x.user))) {
		return errShort
	}
	if x.moved += bytes; x.moved == uint64(len(x.user)) {
		if j.awaits = 0; j.step == stepNone {
			c.done(j)
		}
	}
	return nil
}

// sendPieces sends j.data as one stream or as packets. The third field of each is
// j.head's plus its place in the data. A region may change at any time, so only a
// packet can have a checksum.
func (c *conn) sendPieces(j *job) bool {
	if c.can&CanStream != 0 && len(j.data) > c.room(3) && c.sumBytes == 0 {
		j.step = stepStream
		return c.stream(j)
	}
	for j.at < len(j.data) {
		end := min(len(j.data), j.at+c.room(3))
		if !c.emit(j.label, []uint64{j.head[0], j.head[1], j.head[2] + uint64(j.at)}, j.data[j.at:end], false) {
			return false
		}
		j.at = end
	}
	return c.done(j)
}

// target returns the memory that a peer's request names. The origin has checked
// all this already.
func (c *conn) target(f fields, size uint64, writing bool) ([]byte, error) {
	r := c.l.memory.regions[f[1]]
	if r == nil || !slices.Contains(r.peers, c) || writing && r.id&readOnly != 0 {
		return nil, errUnknown
	}
	if !within(f[2], size, r.size) {
		return nil, errShort
	}
	return r.mem[f[2]:][:size], nil
}

func (c *conn) onPut(_ int, f fields, data []byte) error {
	mem, err := c.target(f, uint64(len(data)), true)
	if err == nil {
		c.tell(kindStored, 0, nil, f[0], uint64(copy(mem, data)))
	}
	return err
}

func (c *conn) onPutNote(lane int, f fields, data []byte) error {
	if f[3] > uint64(len(data)) {
		return errShort
	}
	if err := c.onPut(lane, f, data[f[3]:]); err != nil {
		return err
	}
	c.l.count.messagesReceived++
	c.l.port.sink.Packet(lane, data[:f[3]])
	return nil
}

func (c *conn) onStored(_ int, f fields, _ []byte) error {
	j := c.awaiting(f[0], kindPut)
	if j == nil {
		return errUnknown
	}
	return c.answered(j, f[1])
}

func (c *conn) onGet(_ int, f fields, _ []byte) error {
	mem, err := c.target(f, f[3], false)
	if err == nil {
		j := c.newJob(stepPieces)
		j.label, j.head, j.data = labelOf(kindGot, 0), fields{f[0]}, mem
		c.push(j)
	}
	return err
}

// destination returns the get that a peer answers, and where the data goes.
func (c *conn) destination(f fields, size uint64) (*job, []byte, error) {
	j := c.awaiting(f[0], kindGet)
	if j == nil {
		return nil, nil, errUnknown
	}
	if !within(f[2], size, uint64(len(j.access.user))) {
		return nil, nil, errShort
	}
	return j, j.access.user[f[2]:][:size], nil
}

func (c *conn) onGot(_ int, f fields, data []byte) error {
	j, mem, err := c.destination(f, uint64(len(data)))
	if err != nil {
		return err
	}
	return c.answered(j, uint64(copy(mem, data)))
}

func (c *conn) onAtomic(op int, f fields, _ []byte) error {
	mem, err := c.target(f, 8, true)
	if err != nil {
		return err
	}
	if op > int(Swap) || ring.Address(mem)%8 != 0 {
		return errShort
	}
	c.tell(kindFetched, 0, nil, f[0], AtomicOp(op).Apply(ring.Word(mem, 0), f[3], f[4]))
	return nil
}

func (c *conn) onFetched(_ int, f fields, _ []byte) error {
	j := c.awaiting(f[0], kindAtomic)
	if j == nil {
		return errUnknown
	}
	j.access.old = f[1]
	return c.answered(j, 0)
}
