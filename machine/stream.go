package machine

import "encoding/binary"

// A stream's head is a word with a label in its low half and a checksum in its high
// half, then the fields that a packet of that kind would have. The kind is
// kindMessage, which uses no field, kindPut or kindGot.
const (
	streamHeadBytes = 8 + 8*pieceFields

	_ = uint(64 - streamHeadBytes) // the limit of Work.Head
)

// inStream is the stream that a peer is sending.
type inStream struct {
	kind    kind // 0 between streams
	head    fields
	mem     []byte // where the data goes
	sum     uint64
	message *task // for kindMessage, the task that owns mem
}

// stream posts t.data as one stream.
func (c *conn) stream(t *task) bool {
	k := c.link
	if !c.hasToken(false) {
		return false
	}
	k.work = Work{Op: OpStream, Head: k.headOf(t), Data: t.data}
	if c.post(postedWork{task: t}) == Busy {
		return false
	}
	c.l.count.streams++
	c.finishStep(t)
	return true
}

// headOf encodes the head of t's stream. It is valid until the next call.
func (k *link) headOf(t *task) []byte {
	for i, word := range [...]uint64{t.sum<<32 | uint64(t.label), t.head[0], t.head[1], t.head[2]} {
		binary.LittleEndian.PutUint64(k.streamHead[8*i:], word)
	}
	return k.streamHead[:]
}

// streamParts sends a large message from the caller's memory, if it can start now.
func (c *conn) streamParts(lane int, head, body []byte) bool {
	k, size := c.link, len(head)+len(body)
	if c.state != connected || c.can&CanStream == 0 || len(body) <= k.tune.RendezvousBytes ||
		c.sumBytes != 0 || c.queue.head != nil || !c.hasToken(false) {
		return false
	}
	t := c.newTask(stepNone)
	t.label = labelOf(kindMessage, lane)
	k.work = Work{Op: OpStream, Head: k.headOf(t), Prefix: head, Data: body, Brief: true}
	status := c.post(postedWork{task: t})
	k.work = Work{}
	if status == Pending {
		c.addUnsent(t, size)
	} else {
		c.freeTask(t)
	}
	if status == Busy {
		return false
	}
	c.l.count.streams++
	c.l.count.addSent(size)
	return true
}

// place finds the final memory of a stream.
func (c *conn) place(head []byte, size uint64) (err error) {
	s := &c.streaming
	if len(head) != streamHeadBytes || size == 0 || s.kind != 0 {
		return errMalformed
	}
	word := binary.LittleEndian.Uint64(head)
	s.kind = label(word).kind()
	s.sum = word >> 32
	for i := range pieceFields {
		s.head[i] = binary.LittleEndian.Uint64(head[8+8*i:])
	}
	switch s.kind {
	case kindMessage:
		s.message, err = c.newIncoming(c.l.port.cache, label(word).lane(), size, 0)
		if err == nil {
			s.mem = s.message.data
		}
	case kindPut:
		s.mem, err = c.requestedMemory(s.head, size, true)
	case kindGot:
		_, s.mem, err = c.answeredGet(s.head, size)
	default:
		err = errUnsolicited
	}
	return err
}

// placed ends the incoming stream, all of whose data has arrived.
func (c *conn) placed() error {
	s := c.streaming
	c.streaming = inStream{}
	if c.sum(s.mem) != s.sum {
		return errChecksum
	}
	switch s.kind {
	case kindMessage:
		c.queueDelivery(s.message)
	case kindPut:
		c.queueControl(kindStored, 0, nil, s.head[0], uint64(len(s.mem)))
	default:
		t := c.awaiting(s.head[0], kindGet)
		if t == nil {
			return errUnsolicited
		}
		return c.countAnswer(t, uint64(len(s.mem)))
	}
	return nil
}
